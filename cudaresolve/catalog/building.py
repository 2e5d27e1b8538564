"""Filling a database. Each wheel is saved as it is measured, so a stopped run loses only one."""

from __future__ import annotations

import zlib
from collections.abc import Iterable

from cudaresolve.catalog.coverage import Item
from cudaresolve.catalog.database import Database
from cudaresolve.catalog.measuring import measure
from cudaresolve.errors import ArchiveError
from cudaresolve.index.repository import Repository
from cudaresolve.progress import Progress


def lacking(database: Database, items: Iterable[Item], shard: int = 1, of: int = 1) -> list[Item]:
    """The items of one shard that are still to be measured."""

    def is_known(item: Item) -> bool:
        if item.file.sha256:
            return item.file.sha256 in database.hashes(item.release.name)
        return any(r.filename == item.file.filename for r in database.records(item.release.name))

    mine = (item for item in items if zlib.crc32(item.file.filename.encode()) % of == shard - 1)
    return [item for item in mine if not is_known(item)]


def build(
    database: Database, items: Iterable[Item], repository: Repository, progress: Progress
) -> list[str]:
    """Measure one wheel at a time. Returns the damaged ones' messages; an outage stops the run."""
    failures = []
    for item in items:
        try:
            record = measure(item.file, repository.archive(item.file), progress)
        except ArchiveError as error:
            failures.append(error.message)
        else:
            database.add(item.release.name, [record])
            database.note_upload(item.file.uploaded or "")
    return failures


def merge(database: Database, other: Database) -> int:
    """Take in the records that only `other` has. Returns how many."""
    added = 0
    for project in sorted(other.projects):
        known = database.hashes(project)
        if new := [record for record in other.records(project) if record.sha256 not in known]:
            database.add(project, new)
            added += len(new)
    database.take_surveys(other)
    database.note_upload(other.newest)
    return added
