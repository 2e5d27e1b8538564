"""Fatbins: the containers in which nvcc embeds GPU code.

A fatbin is a 16-byte header and a run of entries, each with a header of its own. All
numbers are little-endian.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import lz4.block
import zstandard

from cudaresolve.binaries.facts import Code
from cudaresolve.binaries.linked_in import maker_of
from cudaresolve.binaries.stream import Cursor
from cudaresolve.errors import ArchiveError
from cudaresolve.versions import MajorMinor

MARKER = struct.pack("<IHH", 0xBA55ED50, 1, 16)
LTO_MARKER = b"\xed\x43\x4e\x7f"
"""The start of LTO IR that is not inside a fatbin."""

_ENTRY = struct.Struct("<H2xIQI4xHHI8xQ8xQ")
_PTX, _CUBIN, _LTO = 1, 2, 8
_LZ4, _ZSTD, _CHIP, _FAMILY = 0x2000, 0x8000, 0x100000, 0x200000

_STUB_LIMIT = 64 << 10  # An entry larger than this is taken to hold kernels.
_SAMPLE_LIMIT = 8 << 20
_PTX_LIMIT = 128 << 20
_PTX_HEAD = 4096
_SUFFIX = re.compile(rb"-arch sm_\d+([af])")
_PTX_LINES = re.compile(
    rb"\.version\s{1,40}(\d{1,2})\.(\d{1,2})\s{1,40}(?://.{0,200}\s{1,40}){0,4}"
    rb"\.target\s{1,40}sm_(\d{2,3})([af]?)"
)
_RELEASE = re.compile(rb"Cuda compilation tools, release (\d+)\.(\d+)")


class Fatbin(NamedTuple):
    """One module, and where it lies in its file."""

    offset: int
    entries: tuple[Code, ...]
    stub: bool
    toolkit: MajorMinor | None = None
    size: int = 0
    unreadable: bool = False
    """True where it has no entry that can be read, though its size is that of a real module."""
    library: str = ""
    """The library of NVIDIA's that its kernels' names show it to come from."""


class _Entry(NamedTuple):
    """The header of one entry."""

    kind: int
    header_size: int
    size: int
    packed_size: int
    minor: int
    major: int
    arch: int
    flags: int
    unpacked_size: int

    @property
    def is_sound(self) -> bool:
        """Whether its numbers could be those of an entry at all."""
        has_header = _ENTRY.size <= self.header_size < 1 << 20
        return has_header and 0 < self.kind < 256 and self.arch < 1000

    @property
    def code(self) -> Code:
        """What the header says that the entry holds."""
        suffix = "a" if self.flags & _CHIP else "f" if self.flags & _FAMILY else ""
        compression = "zstd" if self.flags & _ZSTD else "lz4" if self.flags & _LZ4 else ""
        isa = (self.major, self.minor) if self.kind == _PTX else None
        return Code(self.arch, suffix, isa, compression, lto=self.kind == _LTO)


def scan(cursor: Cursor, signs: Mapping[str, int] | None = None) -> Iterator[Fatbin]:
    """Find every fatbin between the cursor and the end of its stream.

    One with no entries is of an unknown kind, or damaged. Or else it is no fatbin at all: code
    that builds or parses fatbins holds the marker as a constant.

    `signs` says where each library that may be linked in was first seen. It may grow meanwhile.
    """
    dated: set[Code] = set()
    while cursor.pass_over(MARKER):
        offset = cursor.offset - len(MARKER)
        size = int.from_bytes(cursor.read(8), "little")
        if size:
            suspects = [name for name, at in (signs or {}).items() if at < offset]
            yield _read(cursor, offset, cursor.offset + size, _Module(dated, suspects))


class _Module:
    """What the entries of one fatbin have shown so far.

    Of its cubins, only small ones are unpacked, and the first of each kind in the whole file, which
    `dated` lists. Where there are `suspects`, so is its first, for the names of its kernels.
    """

    def __init__(self, dated: set[Code], suspects: Collection[str]):
        self._dated = dated
        self._suspects = suspects
        self._wants_names = bool(suspects)
        self.entries: list[Code] = []
        self.stub = True
        self.toolkit: MajorMinor | None = None
        self.library = ""

    def add(self, entry: _Entry, cursor: Cursor) -> None:
        """Take in an entry whose header the cursor has just passed."""
        code, is_cubin = entry.code, entry.kind == _CUBIN
        length = max(entry.size, entry.unpacked_size) if code.compression else entry.size
        may_be_stub = self.stub and length <= _STUB_LIMIT and not code.lto
        if may_be_stub:
            wanted = length
        elif is_cubin and self._wants_names:
            wanted = _start_of(code, length, _SAMPLE_LIMIT, _PTX_LIMIT)
        else:
            wanted = _telling_bytes(code, length, self._dated)
        body = b""
        if wanted:
            cursor.skip(entry.header_size - _ENTRY.size)
            payload = cursor.read(_packed_bytes(code, entry.size, wanted))
            body = _unpack(payload, code.compression, entry.packed_size, wanted)

        self.stub = may_be_stub and _is_empty(body)
        if is_cubin and body:
            self._dated.add(code)
            self.toolkit = self.toolkit or cubin_toolkit(body)
        if is_cubin and self._wants_names and b".text." in body:
            self.library, self._wants_names = maker_of(body, self._suspects), False
        # The header can say sm_90 where the text says sm_90a, and the driver reads the text.
        if code.isa and (stated := ptx_code(body[:_PTX_HEAD])):
            code = stated._replace(compression=code.compression)
        self.entries.append(code)


def _read(cursor: Cursor, offset: int, end: int, module: _Module) -> Fatbin:
    """Read the fatbin that starts at `offset`, with the cursor at its first entry."""
    while cursor.offset < end:
        start = cursor.offset
        entry = _Entry(*_ENTRY.unpack(cursor.read(_ENTRY.size).ljust(_ENTRY.size, b"\0")))
        stop = start + entry.header_size + entry.size
        if not entry.is_sound or stop > end:
            if module.entries:
                raise ArchiveError(f"the GPU module at byte {offset} is damaged")
            break
        if entry.kind in (_PTX, _CUBIN, _LTO):
            module.add(entry, cursor)
        if not cursor.skip(stop - cursor.offset):
            raise ArchiveError(f"the GPU module at byte {offset} is cut short")
    # What follows the marker as a constant is code or other constants, and seldom such a number.
    is_real = _ENTRY.size < end - offset < 1 << 32 and (end - offset) % 8 == 0
    return Fatbin(
        offset=offset,
        entries=tuple(sorted(module.entries, key=Code.sort_key)),
        stub=module.stub,
        toolkit=module.toolkit,
        size=cursor.offset - offset,
        unreadable=is_real and not module.entries,
        library=module.library,
    )


def _telling_bytes(code: Code, length: int, dated: set[Code]) -> int:
    """How much of an entry to unpack: the start of PTX, and of the first cubin of its kind."""
    if code.lto or (not code.isa and code in dated):
        return 0
    if code.isa:
        return _start_of(code, length, _PTX_HEAD, _PTX_LIMIT)
    return _start_of(code, length, _SAMPLE_LIMIT, _SAMPLE_LIMIT)


def _start_of(code: Code, length: int, size: int, limit: int) -> int:
    """How much to unpack to see `size` bytes. LZ4 can only be unpacked whole, up to `limit`."""
    if code.compression == "lz4":
        return length if length <= limit else 0
    return min(length, size)


def _packed_bytes(code: Code, size: int, wanted: int) -> int:
    """How much of an entry's payload it takes to unpack `wanted` bytes."""
    if code.compression == "lz4":
        return min(size, _PTX_LIMIT)
    return min(size, wanted + (1 << 18) if code.compression else wanted)


