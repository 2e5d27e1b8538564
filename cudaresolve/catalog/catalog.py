"""The one place to ask what a file holds, and what it requires."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from cudaresolve.binaries.archive import Archive
from cudaresolve.binaries.facts import Contents, checksum
from cudaresolve.build.source_info import SourceInfo
from cudaresolve.build.sources import Permission, Sources
from cudaresolve.cache import Cache
from cudaresolve.catalog import declared, records, unread
from cudaresolve.catalog.database import FORMAT, Database
from cudaresolve.catalog.records import Record
from cudaresolve.compat import rules
from cudaresolve.index import corrections
from cudaresolve.index.files import File, Release, version_in
from cudaresolve.index.repository import naming
from cudaresolve.index.settings import is_public
from cudaresolve.index.vendors.repository import VendorRepository
from cudaresolve.metadata import Metadata
from cudaresolve.net.budget import Budget
from cudaresolve.progress import Progress
from cudaresolve.target.host import platform_of
from cudaresolve.versions import dotted

if TYPE_CHECKING:
    from cudaresolve.catalog.downloads import Downloads

_RECORD = f"record {FORMAT}"  # A record of an older format lacks facts, so its file is read again.
_TAIL = 1 << 16
_SIMILAR_SIZES = 1.1


class Evidence(StrEnum):
    """How a file's contents are known."""

    MEASURED = "measured"
    SIMILAR = "sibling"
    DECLARED = "declared"

    @property
    def words(self) -> str:
        """What messages call it. Its value is for JSON and other stored data."""
        return "measured in a similar build" if self is Evidence.SIMILAR else self.value


@dataclass(frozen=True)
class Facts:
    """A file's contents, and how they are known."""

    contents: Contents
    evidence: Evidence | None
    """None for a file that is known to hold no GPU code without having been read."""
    record: Record | None = None
    """What was measured: the file itself, or a similar build."""


PLAIN = Facts(Contents(), None)


