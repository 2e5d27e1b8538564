"""The dynamic section and symbols of a 64-bit little-endian ELF file."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from cudaresolve.binaries.linkage import CUDA_SYMBOL, NVIDIA_LIBRARY, Linkage, string_at
from cudaresolve.binaries.stream import Windows
from cudaresolve.versions import MajorMinor, major_minor

MAGIC = b"\x7fELF\x02\x01"

_HEADER = struct.Struct("<16xHH12xQQ8xH2xHH")
_SEGMENT = struct.Struct("<I4xQQ8xQ16x")
_SECTION = struct.Struct("<II16xQQ24x")
_SYMBOL = struct.Struct("<IBxH16x")
_NEEDED_FILE = struct.Struct("<2xH4xII")  # count of versions, offset of the first, next file
_NEEDED_VERSION = struct.Struct("<6xHII")  # number, name, next version
_DEFINED_VERSION = struct.Struct("<2xHH6xII")  # flags, number, offset of its name, next version
_VERSION_TABLE = 1 << 16
_ET_EXEC, _ET_DYN, _EM_CUDA = 2, 3, 190
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP = 1, 2, 3
_DT_NEEDED, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ = 1, 5, 6, 10
_DT_SONAME, _DT_RPATH, _DT_RUNPATH = 14, 15, 29
_DT_VERSYM, _DT_VERDEF, _DT_VERNEED = 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE
_SHT_DYNSYM, _STB_WEAK = 11, 2

_TORCH_SYMBOL = re.compile(
    rb"_Z(?:T[VISHW]|GV)?Z?N[KVRO]*(?:3c10|2at|5torch|6caffe2)|(?:aoti_)?torch_"
)


class _Header(NamedTuple):
    """The fields of an ELF header that say what the file is, and where its tables lie."""

    kind: int
    machine: int
    segments_at: int
    sections_at: int
    segments: int
    sections: int
    names_section: int


def _header(head: bytes) -> _Header:
    return _Header(*_HEADER.unpack_from(head))


def is_cubin(head: bytes) -> bool:
    """Whether an ELF file holds code for a GPU, and not for a CPU."""
    return _header(head).machine == _EM_CUDA


def is_loadable(head: bytes) -> bool:
    """Whether this is a library or a program. Only a linker reads an object file."""
    return _header(head).kind in (_ET_EXEC, _ET_DYN)


def plan(head: bytes, file: Windows) -> None:
    """Ask for the dynamic section, which lies wherever the linker put it."""
    header = _header(head)
    end = header.segments_at + header.segments * _SEGMENT.size
    if end <= len(head):
        for kind, offset, _, size in _SEGMENT.iter_unpack(head[header.segments_at : end]):
            if kind == _PT_DYNAMIC:
                file.want(offset, size)


def read(file: Windows) -> Linkage:
    """Read the tables of a library or program whose first pass is over."""
    header = _header(file.read(0, _HEADER.size))
    segments = list(
        _SEGMENT.iter_unpack(file.read(header.segments_at, header.segments * _SEGMENT.size))
    )
    sections = list(
        _SECTION.iter_unpack(file.read(header.sections_at, header.sections * _SECTION.size))
    )
    result = Linkage(program=header.kind == _ET_EXEC or any(s[0] == _PT_INTERP for s in segments))
    if sections:
        names = file.read(*sections[header.names_section][2:])
        kept = {"__nv_relfatbin": result.unloaded, ".nv_fatbin": result.fatbin_sections}
        for name, _, offset, size in sections:
            kept.get(string_at(names, name), []).append(range(offset, offset + size))

    def at_address(address: int, size: int) -> bytes:
        for kind, offset, start, length in segments:
            if kind == _PT_LOAD and start <= address < start + length:
                place = offset + address - start
                return file.read(place, min(size, file.size - place))
        raise ValueError("an address lies in no segment")

    tags = _dynamic_tags(file, segments)
    single = dict(tags)
    if _DT_STRTAB not in single:
        return result
    strings = at_address(single[_DT_STRTAB], single[_DT_STRSZ])
    result.needs = [string_at(strings, value) for tag, value in tags if tag == _DT_NEEDED]
    if _DT_SONAME in single:
        result.soname = string_at(strings, single[_DT_SONAME])
    if (path := single.get(_DT_RUNPATH, single.get(_DT_RPATH))) is not None:
        result.runpath = string_at(strings, path).split(":")

    versions: dict[int, str] = {}
    if _DT_VERNEED in single:
        versions.update(_needed_versions(at_address(single[_DT_VERNEED], _VERSION_TABLE), strings))
    result.glibc, result.glibcxx = _system_versions(" ".join(versions.values()))
    knows_cuda = any(map(NVIDIA_LIBRARY.match, [result.soname, *result.needs]))
    if not (knows_cuda or b"3c10" in strings or b"torch" in strings):
        return result

    # With no section table, rely on linkers putting the strings right after the symbols.
    gap = single[_DT_STRTAB] - single[_DT_SYMTAB]
    size = next((s[3] for s in sections if s[1] == _SHT_DYNSYM), gap - gap % _SYMBOL.size)
    symbols = at_address(single[_DT_SYMTAB], size)
    if _DT_VERDEF in single:
        versions.update(_defined_versions(at_address(single[_DT_VERDEF], _VERSION_TABLE), strings))
    numbers = b""
    if _DT_VERSYM in single:
        numbers = at_address(single[_DT_VERSYM], 2 * (size // _SYMBOL.size))
    _read_symbols(symbols, strings, numbers, versions, result)
    return result


def _dynamic_tags(file: Windows, segments: list[tuple[int, ...]]) -> list[tuple[int, int]]:
    tags: list[tuple[int, int]] = []
    for kind, offset, _, size in segments:
        if kind == _PT_DYNAMIC:
            entries = struct.iter_unpack("<qQ", file.read(offset, size - size % 16))
            tags += takewhile(lambda entry: entry[0], entries)
    return tags


def _needed_versions(table: bytes, strings: bytes) -> Iterator[tuple[int, str]]:
    """Yield the number and name of each symbol version that is needed from another file."""
    file_at, next_file = 0, 1
    while next_file:
        count, first, next_file = _NEEDED_FILE.unpack_from(table, file_at)
        at = file_at + first
        for _ in range(min(count, len(table) // _NEEDED_VERSION.size)):
            number, name, step = _NEEDED_VERSION.unpack_from(table, at)
            yield number, string_at(strings, name)
            at += step
        file_at += next_file


def _defined_versions(table: bytes, strings: bytes) -> Iterator[tuple[int, str]]:
    """Yield the number and name of each symbol version that this file defines."""
    at, step = 0, 1
    while step:
        is_the_file_itself, number, name_at, step = _DEFINED_VERSION.unpack_from(table, at)
        if not is_the_file_itself & 1:
            yield number, string_at(strings, struct.unpack_from("<I", table, at + name_at)[0])
        at += step


def _system_versions(names: str) -> tuple[MajorMinor | None, int | None]:
    glibc = map(major_minor, re.findall(r"\bGLIBC_(\d+\.\d+)", names))
    glibcxx = map(int, re.findall(r"\bGLIBCXX_3\.4\.(\d+)", names))
    return max(glibc, default=None), max(glibcxx, default=None)


def _read_symbols(
    symbols: bytes, strings: bytes, numbers: bytes, versions: dict[int, str], result: Linkage
) -> None:
    """`numbers` holds the number of each symbol's version, and `versions` their names."""
    for index, (name, info, section) in enumerate(_SYMBOL.iter_unpack(symbols)):
        is_needed = not section and info >> 4 != _STB_WEAK
        if _TORCH_SYMBOL.match(strings, name):
            if section:
                result.exports.add(string_at(strings, name))
            elif is_needed:
                result.imports.add(string_at(strings, name))
        elif CUDA_SYMBOL.match(strings, name):
            symbol = string_at(strings, name)
            number = int.from_bytes(numbers[2 * index : 2 * index + 2], "little") & 0x7FFF
            versioned = f"{symbol}@{versions.get(number, '')}"
            if section:
                result.cuda_exports |= {symbol, versioned}
            elif is_needed:
                result.calls.add(versioned.removesuffix("@"))
