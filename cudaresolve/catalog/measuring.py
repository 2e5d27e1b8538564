"""A file on an index to a record, checked against the index's hash."""

from __future__ import annotations

from collections.abc import Callable

from cudaresolve.binaries import wheel
from cudaresolve.binaries.archive import Archive
from cudaresolve.catalog.records import Record
from cudaresolve.errors import ArchiveError
from cudaresolve.index.files import File
from cudaresolve.index.repository import naming
from cudaresolve.metadata import Metadata
from cudaresolve.progress import Progress


def measure(
    file: File,
    archive: Archive,
    progress: Progress,
    copy: Callable[[bytes], None] = lambda chunk: None,
) -> Record:
    """Read a wheel into a record, and raise `ArchiveError` if its hash is not the stated one."""
    with naming(file), progress.reading(file.filename, archive.size()) as advance:
        result = wheel.measure(archive, advance, copy)
        if file.sha256 and result.sha256 != file.sha256:
            raise ArchiveError(f"its sha256 is {result.sha256}, but its source says {file.sha256}")
    metadata = Metadata.parse(result.metadata)
    return Record(file.filename, result.sha256, result.size, metadata, result.contents)
