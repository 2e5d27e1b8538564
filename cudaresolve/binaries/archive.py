"""Where an archive's bytes come from, and the limits that every archive must keep to."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Protocol

from cudaresolve.errors import ArchiveError

CHUNK = 1 << 20
MAX_ARCHIVE = 16 << 30
MAX_UNPACKED = 64 << 30
MAX_MEMBERS = 500_000


class Archive(Protocol):
    """A file to read, whether it is on disk or on a server."""

    def size(self) -> int:
        """Its length in bytes."""

    def open(self) -> IO[bytes]:
        """A seekable view, for the few small reads that find the directory."""

    def chunks(self, start: int = 0) -> Iterator[bytes]:
        """The bytes from `start` to the end."""


@dataclass(frozen=True)
class LocalArchive:
    """An archive, or any other file, on this machine's disk."""

    path: Path

    def size(self) -> int:
        """Its length in bytes."""
        with self.open() as file:
            return file.seek(0, 2)

    def open(self) -> IO[bytes]:
        """Open it for reading, or raise `ArchiveError`."""
        try:
            return self.path.open("rb")
        except OSError as error:
            raise ArchiveError(f"{self.path}: {error.strerror}") from error

    def chunks(self, start: int = 0) -> Iterator[bytes]:
        """Yield the bytes from `start` to the end."""
        with self.open() as file:
            file.seek(start)
            yield from iter(partial(file.read, CHUNK), b"")


def check_size(size: int) -> None:
    """Raise `ArchiveError` for an archive that is too large to read."""
    if size > MAX_ARCHIVE:
        raise ArchiveError(f"it is larger than the limit of {MAX_ARCHIVE >> 30} GiB")


def check_members(count: int, unpacked_size: int) -> None:
    """Raise `ArchiveError` for an archive with too many members, or too much in them."""
    if count > MAX_MEMBERS:
        raise ArchiveError(f"it has more than the limit of {MAX_MEMBERS:,} members")
    if unpacked_size > MAX_UNPACKED:
        raise ArchiveError(f"it unpacks to more than the limit of {MAX_UNPACKED >> 30} GiB")