def ptx_code(text: bytes) -> Code | None:
    """The architecture and ISA version that PTX states in its first lines."""
    found = _PTX_LINES.search(text)
    if not found:
        return None
    return Code(int(found[3]), found[4].decode(), (int(found[1]), int(found[2])))


def _unpack(payload: bytes, compression: str, packed: int, unpacked: int) -> bytes:
    """An entry's bytes, or none where they are scrambled, as in some of NVIDIA's libraries."""
    try:
        if compression == "lz4":
            return bytes(lz4.block.decompress(payload[:packed], uncompressed_size=unpacked))
        if compression == "zstd":
            return zstandard.ZstdDecompressor().stream_reader(payload[:packed]).read(unpacked)
    except lz4.block.LZ4BlockError, zstandard.ZstdError:
        return b""
    return payload


def _is_empty(body: bytes) -> bool:
    """Whether this is readable code with no function in it."""
    if body.startswith(b"\x7fELF"):
        return b".text." not in body
    return b".version" in body and b".entry" not in body


def cubin_toolkit(cubin: bytes) -> MajorMinor | None:
    """The CUDA release that made a cubin: in a note, or in the older ABI's ELF version field."""
    if not cubin.startswith(b"\x7fELF") or len(cubin) < 64:
        return None
    if cubin[8] >= 8:
        # CUDA 12 used this ABI only from Blackwell on.
        return tool_release(cubin) or ((13, 0) if cubin_code(cubin).arch < 100 else None)
    version = int.from_bytes(cubin[20:24], "little")
    return divmod(version, 10) if 50 <= version < 1000 else None


def cubin_code(cubin: bytes) -> Code:
    """The architecture of a cubin that is a file of its own, from its ELF flags."""
    flags = int.from_bytes(cubin[48:52], "little")
    if cubin[8] >= 8:
        suffix = _SUFFIX.search(cubin)  # This ABI keeps it in a note of ptxas's options.
        return Code(flags >> 8 & 0xFF, suffix[1].decode() if suffix else "")
    return Code(flags & 0xFF, "a" if flags & 0x800 else "")


def tool_release(data: bytes) -> MajorMinor | None:
    """The release in the banner of one of NVIDIA's compilers."""
    found = _RELEASE.search(data)
    return (int(found[1]), int(found[2])) if found else None
