"""The dynamic section and symbols of a 64-bit little-endian ELF file."""

from __future__ import annotations

import re
import struct
from typing import NamedTuple

from cudaresolve.binaries.linkage import Linkage, string_at
from cudaresolve.binaries.stream import Windows

MAGIC = b"\x7fELF\x02\x01"

_HEADER = struct.Struct("<16xHH12xQQ8xH2xHH")
_SEGMENT = struct.Struct("<I4xQQ8xQ16x")
_SECTION = struct.Struct("<II16xQQ24x")
_SYMBOL = struct.Struct("<IBxH16x")
_ET_EXEC, _ET_DYN, _EM_CUDA = 2, 3, 190
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP = 1, 2, 3
_DT_NEEDED, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ = 1, 5, 6, 10
_DT_SONAME, _DT_RPATH, _DT_RUNPATH = 14, 15, 29
_SHT_DYNSYM, _STB_WEAK = 11, 2

_TORCH_SYMBOL = re.compile(
    rb"_Z(?:T[VISHW]|GV)?Z?N[KVRO]*(?:3c10|2at|5torch|6caffe2)|(?:aoti_)?torch_"
)


class _Header(NamedTuple):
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
    return _header(head).machine == _EM_CUDA


def is_loadable(head: bytes) -> bool:
    """False for object files, which only a linker reads."""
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
        result.unloaded = [
            range(offset, offset + size)
            for name, _, offset, size in sections
            if string_at(names, name) == "__nv_relfatbin"
        ]

    def at_address(address: int, size: int) -> bytes:
        for kind, offset, start, length in segments:
            if kind == _PT_LOAD and start <= address < start + length:
                return file.read(offset + address - start, size)
        raise ValueError("an address lies in no segment")

    tags: list[tuple[int, int]] = []
    for kind, offset, _, size in segments:
        if kind == _PT_DYNAMIC:
            for tag, value in struct.iter_unpack("<qQ", file.read(offset, size - size % 16)):
                if not tag:
                    break
                tags.append((tag, value))
    single = dict(tags)
    if _DT_STRTAB not in single:
        return result
    strings = at_address(single[_DT_STRTAB], single[_DT_STRSZ])
    result.needs = [string_at(strings, value) for tag, value in tags if tag == _DT_NEEDED]
    if _DT_SONAME in single:
        result.soname = string_at(strings, single[_DT_SONAME])
    if (path := single.get(_DT_RUNPATH, single.get(_DT_RPATH))) is not None:
        result.runpath = string_at(strings, path).split(":")
    if b"3c10" in strings or b"torch" in strings:
        # With no section table, rely on linkers putting the strings right after the symbols.
        gap = single[_DT_STRTAB] - single[_DT_SYMTAB]
        size = next((s[3] for s in sections if s[1] == _SHT_DYNSYM), gap - gap % _SYMBOL.size)
        _read_symbols(at_address(single[_DT_SYMTAB], size), strings, result)
    return result


def _read_symbols(symbols: bytes, strings: bytes, result: Linkage) -> None:
    for name, info, section in _SYMBOL.iter_unpack(symbols):
        if _TORCH_SYMBOL.match(strings, name):
            if section:
                result.exports.add(string_at(strings, name))
            elif info >> 4 != _STB_WEAK:
                result.imports.add(string_at(strings, name))
