"""What a few seeks tell about a library on disk, however large it is."""

from __future__ import annotations

import os
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from cudaresolve.binaries import elf, fatbin, pe
from cudaresolve.binaries.linkage import Linkage, string_at
from cudaresolve.binaries.stream import MAX_TABLE, Cursor, Windows
from cudaresolve.errors import ArchiveError

_ELF_SECTION = struct.Struct("<I20xQQ24x")
_PE_SECTION = struct.Struct("<8s8xII16x")
_DT_RPATH, _DT_RUNPATH = 15, 29
_STEP = 4096


class Headers(Windows):
    """An open file, in the form in which the ELF and PE readers take one."""

    def __init__(self, file: IO[bytes]):
        self._file = file
        self._head = file.read(4096)
        self.size = file.seek(0, 2)
        self.is_elf = self._head.startswith(elf.MAGIC)

    def read(self, offset: int, size: int) -> bytes:
        """Read a range that lies wholly inside the file."""
        if not 0 <= offset <= offset + size <= self.size or size > MAX_TABLE:
            raise ArchiveError("a table lies outside the file")
        self._file.seek(offset)
        return self._file.read(size)

    @property
    def is_loadable(self) -> bool:
        """Whether it is a library or a program for a CPU."""
        if len(self._head) < 64:
            return False
        if self.is_elf:
            return elf.is_loadable(self._head) and not elf.is_cubin(self._head)
        return self._head.startswith(pe.MAGIC) and pe.is_loadable(self._head)

    def linkage(self, *, symbols: bool = True) -> Linkage:
        """Read what it asks of the loader. A file that cannot be loaded asks nothing."""
        if not self.is_loadable:
            return Linkage()
        return elf.read(self, symbols=symbols) if self.is_elf else pe.read(self)

    def _sections(self) -> dict[str, tuple[int, int]]:
        """Each section's offset and size."""
        if not self.is_loadable:
            return {}
        if self.is_elf:
            at, count, names_at = struct.unpack_from("<40xQ12xHH", self._head)
            rows = list(_ELF_SECTION.iter_unpack(self.read(at, count * _ELF_SECTION.size)))
            names = self.read(*rows[names_at][1:]) if rows else b""
            return {string_at(names, name): (offset, size) for name, offset, size in rows}
        (at,) = struct.unpack_from("<I", self._head, 0x3C)
        count, optional = struct.unpack_from("<6xH12xH", self._head, at)
        table = _PE_SECTION.iter_unpack(self.read(at + 24 + optional, count * _PE_SECTION.size))
        return {name.decode("latin-1"): (offset, size) for name, size, offset in table}

    def modules(self) -> Iterator[fatbin.Fatbin]:
        """Those in its section of GPU code. Their headers are read, and most of the rest is not."""
        sections = self._sections()
        offset, size = sections.get(".nv_fatbin") or sections.get(".nv_fatb") or (0, 0)
        found = fatbin.scan(_SeekingCursor(self, offset, offset + size))
        return (module for module in found if module.entries)

    def has_rpath(self) -> bool:
        """Whether its own folders come before LD_LIBRARY_PATH, as RPATH's do and RUNPATH's not."""
        offset, size = self._sections().get(".dynamic", (0, 0))
        tags = {tag for (tag,) in struct.iter_unpack("<q8x", self.read(offset, size - size % 16))}
        return _DT_RPATH in tags and _DT_RUNPATH not in tags


class _SeekingCursor(Cursor):
    """A cursor over part of a file, which does not read what it skips."""

    def __init__(self, file: Headers, start: int, stop: int):
        self._file = file
        self._stop = stop
        self._position = start

    @property
    def offset(self) -> int:
        """The position in the file."""
        return self._position

    def read(self, size: int) -> bytes:
        """Read the next `size` bytes, or those that are left of the part."""
        data = self._file.read(self._position, min(size, self._stop - self._position))
        self._position += len(data)
        return data

    def skip(self, size: int) -> bool:
        """Move on by `size` bytes. False if the part ends first."""
        fits = self._position + size <= self._stop
        self._position = min(self._position + size, self._stop)
        return fits

    def pass_over(self, marker: bytes) -> bool:
        """Move to just after the next `marker`. False if there is none."""
        while len(block := self.read(_STEP)) >= len(marker):
            if (found := block.find(marker)) >= 0:
                self._position -= len(block) - found - len(marker)
                return True
            self._position -= len(marker) - 1
        return False


@contextmanager
def opened(path: Path) -> Iterator[Headers]:
    """Raises `ArchiveError` for a file that is damaged or cannot be read."""
    try:
        with path.open("rb", buffering=0) as file:
            if sys.platform == "linux":  # Reading ahead of each seek would fetch the whole file.
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
            yield Headers(file)
    except OSError as error:
        raise ArchiveError(f"{path.name}: {error.strerror}") from error
    except (struct.error, ValueError, LookupError) as error:
        raise ArchiveError(f"{path.name}: its loader tables are damaged") from error
