"""The builds that the search may choose from, and why each other release is out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

from packaging.version import Version

from cudaresolve.catalog.catalog import PLAIN, Evidence, Facts
from cudaresolve.compat import rules
from cudaresolve.compat.neighbours import stands_in_for
from cudaresolve.compat.package import Package
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.compat.verdict import judge
from cudaresolve.dependencies import allows_python
from cudaresolve.index.files import File, Release
from cudaresolve.index.vendors.registry import variant_of
from cudaresolve.progress import megabytes
from cudaresolve.resolve.model import PRESENT, Build, Need
from cudaresolve.resolve.offers import Offers, Tier, is_same
from cudaresolve.resolve.request import Request
from cudaresolve.resolve.runs import Runs
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace

TINY = 1_000_000
"""The size up to which a trial reads a file."""
UNLISTED = Reason(Kind.FILE, "has no file for the target among the given hashes")
STUB = Reason(
    Kind.FILE,
    "is a stub that downloads its real wheel as it is installed",
    ("its hash would not cover that wheel, which only its vendor's index has",),
)


# A package keeps what it has worked out about itself, and each search would ask the same again.
@lru_cache(maxsize=4096)
def _package(name: str, version: str, *rest: Any) -> Package:
    """The version comes as text, since ``1`` and ``1.0`` are equal and yet differ in a lock."""
    return Package(name, Version(version), *rest)


class Rejected(NamedTuple):
    """A release that cannot be used, whatever else is chosen."""

    release: Release
    reasons: tuple[Reason, ...]
    build: Build | None = None


class Pool(Offers):
    """The releases on offer, each judged by what was known of its files when it was first seen."""

    def __init__(self, request: Request, target: Target, workspace: Workspace):
        super().__init__(request, target.host, workspace.repository)
        self.target = target
        self.workspace = workspace
        self.catalog = workspace.catalog
        self.runs = Runs(self, self.build)
        self._hashes: dict[str, set[str]] = {}
        for line in (*request.requirements, *request.constraints):
            if line.hashes:
                self._hashes.setdefault(line.name, set()).update(line.hashes)
        self._builds: dict[File, Build] = {}
        self._gpu_projects: set[str] = set()

    def caps_python(self, build: Build) -> bool:
        """False where the user's own pin has overruled the file's upper bound on Python."""
        return allows_python(build.file.requires_python, self.host.markers["python_full_version"])

    def has_hashes(self, name: str) -> bool:
        """Whether the user's lines say which files of this project may be used."""
        return name in self._hashes

    def wants_gpu(self, name: str) -> bool:
        """Whether this project has to run on a GPU, if it is one that can."""
        return bool(self.target.gpus) and name not in self.policy.cpu_ok

    def is_gpu_project(self, name: str) -> bool:
        """Whether a release without kernels, or its source, would be a silent loss of the GPU."""
        stated = rules.rules_for(name, None, self.host.platform)
        return self.wants_gpu(name) and (bool(stated.must_hold) or name in self._gpu_projects)

    def stands_in(self, kept: str, spare: str) -> bool:
        """Whether one project may take another's place with nothing asked of the user.

        One who pins both a GPU build and its CPU build has to say which of the two pins goes.
        """
        if spare not in stands_in_for(kept):
            return False
        pinned = set()
        for line in self.request.requirements:
            if self.applies(line) and Need(line.name, line.requirement.specifier).exact:
                pinned.add(line.name)
        return not (self.is_gpu_project(kept) and {kept, spare} <= pinned)

    def options(self, name: str, needs: Sequence[Need]) -> Iterator[Build | Rejected]:
        """Each eligible release as the build to use, or as the reasons against it."""
        eligible = self.eligible(name, needs)
        if (held := self.request.tactics.held) and held.name == name:
            eligible = (release for release in eligible if is_same(release, held))
        if not (rules.is_curated(name) or self.vendor_could_supply(name)):
            yield from (self.option(release, needs) for release in eligible)
            return
        for _, variants in groupby(eligible, key=lambda release: release.version.public):
            yield from sorted((self.option(r, needs) for r in variants), key=self._order)

    def _order(self, option: Build | Rejected) -> tuple[object, ...]:
        return self.variant_order(option.release, isinstance(option, Build) and option.verdict.jit)

    def against(self, release: Release, needs: Sequence[Need] = ()) -> Rejected | Build:
        """What rules a release out by itself, or else its build."""
        obstacle = self.obstacle(release, needs)
        if obstacle and obstacle.tier is Tier.NEVER:
            return Rejected(release, (obstacle.reason,))
        return self.option(release, needs)

    def option(self, release: Release, needs: Sequence[Need]) -> Build | Rejected:
        """The best of a release's files that passes."""
        rejected = None
        for file in self.selection(release).files:
            build = self.build(release, file)
            if not all(need.allows_hash(build.sha256) for need in needs):
                continue
            is_measured = bool(build.facts and build.facts.evidence)
            if rejected and not is_measured and not self.is_fallback(build):
                continue  # A release's files are built alike, so another is not worth a download.
            reasons = self._reasons(build, needs)
            if not reasons:
                return build
            rejected = rejected or Rejected(release, reasons, build)
        return rejected or Rejected(release, (UNLISTED,))

    def _reasons(self, build: Build, needs: Sequence[Need]) -> tuple[Reason, ...]:
        package = build.package
        if package.rules.feature and not any(need.must_run for need in needs):
            return self.escapes(build)
        if not build.verdict.problems:
            presumed = self.runs.presumed(build, needs)
            return (presumed,) if presumed else self.escapes(build)
        if package.uses_gpu and not package.rules.quirks.cpu_builds_work:
            self._gpu_projects.add(build.name)
        return build.verdict.problems

    def is_fallback(self, build: Build) -> bool:
        """Whether it is a pure wheel beside a native one, which shows that it works without."""
        if not build.file.is_pure or build.package.rules.must_hold:
            return False
        return not self.selection(build.release).files[0].is_pure

    def escapes(self, build: Build) -> tuple[Reason, ...]:
        """Why a build that has nothing against it would still leave the GPU unused."""
        if build.file.url in self.request.tactics.lost:
            return (Reason(Kind.FILE, "is listed, but its file could not be fetched"),)
        reason = self._against_wheel(build) if build.file.is_wheel else self._against_source(build)
        return (reason,) if reason else ()

    def _against_source(self, source: Build) -> Reason | None:
        if source.name in self.policy.allow_build:
            return None
        if self._is_stub(source):
            return STUB
        return self.no_wheel(source.release) if self.needs_nvcc(source) else None

    def _against_wheel(self, build: Build) -> Reason | None:
        package, size = build.package, build.file.size
        if build.pending:
            if self.wants_gpu(build.name) and size and size < package.rules.cpu_below:
                detail = f"at {megabytes(size)}, it is too small to hold its CUDA kernels"
                return Reason(Kind.CPU_BUILD, "is a CPU build", (detail,))
            if self.request.tactics.is_hint and self._is_beyond_a_hint(build):
                return Reason(Kind.FILE, "was not checked")
            return None
        is_trusted = package.rules.curated or package.cpu_ok or package.uses_gpu
        if build.name in self._gpu_projects and not (is_trusted or self.is_fallback(build)):
            return Reason(Kind.CPU_BUILD, "is a CPU build, unlike its other releases")
        return None

    def _is_beyond_a_hint(self, build: Build) -> bool:
        """A hint does not vouch for a GPU package that has not been read."""
        is_unread = build.pending and self.is_gpu_project(build.name) and not build.file.is_pure
        return is_unread and self.catalog.download_size(build.file) > TINY

    def _is_stub(self, source: Build) -> bool:
        if self.vendors.is_stub(source.name, source.file):
            return True
        return not source.pending and self.catalog.source_info(source.name, source.file).is_stub

    def needs_nvcc(self, source: Build) -> bool:
        """Whether a source has to be compiled for the GPU, as far as is known."""
        stated = source.package.rules
        if not self.wants_gpu(source.name) or stated.builds_without_cuda:
            return False
        if self.is_gpu_project(source.name) or stated.extension:
            return True
        return (
            not source.pending
            and self.catalog.source_info(source.name, source.file).has_cuda_source
        )

    def build(self, release: Release, file: File) -> Build:
        """A file with its verdict. The search gets the same object each time."""
        if file not in self._builds:
            self._builds.setdefault(file, self.fresh_build(release, file))
        return self._builds[file]

    def fresh_build(self, release: Release, file: File) -> Build:
        """A file with its verdict, by all that is known of it now."""
        name = release.name
        if file.url.startswith(PRESENT):
            own = self.request.present[name]
            known = Facts(own.contents, Evidence.MEASURED) if own.contents else PLAIN
            return Build(release, file, own, judge(own, self.target), known)
        facts = self.catalog.lookup(release, file, self.policy.strict)
        if not facts and self.host.is_mac and file.is_wheel and file.sha256:
            facts = PLAIN  # No wheel for a Mac can use CUDA.
        package = self._package_of(release, file, facts)
        given = self._hashes.get(name)
        sha256 = file.sha256 or (facts.record.sha256 if facts and facts.record else None)
        if given and not (sha256 or file.is_wheel):
            # The search may run a source's build, so its hash has to be known before then.
            sha256 = self.catalog.hash_of(file)
        equals = self._equals(release, file, given) if facts and not facts.evidence else ()
        return Build(release, file, package, judge(package, self.target), facts, equals, sha256)

    def _package_of(self, release: Release, file: File, facts: Facts | None) -> Package:
        name, version = release.name, str(release.version)
        contents = facts.contents if facts else None
        # Nothing is known of the binaries that CUDA source will compile to.
        if not file.is_wheel and (name in self.policy.allow_build or self.is_gpu_project(name)):
            contents = None
        waived, variant = name in self.policy.cpu_ok, variant_of(release)
        return _package(name, version, self.host.platform, contents, waived, None, variant)

    def _equals(self, release: Release, file: File, given: set[str] | None) -> tuple[File, ...]:
        """The other files that an installer may take, where each is as well known as this one."""
        others = (f for f in self.selection(release).files if f != file and f.sha256)
        allowed = (other for other in others if not given or other.sha256 in given)
        return tuple(f for f in allowed if self.host.is_mac or self.catalog.is_trusted(release, f))
