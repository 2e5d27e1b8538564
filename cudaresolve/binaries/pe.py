"""The import and export tables of a 64-bit Windows PE file."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from cudaresolve.binaries.linkage import (
    CUDA_SYMBOL,
    NVIDIA_LIBRARY,
    TORCH_LIBRARY,
    Linkage,
    string_at,
)
from cudaresolve.binaries.stream import WINDOW, Windows

MAGIC = b"MZ"

_SECTION = struct.Struct("<8s4xIII16x")
_PE32_PLUS, _IS_DLL = 0x20B, 0x2000
_BLOCK = 1 << 16


class _Directory(NamedTuple):
    """What a PE file's headers say of where its tables and sections lie."""

    is_dll: bool
    exports: int
    imports: int
    sections: list[tuple[bytes, int, int, int]]

    @property
    def fatbin_sections(self) -> list[range]:
        """The byte ranges that hold nothing but fatbins."""
        return [range(at, at + size) for name, _, size, at in self.sections if name == b".nv_fatb"]

    def offset(self, address: int) -> int:
        """Turn an address in the loaded image into a position in the file."""
        for _, start, size, offset in self.sections:
            if start <= address < start + size:
                return offset + address - start
        raise ValueError("an address lies in no section")


def _signature_at(head: bytes) -> int:
    return int.from_bytes(head[0x3C:0x40], "little")


def is_loadable(head: bytes) -> bool:
    """Whether this is a 64-bit library or program."""
    at = _signature_at(head)
    return head[at : at + 4] == b"PE\0\0" and head[at + 24 : at + 26] == _PE32_PLUS.to_bytes(
        2, "little"
    )


def _directory(head: bytes) -> _Directory:
    at = _signature_at(head)
    count, optional_size, flags = struct.unpack_from("<6xH12xHH", head, at)
    exports, imports = struct.unpack_from("<I4xI", head, at + 24 + 112)
    table = at + 24 + optional_size
    sections = list(_SECTION.iter_unpack(head[table : table + count * _SECTION.size]))
    return _Directory(bool(flags & _IS_DLL), exports, imports, sections)


def plan(head: bytes, file: Windows) -> None:
    """Ask for both tables. Their names follow them."""
    directory = _directory(head)
    for address in filter(None, (directory.exports, directory.imports)):
        file.want(max(directory.offset(address) - _BLOCK, 0), WINDOW)


class _Image:
    """Reads by address. The tables are many small records, so whole blocks are kept."""

    def __init__(self, file: Windows, directory: _Directory):
        self._file = file
        self._directory = directory
        self._blocks: dict[int, bytes] = {}

    def _block(self, address: int) -> tuple[bytes, int]:
        index, inside = divmod(self._directory.offset(address), _BLOCK)
        if index not in self._blocks:
            start = index * _BLOCK
            self._blocks[index] = self._file.read(start, min(2 * _BLOCK, self._file.size - start))
        return self._blocks[index], inside

    def string(self, address: int) -> str:
        """Read the text that starts at an address."""
        return string_at(*self._block(address))

    def unpack(self, form: str, address: int) -> tuple[int, ...]:
        """Read the record at an address, in a format of `struct`."""
        return struct.unpack_from(form, *self._block(address))

    def records(self, form: str, address: int) -> Iterator[tuple[int, ...]]:
        """The records of an array that ends with one of zeros."""
        while any(record := self.unpack(form, address)):
            yield record
            address += struct.calcsize(form)


def read(file: Windows) -> Linkage:
    """Read the tables of a library or program whose first pass is over."""
    directory = _directory(file.read(0, min(file.size, _BLOCK)))
    image = _Image(file, directory)
    result = Linkage(program=not directory.is_dll, fatbin_sections=directory.fatbin_sections)
    if directory.imports:
        for lookups, name, addresses in image.records("<I8xII", directory.imports):
            library = image.string(name).lower()
            result.needs.append(library)
            thunks = image.records("<Q", lookups or addresses)
            symbols = (image.string(at + 2) for (at,) in thunks if not at >> 63)
            if TORCH_LIBRARY.match(library):
                result.imports.update(symbols)
            elif NVIDIA_LIBRARY.match(library):
                result.calls.update(filter(_is_cuda, symbols))
    if directory.exports:
        name, count, names = image.unpack("<12xI8xI4xI", directory.exports)
        library = image.string(name).lower() if name else ""
        symbols = (image.string(*image.unpack("<I", names + 4 * index)) for index in range(count))
        if TORCH_LIBRARY.match(library):
            result.exports.update(symbols)
        elif NVIDIA_LIBRARY.match(library):
            result.cuda_exports.update(filter(_is_cuda, symbols))
    return result


def _is_cuda(symbol: str) -> bool:
    return bool(CUDA_SYMBOL.match(symbol.encode()))
