"""The survey of popular projects: which have no GPU code, and what their sdists require.

index_data/survey.txt names the projects, each with any releases that real projects pin.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from cudaresolve import data
from cudaresolve.binaries.facts import Contents
from cudaresolve.build.sources import Sources
from cudaresolve.catalog.building import build, lacking
from cudaresolve.catalog.coverage import Coverage, Item
from cudaresolve.catalog.database import Database, ShippedSource
from cudaresolve.catalog.measuring import measure
from cudaresolve.catalog.records import Record
from cudaresolve.catalog.unread import find_spans
from cudaresolve.compat import rules
from cudaresolve.compat.links import holders
from cudaresolve.compat.package import Package
from cudaresolve.index.files import File, Release
from cudaresolve.index.vendors.repository import VendorRepository
from cudaresolve.metadata import Metadata
from cudaresolve.progress import Progress
from cudaresolve.target.host import PLATFORMS, platform_of

_SINCE = "2020"
_SMALL = 4_000_000

BuildMetadata = Callable[[Release, File, str], Metadata | None]
"""Builds an sdist's metadata on one series of Python. None where that cannot be done here."""


def listed(only: Collection[str] = ()) -> dict[str, list[str]]:
    """The projects to survey, each with the versions that have to be among those read."""
    lines = (data.ROOT / "survey.txt").read_text("utf-8").splitlines()
    rows = (line.split() for line in lines if not line.startswith("#"))
    return {name: versions for name, *versions in rows if not only or name in only}


@dataclass
class ProjectSurvey:
    """Surveys projects into a database, one download at a time."""

    database: Database
    repository: VendorRepository
    sources: Sources
    progress: Progress
    build_metadata: BuildMetadata

    def project(self, name: str, versions: Collection[str]) -> None:
        """Record a project as having no GPU code, or else measure its wanted releases."""
        coverage = Coverage({}, self.repository)
        items = coverage.available(name, PLATFORMS[0]) or coverage.nightlies(name, PLATFORMS[0])
        wanted = [item for item in items if str(item.release.version) in versions]
        if items and not (name in self.database.plain or self._is_of_interest(name)):
            self._sample(name, items)
        if items and (name in self.database.plain or rules.is_unread(name)):
            self._note_hashes(name, items[0].file)
        if name not in self.database.plain:
            build(self.database, lacking(self.database, wanted), self.repository, self.progress)
        self._sdists(name, versions)

    def _is_of_interest(self, name: str) -> bool:
        stated = rules.rules_for(name, None, PLATFORMS[0])
        is_gpu_project = stated.must_hold or stated.promised or stated.placeholder
        return bool(is_gpu_project) or rules.is_unread(name) or name in self.database.projects

    def _sample(self, name: str, items: Sequence[Item]) -> None:
        sample = _sample_of(items)
        read: dict[File, Package] = {}
        for item in sample:
            if item.file.is_pure and not self.repository.may_hold_code(item.file):
                continue
            record = self._measure(item)
            read[item.file] = _package(item, record.contents)
            if not _is_plain(read[item.file]):
                self.database.add(name, [record])
                return
        self.database.set_plain(name, (str(item.release.version) for item in sample))
        self.note_system(name, items, read)

    def note_system(self, name: str, items: Sequence[Item], read: Mapping[File, Package]) -> None:
        """Record what a project's compiled wheels ask of the system. Some are `read` already."""
        compiled = [item for item in items if not item.file.is_pure]
        if not compiled:
            return
        oldest_first = compiled[::-1]

        def package(place: int) -> Package:
            item = oldest_first[place]
            return read.get(item.file) or _package(item, self._measure(item).contents)

        sample = [oldest_first.index(item) for item in _sample_of(compiled)]
        versions = [item.release.version for item in oldest_first]
        self.database.set_spans(name, find_spans(versions, sample, package))

    def _measure(self, item: Item) -> Record:
        return measure(item.file, self.repository.archive(item.file), self.progress)

    def _note_hashes(self, name: str, newest: File) -> None:
        """Record the files that would be downloaded from a mirror, were their hashes unknown."""
        reads_pure = newest.is_pure and self.repository.may_hold_code(newest)
        files = (file for release in self.repository.releases(name) for file in release.files)
        recent = (file for file in files if (file.uploaded or _SINCE) >= _SINCE)
        costly = (file for file in recent if _is_native(file) or (reads_pure and file.is_pure))
        self.database.set_hashes(name, filter(None, (file.sha256 for file in costly)))

    def _sdists(self, name: str, versions: Collection[str]) -> None:
        """The wanted releases that some Python takes as source, and a newest one with no wheel."""
        releases = self.repository.releases(name)
        wanted = [release for release in releases if f"{release.version}:source" in versions]
        newest = next((r for r in releases if not r.version.is_prerelease), None)
        if newest and not any(file.is_wheel for file in newest.files):
            wanted.insert(0, newest)
        for release in wanted:
            for file in release.files:
                if file.sha256 and not (file.is_wheel or self.database.source(name, file.sha256)):
                    self.database.set_source(name, file.sha256, self._read(release, file))

    def _read(self, release: Release, file: File) -> ShippedSource:
        info = self.sources.info(file)
        if info.metadata or info.is_stub or info.has_cuda_source:
            return ShippedSource(info, {})
        pythons = data.table("coverage")["survey"]["pythons"]
        built = {python: self.build_metadata(release, file, python) for python in pythons}
        return ShippedSource(info, {python: found for python, found in built.items() if found})


def _sample_of(items: Sequence[Item]) -> list[Item]:
    """The newest wheel, the largest and the oldest; for small wheels, one from each year too.

    GPU code makes a wheel large, and a project that has had any has seldom had it only briefly.
    """
    recent = [item for item in items if (item.file.uploaded or _SINCE) >= _SINCE] or list(items)
    largest = max(recent, key=lambda item: item.file.size or 0)
    chosen = [recent[0], largest, recent[-1]]
    if not largest.file.is_pure and (largest.file.size or 0) < _SMALL:
        chosen += {(item.file.uploaded or "")[:4]: item for item in recent}.values()
    return list({item.file.url: item for item in chosen}.values())


def _package(item: Item, contents: Contents) -> Package:
    return Package(item.release.name, item.release.version, item.platform, contents)


def _is_plain(package: Package) -> bool:
    contents = package.contents or Contents()
    links_cuda = any(holders(file) for binary in contents.binaries for file in binary.needs)
    extends_torch = any(binary.imports for binary in contents.binaries)
    return not (
        package.uses_gpu or package.compiles or contents.unjudged or links_cuda or extends_torch
    )


def _is_native(file: File) -> bool:
    """Whether this is a compiled wheel that some target could take."""
    is_compiled = file.is_wheel and not file.is_pure and platform_of(file.tag) in PLATFORMS
    return is_compiled and file.tag.startswith(("cp", "py")) and "musl" not in file.tag
