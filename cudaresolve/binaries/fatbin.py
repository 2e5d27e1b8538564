"""Fatbins: the containers in which nvcc embeds GPU code.

A fatbin is a 16-byte header and a run of entries, each with a header of its own. All
numbers are little-endian.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import lz4.block
import zstandard

from cudaresolve.binaries.facts import Code
from cudaresolve.binaries.stream import Cursor
from cudaresolve.errors import ArchiveError
from cudaresolve.versions import MajorMinor

MARKER = struct.pack("<IHH", 0xBA55ED50, 1, 16)
LTO_MARKER = b"\xed\x43\x4e\x7f"
"""The start of LTO IR that is not inside a fatbin."""

# kind, header size, payload size, packed size, minor, major, arch, flags, unpacked size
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


def scan(cursor: Cursor) -> Iterator[Fatbin]:
    """Find every fatbin between the cursor and the end of its stream.

    One with no entries is of an unknown kind, or damaged. Or else it is no fatbin at all: code
    that builds or parses fatbins holds the marker as a constant.
    """
    dated: set[Code] = set()
    while cursor.pass_over(MARKER):
        offset = cursor.offset - len(MARKER)
        size = int.from_bytes(cursor.read(8), "little")
        if size:
            yield _read(cursor, offset, cursor.offset + size, dated)


def _read(cursor: Cursor, offset: int, end: int, dated: set[Code]) -> Fatbin:
    """Read one fatbin. Of its cubins, only small ones and one of each kind are unpacked."""
    entries: list[Code] = []
    stub, toolkit = True, None
    while cursor.offset < end:
        start = cursor.offset
        header = cursor.read(_ENTRY.size).ljust(_ENTRY.size, b"\0")
        kind, skip, size, packed, minor, major, arch, flags, unpacked = _ENTRY.unpack(header)
        stop = start + skip + size
        if not (0 < kind < 256 and _ENTRY.size <= skip < 1 << 20 and stop <= end and arch < 1000):
            if entries:
                raise ArchiveError(f"the GPU module at byte {offset} is damaged")
            break
        if kind in (_PTX, _CUBIN, _LTO):
            code = Code(
                arch,
                "a" if flags & _CHIP else "f" if flags & _FAMILY else "",
                (major, minor) if kind == _PTX else None,
                "zstd" if flags & _ZSTD else "lz4" if flags & _LZ4 else "",
                kind == _LTO,
            )
            length = max(size, unpacked) if code.compression else size
            may_be_stub = stub and length <= _STUB_LIMIT and kind != _LTO
            wanted = length if may_be_stub else _telling_bytes(code, length, dated)
            body = b""
            if wanted:
                cursor.skip(skip - _ENTRY.size)
                payload = cursor.read(_packed_bytes(code, size, wanted))
                body = _unpack(payload, code.compression, packed, wanted)
            stub = may_be_stub and _is_empty(body)
            if kind == _CUBIN and body:
                dated.add(code)
                toolkit = toolkit or cubin_toolkit(body)
            # The header can say sm_90 where the text says sm_90a, and the driver reads the text.
            if kind == _PTX and (stated := ptx_code(body[:_PTX_HEAD])):
                code = stated._replace(compression=code.compression)
            entries.append(code)
        if not cursor.skip(stop - cursor.offset):
            raise ArchiveError(f"the GPU module at byte {offset} is cut short")
    ordered = tuple(sorted(entries, key=Code.sort_key))
    # What follows the marker as a constant is code or other constants, and seldom such a number.
    is_real = _ENTRY.size < end - offset < 1 << 32 and (end - offset) % 8 == 0
    return Fatbin(offset, ordered, stub, toolkit, cursor.offset - offset, is_real and not entries)


def _telling_bytes(code: Code, length: int, dated: set[Code]) -> int:
    """How much of an entry to unpack: the start of PTX, and of the first cubin of its kind."""
    if code.lto or (not code.isa and code in dated):
        return 0
    if code.compression == "lz4":  # LZ4 can only be unpacked whole.
        return length if length <= (_PTX_LIMIT if code.isa else _SAMPLE_LIMIT) else 0
    return min(length, _PTX_HEAD if code.isa else _SAMPLE_LIMIT)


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
    except (lz4.block.LZ4BlockError, zstandard.ZstdError):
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
