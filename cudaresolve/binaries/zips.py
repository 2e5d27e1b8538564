"""A zip's directory and single members, read in order and checked against each other."""

from __future__ import annotations

import re
import struct
import zipfile
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import IO

from isal import igzip_lib, isal_zlib

from cudaresolve.binaries.archive import CHUNK, check_members, check_size
from cudaresolve.binaries.stream import Cursor
from cudaresolve.errors import ArchiveError

MAX_METADATA = 16 << 20
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_METADATA = re.compile(r"[^/]+\.dist-info/METADATA")
_METADATA_ENTRY = re.compile(rb"PK\x01\x02(.{42})([\w.+!-]+\.dist-info/METADATA)", re.DOTALL)
_ENTRY_FIELDS = struct.Struct("<4xHH4xIIIH12xI")
_DIRECTORY_END = re.compile(rb"PK\x05\x06.{8}(.{4})", re.DOTALL)
_TAIL, _END_SIZE, _ZIP64 = 1 << 16, 22, 0xFFFFFFFF


def directory(file: IO[bytes]) -> list[zipfile.ZipInfo]:
    """A wheel's members in the order in which they are stored."""
    check_size(file.seek(0, 2))
    try:
        members = zipfile.ZipFile(file).infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise ArchiveError(f"it is not a whole zip archive ({error})") from error
    check_members(len(members), sum(member.file_size for member in members))
    return sorted(members, key=lambda member: member.header_offset)


def find_metadata(members: list[zipfile.ZipInfo]) -> zipfile.ZipInfo:
    """The one METADATA among a wheel's members."""
    found = [member for member in members if _METADATA.fullmatch(member.filename)]
    if len(found) != 1:
        raise ArchiveError(f"it has {len(found)} METADATA files, where a wheel has one")
    if found[0].file_size > MAX_METADATA:
        raise ArchiveError(f"its METADATA is larger than the limit of {MAX_METADATA >> 20} MiB")
    return found[0]


def read_metadata(file: IO[bytes]) -> bytes:
    """The METADATA file alone."""
    tail = _last(file, _TAIL)
    member = _metadata_in(tail)  # Most wheels list it last.
    if not member and (end := _DIRECTORY_END.search(tail[-_END_SIZE:])):
        member = _metadata_in(_last(file, int.from_bytes(end[1], "little") + _END_SIZE))
    return read_member(file, member or find_metadata(directory(file)))


def _last(file: IO[bytes], size: int) -> bytes:
    file.seek(max(file.seek(0, 2) - min(size, MAX_METADATA), 0))
    return file.read()


def _metadata_in(listing: bytes) -> zipfile.ZipInfo | None:
    """A search of the directory's bytes spares the parsing of thousands of other entries."""
    found = _METADATA_ENTRY.findall(listing)
    if len(found) != 1:
        return None
    fields, name = found[0]
    member = zipfile.ZipInfo(name.decode())
    member.flag_bits, member.compress_type, member.CRC, *rest = _ENTRY_FIELDS.unpack(fields)
    member.compress_size, member.file_size, name_size, member.header_offset = rest
    is_small = max(member.file_size, member.compress_size) <= MAX_METADATA
    return member if is_small and name_size == len(name) and rest[-1] != _ZIP64 else None


def read_member(file: IO[bytes], member: zipfile.ZipInfo) -> bytes:
    """The bytes of one small member."""
    file.seek(member.header_offset)
    size = member.compress_size + _LOCAL_HEADER.size + 1024
    return b"".join(unzip(Cursor(iter(partial(file.read, size), b"")), member))


def unzip(cursor: Cursor, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """The bytes of the member at the cursor, checked against the directory."""
    header = cursor.read(_LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size)
    signature, name_size, extra_size = _LOCAL_HEADER.unpack(header)
    if signature != b"PK\3\4":
        raise ArchiveError(f"{member.filename} is not where the directory says")
    if member.flag_bits & 1 or member.compress_type not in _METHODS:
        raise ArchiveError(f"{member.filename} is encrypted, or neither stored nor deflated")
    cursor.skip(name_size + extra_size)
    size = crc = 0
    try:
        for chunk in _METHODS[member.compress_type](cursor, member.compress_size):
            size += len(chunk)
            if size > member.file_size:
                break
            crc = isal_zlib.crc32(chunk, crc)
            yield chunk
    except igzip_lib.IsalError as error:  # type: ignore[misc]  # Its stub is wrong.
        raise ArchiveError(f"{member.filename} is damaged ({error})") from error
    if (size, crc) != (member.file_size, member.CRC):
        raise ArchiveError(f"{member.filename} does not match its size and checksum")


def _stored(cursor: Cursor, size: int) -> Iterator[bytes]:
    if first := cursor.read(min(size, 16)):
        yield first
    yield from map(bytes, cursor.pieces(size - len(first)))


def _inflated(cursor: Cursor, size: int) -> Iterator[bytes]:
    """The first chunk is short, since its magic bytes rule out most members."""
    inflater = igzip_lib.IgzipDecompressor()
    start = cursor.read(min(size, 512))
    limit = 16
    for piece in chain([start], cursor.pieces(size - len(start))):
        while not inflater.eof:
            if chunk := inflater.decompress(piece, limit):
                limit = CHUNK
                yield chunk
            piece = b""
            if inflater.needs_input:
                break


_METHODS = {zipfile.ZIP_STORED: _stored, zipfile.ZIP_DEFLATED: _inflated}
