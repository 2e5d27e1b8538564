"""The one place to ask what a file holds."""

from __future__ import annotations

import hashlib
import threading
from dataclasses import dataclass
from enum import Enum

from cudaresolve.binaries.archive import Archive
from cudaresolve.binaries.facts import Contents, checksum
from cudaresolve.cache import Cache
from cudaresolve.catalog import records
from cudaresolve.catalog.database import Database
from cudaresolve.catalog.records import Record
from cudaresolve.errors import UnfinishedError
from cudaresolve.index.files import File, Release
from cudaresolve.progress import Progress, megabytes
from cudaresolve.target.host import platform_of
from cudaresolve.vendors import declared
from cudaresolve.vendors.repository import VendorRepository

DEFAULT_BUDGET = 5_000_000_000
_TAIL = 1 << 16
_SIBLING_SIZES = 1.1


class Evidence(str, Enum):
    MEASURED = "measured"
    SIBLING = "sibling"
    DECLARED = "declared"


@dataclass(frozen=True)
class Facts:
    contents: Contents
    evidence: Evidence
    record: Record | None = None
    """What was measured: the file itself, or its sibling."""


class BudgetError(UnfinishedError):
    """Measuring would download more than the user allows."""


class Catalog:
    def __init__(
        self,
        database: Database,
        cache: Cache,
        repository: VendorRepository,
        progress: Progress,
        budget: int = DEFAULT_BUDGET,
    ):
        self.database = database
        self.budget = budget
        self.spent = 0
        self._cache = cache
        self._repository = repository
        self._progress = progress
        self._lock = threading.Lock()
        self._records: dict[str, Record] = {}

    def record(self, project: str, sha256: str) -> Record | None:
        """An earlier measurement of the file with this hash."""
        found = self._records.get(sha256) or self.database.get(project, sha256)
        if not found and (row := self._cache.get("record", sha256)):
            symbols = {checksum(symbol): symbol for symbol in row["symbols"]}
            found = records.decode(row, symbols.__getitem__, lambda: records.unpack(row["defined"]))
            self._records[sha256] = found
        return found

    def remember(self, record: Record) -> None:
        exports = record.contents.exports
        row = records.encode(record)
        row["symbols"] = sorted(record.symbols)
        row["defined"] = records.pack(exports.checksums if exports else ())
        self._cache.put("record", record.sha256, row)
        self._records[record.sha256] = record

    def shipped(self, project: str, file: File) -> Record | None:
        return self.database.get(project, file.sha256 or "")

    def lookup(self, release: Release, file: File, strict: bool = False) -> Facts | None:
        """What is known without a download.

        Only the shipped database lends siblings, so that a lock does not depend on the cache.
        """
        record = self.shipped(release.name, file)
        if not (record or strict) and (sibling := self._sibling(release, file)):
            return Facts(sibling.contents, Evidence.SIBLING, sibling)
        record = record or self._records.get(file.url) or self.record("", file.sha256 or "")
        if not (record or file.sha256) and self._repository.client.settings.offline:
            record = self._last_seen(file)
        if record:
            return Facts(record.contents, Evidence.MEASURED, record)
        return None if strict else self._declared(release, file)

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

    def _sibling(self, release: Release, file: File) -> Record | None:
        known = self.database.hashes(release.name)
        for other in release.files if known and file.sha256 else ():
            if other.sha256 in known and _differ_in_python_alone(file, other):
                record = self.database.get(release.name, other.sha256)
                if record and sized_alike(record.size, file.size):
                    return record
        return None

    def measure(self, file: File) -> Record:
        """Download a file, read it and cache the result."""
        from cudaresolve.catalog.measuring import measure

        archive = self._repository.archive(file)
        remote = not file.url.startswith("file:")
        fingerprint = _fingerprint(archive) if remote and not file.sha256 else None
        if fingerprint and (record := self._last_seen(file, fingerprint)):
            return record
        if remote:
            self.spend(file, file.size or archive.size())
        record = measure(file, archive, self._progress)
        self.remember(record)
        if fingerprint:
            self._cache.put("unhashed", file.url, [fingerprint, record.sha256])
        self._records[file.url] = record
        return record

    def hash_of(self, file: File) -> str | None:
        """For a file whose source publishes no hash. A wheel has been measured by now."""
        record = self._records.get(file.url)
        return record.sha256 if record else self._repository.source_info(file).sha256

    def spend(self, file: File, size: int) -> None:
        """Count a download against the budget, or raise `BudgetError`."""
        with self._lock:
            if self.spent + size > self.budget:
                used = f"{megabytes(self.spent)} of the {megabytes(self.budget)} download budget"
                enough = (self.spent + size) // 10**9 + 2
                raise BudgetError(
                    f"could not check {file.filename}: it is not in the database",
                    details=[f"reading it takes {megabytes(size)}, and {used} is spent"],
                    hints=[f"raise the budget with --max-download {enough}GB; results are cached"],
                )
            self.spent += size


def sized_alike(first: int | None, second: int | None) -> bool:
    """Builds for two Pythons that differ much in size were not built alike."""
    return not (first and second) or max(first, second) <= _SIBLING_SIZES * min(first, second)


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
