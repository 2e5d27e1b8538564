"""The builds that the search may choose from, and why each other release is out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from cudaresolve.binaries.facts import Contents
from cudaresolve.catalog.catalog import Catalog, Facts
from cudaresolve.compat import rules
from cudaresolve.compat.package import Package
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.compat.verdict import judge
from cudaresolve.index.dependencies import allows_python
from cudaresolve.index.files import File, Release
from cudaresolve.progress import megabytes
from cudaresolve.resolve.model import Build, Need
from cudaresolve.resolve.offers import Offers
from cudaresolve.resolve.request import Request
from cudaresolve.target.model import Target
from cudaresolve.vendors.repository import VendorRepository

UNLISTED = Reason(Kind.FILE, "has no file for the target among the given hashes")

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


class Pool(Offers):
    """The releases on offer, each judged by what is known of its files."""

    def __init__(
        self, request: Request, target: Target, repository: VendorRepository, catalog: Catalog
    ):
        super().__init__(request, target.host, repository)
        self.target = target
        self.catalog = catalog
        self.unadmitted: set[str] = set()
        """The projects whose source was turned down only for want of --allow-build."""
        self._hashes: dict[str, set[str]] = {}
        for line in (*request.requirements, *request.constraints):
            if line.hashes:
                self._hashes.setdefault(line.name, set()).update(line.hashes)
        self._builds: dict[File, Build] = {}
        self._found: dict[File, Contents] = {}
        self._gpu_projects: set[str] = set()
        self._gpu_sources: set[str] = set()
        self._passed_over: set[File] = set()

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

    def options(self, name: str, needs: Sequence[Need]) -> Iterator[Build | Rejected]:
        """Each eligible release as the build to use, or as the reasons against it."""
        eligible = self.eligible(name, needs)
        if not (rules.is_curated(name) or self.vendor_could_supply(name)):
            yield from (self.option(release, needs) for release in eligible)
            return
        for _, variants in groupby(eligible, key=lambda release: release.version.public):
            yield from sorted((self.option(r, needs) for r in variants), key=self._order)

    def _order(self, option: Build | Rejected) -> tuple[object, ...]:
        return self.variant_order(option.release, isinstance(option, Build) and option.verdict.jit)

    def option(self, release: Release, needs: Sequence[Need]) -> Build | Rejected:
        """The best of a release's files that passes."""
        must_run = any(need.must_run for need in needs)
        rejected = None
        for file in self.selection(release).files:
            build = self.build(release, file)
            if not all(need.allows_hash(build.sha256) for need in needs):
                continue
            if rejected and (build.pending or not build.facts):
                continue  # A release's files are built alike, so another is not worth a download.
            reasons = build.verdict.problems if must_run or not build.package.rules.feature else ()
            if reasons and build.package.uses_gpu:
                self._gpu_projects.add(release.name)
            if not (reasons := reasons or self._escapes(build)):
                return build
            rejected = rejected or Rejected(release, reasons, build)
        return rejected or Rejected(release, (UNLISTED,))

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
                self.unadmitted.add(name)
                return (self.selection(build.release).no_wheel(self.target.host),)
            return ()
        size, wants_gpu = build.file.size, self.target.gpus and not package.cpu_ok
        if build.pending and wants_gpu and size and size < package.rules.cpu_below:
            detail = f"at {megabytes(size)}, it is too small to hold its CUDA kernels"
            return (Reason(Kind.CPU_BUILD, "is a CPU build", (detail,)),)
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
            if rules.need_not_be_read(name) and file.sha256 and not strict:
                contents = _NOTHING
            elif facts := self.catalog.lookup(release, file, strict):
                contents = facts.contents
        platform, waived = self.target.host.platform, name in self.request.cpu_ok
        # Nothing is known of the binaries that source will compile to.
        known = contents if file.is_wheel else None
        package = Package(name, release.version, platform, known, waived)
        verdict = judge(package, self.target)
        given = self._hashes.get(name)
        alike = [f for f in self.selection(release).files if f != file and f.sha256]
        alike = [f for f in alike if not given or f.sha256 in given]
        equals = tuple(alike) if contents is _NOTHING else ()
        sha256 = file.sha256 or (facts.record.sha256 if facts and facts.record else None)
        if given and not (sha256 or file.is_wheel):
            # The search may run a source's build, so its hash has to be known before then.
            sha256 = self.repository.source_info(file).sha256
        return Build(release, file, package, verdict, facts, contents is None, equals, sha256)

    def download_size(self, build: Build) -> int:
        """What examining a pending build is expected to fetch. The search has read any source."""
        file = build.file
        if not file.is_wheel or self._directory_may_do(build) or file.url.startswith("file:"):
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
        new_hash = build.name in self._hashes and read.sha256 != build.sha256
        in_doubt = new_hash or read.verdict.problems
        if plain and build.pending and not (in_doubt or self._escapes(read)):
            vars(build).update(vars(read))
        else:
            self._builds[file] = read
        return self._builds[file]
