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
_SEGMENT = struct.Struct("<IIQQ8xQ16x")
_SECTION = struct.Struct("<II16xQQ24x")
_SYMBOL = struct.Struct("<IBxH16x")
_NEEDED_FILE = struct.Struct("<2xH4xII")  # count of versions, offset of the first, next file
_NEEDED_VERSION = struct.Struct("<6xHII")  # number, name, next version
_DEFINED_VERSION = struct.Struct("<2xHH6xII")  # flags, number, offset of its name, next version
_VERSION_TABLE = 1 << 16
_ET_EXEC, _ET_DYN, _EM_X86_64, _EM_CUDA = 2, 3, 62, 190
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP, _PT_GNU_STACK = 1, 2, 3, 0x6474E551
_PF_X = 1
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


class _Segment(NamedTuple):
    """A part of the file, as the loader maps it."""

    kind: int
    flags: int
    offset: int
    address: int
    size: int


class _Section(NamedTuple):
    """A part of the file, as the linker named it."""

    name: int
    kind: int
    offset: int
    size: int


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
        for segment in _segments(head[header.segments_at : end]):
            if segment.kind == _PT_DYNAMIC:
                file.want(segment.offset, segment.size)


def _segments(table: bytes) -> list[_Segment]:
    return [_Segment(*row) for row in _SEGMENT.iter_unpack(table)]


class _Image:
    """A library or program, read by the addresses that its dynamic section gives."""

    def __init__(self, file: Windows):
        self._file = file
        self.header = header = _header(file.read(0, _HEADER.size))
        self.segments = _segments(file.read(header.segments_at, header.segments * _SEGMENT.size))
        table = file.read(header.sections_at, header.sections * _SECTION.size)
        self.sections = [_Section(*row) for row in _SECTION.iter_unpack(table)]
        self.tags: list[tuple[int, int]] = []
        for segment in self.segments:
            # A file of debugging symbols keeps its library's segments, with nothing in them.
            if segment.kind == _PT_DYNAMIC and segment.size:
                entries = file.read(segment.offset, segment.size - segment.size % 16)
                self.tags += takewhile(lambda entry: entry[0], struct.iter_unpack("<qQ", entries))
        self.values = dict(self.tags)
        """For the tags of which there is only one."""

    def table(self, tag: int, size: int) -> bytes:
        """The bytes at the address that a tag gives. There are none if the tag is absent."""
        if tag not in self.values:
            return b""
        address = self.values[tag]
        for segment in self.segments:
            if segment.kind == _PT_LOAD and 0 <= address - segment.address < segment.size:
                place = segment.offset + address - segment.address
                return self._file.read(place, min(size, self._file.size - place))
        raise ValueError("an address lies in no segment")

    def spans_of(self, name: str) -> list[range]:
        """Where the sections of one name lie."""
        if not self.sections:
            return []
        table = self.sections[self.header.names_section]
        names = self._file.read(table.offset, table.size)
        named = (section for section in self.sections if string_at(names, section.name) == name)
        return [range(section.offset, section.offset + section.size) for section in named]

    def has_executable_stack(self) -> bool:
        """On x86-64, a file that does not say is taken to need one."""
        for segment in self.segments:
            if segment.kind == _PT_GNU_STACK:
                return bool(segment.flags & _PF_X)
        return self.header.machine == _EM_X86_64

    def symbols(self) -> bytes:
        """With no section table, this relies on linkers putting the strings right after them."""
        for section in self.sections:
            if section.kind == _SHT_DYNSYM:
                return self.table(_DT_SYMTAB, section.size)
        gap = self.values[_DT_STRTAB] - self.values[_DT_SYMTAB]
        return self.table(_DT_SYMTAB, gap - gap % _SYMBOL.size)


def read(file: Windows, *, symbols: bool = True) -> Linkage:
    """Read the tables of a library or program whose first pass is over."""
    image = _Image(file)
    has_interpreter = any(segment.kind == _PT_INTERP for segment in image.segments)
    result = Linkage(
        program=image.header.kind == _ET_EXEC or has_interpreter,
        machine=image.header.machine,
        executable_stack=image.has_executable_stack(),
        unloaded=image.spans_of("__nv_relfatbin"),
        fatbin_sections=image.spans_of(".nv_fatbin"),
    )
    if _DT_STRTAB not in image.values:
        return result

    strings = image.table(_DT_STRTAB, image.values[_DT_STRSZ])
    result.needs = [string_at(strings, value) for tag, value in image.tags if tag == _DT_NEEDED]
    result.is_module = b"PyInit_" in strings
    if _DT_SONAME in image.values:
        result.soname = string_at(strings, image.values[_DT_SONAME])
    runpath = image.values.get(_DT_RUNPATH, image.values.get(_DT_RPATH))
    if runpath is not None:
        result.runpath = string_at(strings, runpath).split(":")
    versions = dict(_needed_versions(image.table(_DT_VERNEED, _VERSION_TABLE), strings))
    result.glibc, result.glibcxx = _system_versions(" ".join(versions.values()))

    knows_cuda = any(map(NVIDIA_LIBRARY.match, [result.soname, *result.needs]))
    if symbols and (knows_cuda or b"3c10" in strings or b"torch" in strings):
        table = image.symbols()
        versions.update(_defined_versions(image.table(_DT_VERDEF, _VERSION_TABLE), strings))
        numbers = image.table(_DT_VERSYM, 2 * (len(table) // _SYMBOL.size))
        _read_symbols(table, strings, numbers, versions, result)
    return result


def _needed_versions(table: bytes, strings: bytes) -> Iterator[tuple[int, str]]:
    """Yield the number and name of each symbol version that is needed from another file."""
    file_at, next_file = 0, len(table)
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
    at, step = 0, len(table)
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
