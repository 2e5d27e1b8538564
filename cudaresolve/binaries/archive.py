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
    def size(self) -> int: ...

    def open(self) -> IO[bytes]:
        """A seekable view, for the few small reads that find the directory."""

    def chunks(self, start: int = 0) -> Iterator[bytes]:
        """The bytes from `start` to the end."""


@dataclass(frozen=True)
class LocalArchive:
    path: Path

    def size(self) -> int:
        with self.open() as file:
            return file.seek(0, 2)

    def open(self) -> IO[bytes]:
        try:
            return self.path.open("rb")
        except OSError as error:
            raise ArchiveError(f"{self.path}: {error.strerror}") from error

    def chunks(self, start: int = 0) -> Iterator[bytes]:
        with self.open() as file:
            file.seek(start)
            yield from iter(partial(file.read, CHUNK), b"")


def check_size(size: int) -> None:
    if size > MAX_ARCHIVE:
        raise ArchiveError(f"it is larger than the limit of {MAX_ARCHIVE >> 30} GiB")


def check_members(count: int, unpacked_size: int) -> None:
    if count > MAX_MEMBERS:
        raise ArchiveError(f"it has more than the limit of {MAX_MEMBERS:,} members")
    if unpacked_size > MAX_UNPACKED:
        raise ArchiveError(f"it unpacks to more than the limit of {MAX_UNPACKED >> 30} GiB")
