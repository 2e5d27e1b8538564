"""The builds that the search may choose from, and why each other release is out."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import groupby
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from cudaresolve.binaries.facts import Contents
from cudaresolve.catalog.catalog import Catalog, Facts
from cudaresolve.compat import rules
from cudaresolve.compat.package import Package
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.compat.verdict import judge
from cudaresolve.index.dependencies import allows_python
from cudaresolve.index.files import File, Release
from cudaresolve.resolve.model import Build, Need
from cudaresolve.resolve.request import Request
from cudaresolve.resolve.selection import Selection, select
from cudaresolve.target.model import Target
from cudaresolve.vendors.registry import variant_of, vendor_of
from cudaresolve.vendors.repository import VendorRepository
from cudaresolve.vendors.tags import read_tag, unlabelled

LARGE_PURE_WHEEL = 1_000_000
"""From this size on, a wheel tagged `any` has its directory checked for native libraries."""

_NOTHING = Contents()
_STUB = Reason(
    Kind.FILE,
    "is a stub that downloads its real wheel as it is installed",
    ("its hash would not cover that wheel, which only its vendor's index has",),
)


class Rejected(NamedTuple):
    release: Release
    reasons: tuple[Reason, ...]
    build: Build | None = None


class _Tier(IntEnum):
    """A tier is opened only where the ones before it have no release in the range at all."""

    USUAL = 0
    ANCIENT = 1
    PRERELEASE = 2
    SOURCE = 3
    PINNED = 4


class Pool:
    def __init__(
        self, request: Request, target: Target, repository: VendorRepository, catalog: Catalog
    ):
        self.request = request
        self.target = target
        self.repository = repository
        self.catalog = catalog
        self.vendors = repository.vendors
        self.favoured: Release | None = None
        """The variant to try before the others of its version."""
        self._asked: dict[str, list[SpecifierSet]] = {}
        for line in (*request.requirements, *request.constraints):
            self._asked.setdefault(line.name, []).append(line.requirement.specifier)
        self.is_open = any(self._labels(name) for name in self._asked if self.vendors.listing(name))
        """Whether the vendors' builds are on offer. A pin such as ``==2.1.0+cu118`` starts so."""
        self._lost = self.vendors.lost()
        self._releases: dict[tuple[str, bool, int], list[Release]] = {}
        self._in_range: dict[object, list[Release]] = {}
        self._selections: dict[Release, Selection] = {}
        self._builds: dict[File, Build] = {}
        self._found: dict[File, Contents] = {}
        self._gpu_projects: set[str] = set()
        self._gpu_sources: set[str] = set()
        self._passed_over: set[File] = set()

    def releases(self, name: str) -> list[Release]:
        if direct := self.request.direct.get(name):
            return [direct]
        key = (name, self.is_open, len(self._lost))
        if key not in self._releases:
            found = self.repository.with_vendors(name, everywhere=key[1], wanted=self.is_asked)
            self._releases.setdefault(key, list(filter(self._is_offered, found)))
        return self._releases[key]

    def _labels(self, name: str) -> set[str]:
        """The local versions that the user's own lines name."""
        bounds = (bound.version for ranges in self._asked.get(name, ()) for bound in ranges)
        return {bound.partition("+")[2].lower() for bound in bounds if "+" in bound}

    def is_asked(self, release: Release) -> bool:
        """Whether the user's own lines allow its version, in whichever variant."""
        ranges = map(unlabelled, self._asked.get(release.name, ()))
        return all(SpecifierSet(text).contains(release.version) for text in ranges)

    def _is_offered(self, release: Release) -> bool:
        vendor, local = vendor_of(release.source), release.version.local or ""
        if not vendor:
            return True
        if vendor.row.stub_backends and release.version.is_prerelease:
            # NVIDIA's libraries have many such stubs, and a look at one is a request to its index.
            return vendor not in self._lost and self.is_pinned(release.name)
        unasked = not vendor.named and local not in self._labels(release.name)
        return vendor not in self._lost and not (unasked and rules.other_hardware(local))

    def is_pinned(self, name: str) -> bool:
        return any(Need(name, specifier).exact for specifier in self._asked.get(name, ()))

    def vendor_could_supply(self, name: str) -> bool:
        return name not in self.request.direct and bool(self.vendors.listing(name))

    def drop_lost(self) -> bool:
        """Stop offering what a vendor has failed to serve. False if there is nothing new."""
        before, self._lost = self._lost, self.vendors.lost()
        return before != self._lost

    def selection(self, release: Release) -> Selection:
        if release not in self._selections:
            self._selections[release] = select(release, self.request, self.target.host)
        return self._selections[release]

    def caps_python(self, build: Build) -> bool:
        """False where the user's own pin has overruled the file's upper bound on Python."""
        return allows_python(
            build.file.requires_python, self.target.host.markers["python_full_version"]
        )

    def is_gpu_project(self, name: str) -> bool:
        """Whether a release without kernels, or its source, would be a silent loss of the GPU."""
        if not self.target.gpus or name in self.request.cpu_ok:
            return False
        stated = rules.rules_for(name, None, self.target.host.platform)
        return bool(stated.must_hold) or name in self._gpu_projects

    def in_range(self, name: str, needs: Sequence[Need]) -> Iterator[Release]:
        """The releases that the version ranges allow, newest first."""
        ranges = {str(need.specifier): need for need in needs if need.specifier}
        releases, limits = self.releases(name), list(ranges.values())
        found = (r for r in releases if all(need.allows(r.version) for need in limits))
        if not (self.is_open and rules.is_curated(name)):
            return found
        # With all its variants, torch is filtered very often.
        key = (name, len(self._lost), *ranges)
        if key not in self._in_range:
            self._in_range[key] = list(found)
        return iter(self._in_range[key])

    def eligible(self, name: str, needs: Sequence[Need]) -> Iterator[Release]:
        """Those in range that have a file for the target, in order of preference."""
        pre = self.request.pre or any(need.specifier.prereleases for need in needs)
        pinned = any(need.exact and need.line for need in needs)
        kept = self.request.preferred.get(name)
        releases = self.in_range(name, needs)
        if kept:
            releases = iter(sorted(releases, key=lambda release: release.version != kept))
        later: dict[_Tier, list[Release]] = {}
        seen_wheel = seen_usual = False
        for release in releases:
            selection = self.selection(release)
            if not selection.files or (selection.only_if_pinned and not pinned):
                continue
            is_source = not selection.files[0].is_wheel
            if selection.only_if_pinned:
                tier = _Tier.PINNED
            elif is_source and (seen_wheel or selection.wheels_elsewhere):
                tier = _Tier.SOURCE
            elif release.version.is_prerelease and not pre and release.version != kept:
                tier = _Tier.PRERELEASE
            elif rules.is_curated(name) and self._is_ancient(release):
                tier = _Tier.ANCIENT
            else:
                # A vendor's wheel fits one torch, so it does not stand in for the source.
                own_wheel = not (is_source or read_tag(release.version.local).torch)
                seen_wheel, seen_usual = seen_wheel or own_wheel, True
                yield release
                continue
            later.setdefault(tier, []).append(release)
        if later and not seen_usual:
            yield from later[min(later)]

    def _is_ancient(self, release: Release) -> bool:
        return rules.rules_for(release.name, release.version, self.target.host.platform).ancient

    def options(self, name: str, needs: Sequence[Need]) -> Iterator[Build | Rejected]:
        """Each eligible release as the build to use, or as the reasons against it."""
        eligible = self.eligible(name, needs)
        if not (rules.is_curated(name) or self.vendor_could_supply(name)):
            yield from (self.option(release, needs) for release in eligible)
            return
        for _, variants in groupby(eligible, key=lambda release: release.version.public):
            yield from sorted((self.option(r, needs) for r in variants), key=self._variant_order)

    def _variant_order(self, option: Build | Rejected) -> tuple[object, ...]:
        """Among builds of one version: an earlier pin, native code, own index, newer CUDA.

        On the user's own sources a labelled build beats a plain one, as it does for pip.
        """
        release, local = option.release, option.release.version.local or ""
        vendor, variant = vendor_of(release.source), variant_of(release)
        return (
            release.version != self.request.preferred.get(release.name),
            release is not self.favoured,
            not any(file.is_wheel for file in self.selection(release).files),
            isinstance(option, Build) and option.verdict.jit,
            (not vendor.row.own) + 1 if vendor and not vendor.named else 0,
            not (variant or local),
            [-number for number in variant],
            [-int(digits) for digits in re.findall(r"\d+", local)],
        )

    def option(self, release: Release, needs: Sequence[Need]) -> Build | Rejected:
        """The best of a release's files that passes."""
        must_run = any(need.must_run for need in needs)
        allowed = [need.line.hashes for need in needs if need.line and need.line.hashes]
        files = self.selection(release).files
        listed = [f for f in files if not f.sha256 or all(f.sha256 in h for h in allowed)]
        rejected = None
        for file in listed:
            build = self.build(release, file)
            if rejected and (build.pending or not build.facts):
                continue  # A release's files are built alike, so another is not worth a download.
            reasons = build.verdict.problems if must_run or not build.package.rules.feature else ()
            if reasons and build.package.uses_gpu:
                self._gpu_projects.add(release.name)
            if not (reasons := reasons or self._escapes(build)):
                return build
            rejected = rejected or Rejected(release, reasons, build)
        unlisted = Reason(Kind.FILE, "has no file for the target among the given hashes")
        return rejected or Rejected(release, (unlisted,))

    def _escapes(self, build: Build) -> tuple[Reason, ...]:
        """Why a build that has nothing against it would still leave the GPU unused."""
        name, package = build.name, build.package
        if build.file in self._passed_over:
            return (Reason(Kind.FILE, "was not checked"),)
        if build.file.url in self._lost:
            return (Reason(Kind.FILE, "is listed, but its file could not be fetched"),)
        if not build.file.is_wheel:
            if name not in self.request.allow_build and self.vendors.is_stub(name, build.file):
                return (_STUB,)
            prebuilt = self.vendor_could_supply(name) and self.vendors.extends_torch(name)
            gpu_source = self.is_gpu_project(name) or name in self._gpu_sources
            gpu_source |= prebuilt and bool(self.target.gpus) and name not in self.request.cpu_ok
            if gpu_source and name not in self.request.allow_build:
                return (self.selection(build.release).no_wheel(self.target.host),)
            return ()
        trusted = package.rules.curated or package.cpu_ok or build.pending or package.uses_gpu
        if name in self._gpu_projects and not trusted:
            return (Reason(Kind.CPU_BUILD, "is a CPU build, unlike its other releases"),)
        return ()

    def build(self, release: Release, file: File) -> Build:
        if file not in self._builds:
            self._builds.setdefault(file, self._assess(release, file))
        return self._builds[file]

    def _assess(self, release: Release, file: File) -> Build:
        name, strict = release.name, self.request.strict
        facts: Facts | None = None
        contents = self._found.get(file)
        if file.is_wheel and contents is None:
            small_and_pure = file.is_pure and 0 < (file.size or 0) < LARGE_PURE_WHEEL
            exempt = rules.has_no_gpu_code(name) or (small_and_pure and not rules.is_curated(name))
            if exempt and file.sha256 and not strict:
                contents = _NOTHING
            elif facts := self.catalog.lookup(release, file, strict):
                contents = facts.contents
        platform, waived = self.target.host.platform, name in self.request.cpu_ok
        # Nothing is known of the binaries that source will compile to.
        known = contents if file.is_wheel else None
        package = Package(name, release.version, platform, known, waived)
        verdict = judge(package, self.target)
        alike = [f for f in self.selection(release).files if f != file and f.sha256]
        equals = tuple(alike) if contents is _NOTHING else ()
        return Build(release, file, package, verdict, facts, contents is None, equals)

    def download_size(self, build: Build) -> int:
        """What examining a pending build is expected to fetch."""
        file = build.file
        if self._directory_may_do(build) or file.url.startswith("file:"):
            return 0
        return file.size or self.repository.archive(file).size()

    def pass_over(self, build: Build) -> None:
        self._passed_over.add(build.file)

    def _directory_may_do(self, build: Build) -> bool:
        return build.file.is_pure and bool(build.file.sha256) and not self.request.strict

    def examine(self, build: Build) -> Build:
        """Read as much of a pending build as it takes to judge it.

        Returns the same object where it proves to be as harmless as the search took it to be.
        """
        file = build.file
        if not file.is_wheel:
            self._found[file] = _NOTHING
            wants_gpu = self.target.gpus and build.name not in self.request.cpu_ok
            if self.repository.source_info(file).has_cuda_source and wants_gpu:
                self._gpu_sources.add(build.name)
        elif self._directory_may_do(build) and not self.repository.holds_libraries(file):
            self._found[file] = _NOTHING
        else:
            self.catalog.measure(file)
        read = self._assess(build.release, file)
        contents = read.package.contents
        plain = contents and not (contents.binaries or read.package.rules.curated)
        if plain and build.pending and not (read.verdict.problems or self._escapes(read)):
            vars(build).update(vars(read))
        else:
            self._builds[file] = read
        return self._builds[file]