class Catalog:
    """Answers from the shipped database, then from the cache, and last by reading the file."""

    def __init__(
        self,
        database: Database,
        cache: Cache,
        repository: VendorRepository,
        sources: Sources,
        progress: Progress,
        budget: Budget,
    ):
        self.database = database
        self._cache = cache
        self._repository = repository
        self._sources = sources
        self._progress = progress
        self._budget = budget
        self._records: dict[str, Record] = {}
        self._examined: dict[str, Facts] = {}
        self._unread: dict[object, Facts] = {}
        self._downloads: Downloads | None = None

    def keep_downloads(self, folder: Path) -> None:
        """From now on, save in `folder` each wheel that is downloaded to be measured."""
        from cudaresolve.catalog.downloads import Downloads

        self._downloads = Downloads(folder)

    def downloaded(self, file: File) -> Path | None:
        """The saved copy of a wheel. Its bytes were checked against the file's hash."""
        return self._downloads.find(file) if self._downloads else None

    def record(self, project: str, sha256: str) -> Record | None:
        """An earlier measurement of the file with this hash."""
        found = self._records.get(sha256) or self.database.get(project, sha256)
        if not found and sha256 and (row := self._cache.get(_RECORD, sha256)):
            symbols = {checksum(symbol): symbol for symbol in row["symbols"]}
            found = records.decode(row, symbols.__getitem__, lambda: records.unpack(row["defined"]))
            self._records[sha256] = found
        return found

    def remember(self, record: Record) -> None:
        """Keep a measurement in the cache."""
        exports = record.contents.exports
        row = records.encode(record)
        row["symbols"] = sorted(record.symbols)
        row["defined"] = records.pack(exports.checksums if exports else ())
        self._cache.put(_RECORD, record.sha256, row)
        self._records[record.sha256] = record

    def lookup(self, release: Release, file: File, strict: bool = False) -> Facts | None:
        """What is known of a file without downloading it.

        Only the shipped database lends similar builds, so that no lock depends on the cache.
        """
        if not file.is_wheel:
            return self._examined.get(file.url)
        record = self.database.get(release.name, file.sha256 or "")
        if not (record or strict) and (facts := self._without_reading(release, file)):
            return facts
        if record := record or self._measured_here(file):
            return Facts(record.contents, Evidence.MEASURED, record)
        return None if strict else self._declared(release, file)

    def _without_reading(self, release: Release, file: File) -> Facts | None:
        if similar := self._similar(release, file):
            return Facts(similar.contents, Evidence.SIMILAR, similar)
        if self.is_trusted(release, file):
            return self._plain(release, platform_of(file.tag))
        return self._examined.get(file.url)

    def _plain(self, release: Release, platform: str | None) -> Facts:
        """The same object for each search, which remembers the verdicts that rest on it."""
        key = (release.name, release.version, platform)
        if key not in self._unread:
            spans = self.database.spans(release.name)
            contents = unread.contents_at(spans, release.version, platform)
            self._unread[key] = Facts(contents, None) if contents else PLAIN
        return self._unread[key]

    def _measured_here(self, file: File) -> Record | None:
        record = self._records.get(file.url) or self.record("", file.sha256 or "")
        if not (record or file.sha256) and self._repository.client.settings.offline:
            return self._last_seen(file)
        return record

    def is_trusted(self, release: Release, file: File) -> bool:
        """Whether this is the public index's own file, of a project that has no GPU code."""
        if not file.sha256:
            return False
        if is_public(release.source.url):
            return release.name in self.database.plain or rules.is_unread(release.name)
        return self.database.knows_plain(release.name, file.sha256)

    def _declared(self, release: Release, file: File) -> Facts | None:
        variant = self._repository.vendors.declared_variant(release.name, file)
        platform = platform_of(file.tag)
        if not (variant and platform and release.version.local == variant):
            return None
        contents = declared.contents(self.database, release.version, variant, platform)
        return Facts(contents, Evidence.DECLARED) if contents else None

    def _last_seen(self, file: File, fingerprint: str | None = None) -> Record | None:
        """What an address with no published hash held when it was last measured."""
        seen = self._cache.get("unhashed", file.url)
        record = self.record("", seen[1]) if seen and fingerprint in (None, seen[0]) else None
        if record:
            self._records[file.url] = record
        return record

    def _similar(self, release: Release, file: File) -> Record | None:
        known = self.database.hashes(release.name)
        if not (known and file.sha256):
            return None
        for other in release.files:
            if other.sha256 in known and _differ_in_python_alone(file, other):
                record = self.database.get(release.name, other.sha256)
                if record and sized_alike(record.size, self._repository.size(file)):
                    return record
        return None

    def download_size(self, file: File, strict: bool = False) -> int:
        """What examining a file would download. For a pure wheel, its directory often does."""
        if not file.is_wheel or file.url.startswith("file:") or self._looks_plain(file, strict):
            return 0
        return self._repository.size(file)

    def _looks_plain(self, wheel: File, strict: bool) -> bool:
        by_directory = wheel.is_pure and wheel.sha256 and not strict
        return bool(by_directory) and not self._repository.may_hold_code(wheel)

    def examine(self, project: str, file: File, strict: bool = False) -> None:
        """Read as much of a file as it takes for `lookup` to know it."""
        if not file.is_wheel:
            self._examined[file.url] = self._prebuilt(project, file)
        elif self._looks_plain(file, strict):
            self._examined[file.url] = PLAIN
        else:
            self.measure(file)

    def _prebuilt(self, project: str, source: File) -> Facts:
        """The libraries that a source carries ready-made, which its install would copy."""
        info = self.source_info(project, source)
        if not info.prebuilt:
            return PLAIN
        if not (record := self.record("", source.sha256 or "")):
            from cudaresolve.binaries.contents import read_folder

            with naming(source):
                contents = read_folder(self._sources.tree(source).root, info.prebuilt)
            metadata = Metadata(project, "", None, (), ())
            record = Record(source.filename, source.sha256 or "", 0, metadata, contents)
            if source.sha256:
                self.remember(record)
        return Facts(record.contents, Evidence.MEASURED, record)

    def measure(self, file: File) -> Record:
        """Download a wheel, read it and cache the result."""
        from cudaresolve.catalog.measuring import measure

        archive = self._repository.archive(file)
        remote = not file.url.startswith("file:")
        fingerprint = _fingerprint(archive) if remote and not file.sha256 else None
        if fingerprint and (record := self._last_seen(file, fingerprint)):
            return record
        if remote:
            self.spend(file.filename, file.size or archive.size())
        if remote and self._downloads:
            with self._downloads.saving(file) as copy:
                record = measure(file, archive, self._progress, copy)
        else:
            record = measure(file, archive, self._progress)
        self.remember(record)
        if fingerprint:
            self._cache.put("unhashed", file.url, [fingerprint, record.sha256])
        self._records[file.url] = record
        return record

    def spend(self, filename: str, size: int) -> None:
        """Count a file that is about to be measured against the download budget."""
        self._budget.spend(size, f"could not check {filename}: it is not in the database")

    def hash_of(self, file: File) -> str | None:
        """For a file whose source publishes no hash. A wheel has been measured by now."""
        record = self._records.get(file.url)
        return record.sha256 if record else self._sources.info(file).sha256

    def source_info(self, project: str, file: File) -> SourceInfo:
        """What a source's files say. Nothing is built."""
        shipped = self.database.source(project, file.sha256 or "")
        return shipped.info if shipped and "#" not in file.url else self._sources.info(file)

    def metadata(
        self, project: str, file: File, python: Sequence[int], permission: Permission | None = None
    ) -> Metadata:
        """What a file requires on a Python. A source is built only with `permission`."""
        given = self._repository.corrections
        whole = corrections.stated(given, project, version_in(file.filename, project))
        own = whole or self._own_metadata(project, file, python, permission)
        return corrections.amended(given, project, own)

    def _own_metadata(
        self, project: str, file: File, python: Sequence[int], permission: Permission | None
    ) -> Metadata:
        if file.is_wheel:
            record = self.database.get(project, file.sha256 or "") or self._records.get(file.url)
            if record:
                return record.metadata
            return self._repository.metadata(file, project in self.database.plain)
        shipped = self.database.source(project, file.sha256 or "")
        return (
            self.source_info(project, file).metadata
            or (shipped and shipped.built.get(dotted(python[:2])))
            or self._sources.built_metadata(file, python, permission)
        )


def sized_alike(first: int | None, second: int | None) -> bool:
    """Whether two builds may have been made alike. Those that differ much in size were not."""
    return bool(first and second and max(first, second) <= _SIMILAR_SIZES * min(first, second))


def _fingerprint(archive: Archive) -> str:
    """A wheel's size and its end, which has the checksum of RECORD and so stands for every file."""
    size = archive.size()
    with archive.open() as view:
        view.seek(max(size - _TAIL, 0))
        return f"{size} {hashlib.sha256(view.read()).hexdigest()}"


def _differ_in_python_alone(file: File, other: File) -> bool:
    pythons = {f.tag.rpartition("-")[0] for f in (file, other)}
    builds = {f.filename.removesuffix(f"{f.tag}.whl") for f in (file, other)}
    return (
        len(pythons) == 2 and len(builds) == 1 and platform_of(file.tag) == platform_of(other.tag)
    )
