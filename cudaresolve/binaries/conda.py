"""One pass over a .conda or .tar.bz2 package, with nothing unpacked."""

from __future__ import annotations

import bz2
import hashlib
import tarfile
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import IO, cast

import zstandard

from cudaresolve.binaries.archive import CHUNK, Archive, check_members, check_size
from cudaresolve.binaries.contents import ContentsReader
from cudaresolve.binaries.stream import Chunks, Cursor
from cudaresolve.binaries.wheel import Measurement, read_ahead
from cudaresolve.binaries.zips import MAX_METADATA, directory, unzip
from cudaresolve.errors import ArchiveError

_INDEX = "info/index.json"


class _Forward:
    """A cursor as the file that tarfile and the decompressors expect."""

    def __init__(self, cursor: Cursor):
        self._cursor = cursor

    def read(self, size: int) -> bytes:
        """Read the next `size` bytes, unless that is more than a header can need."""
        if not 0 <= size <= MAX_METADATA:
            raise ArchiveError(f"it has a header past the limit of {MAX_METADATA >> 20} MiB")
        return self._cursor.read(size)

    def tell(self) -> int:
        """Return the position in the stream."""
        return self._cursor.offset

    def seek(self, offset: int) -> None:
        """Move on to `offset`. There is no going back."""
        if offset < self._cursor.offset:
            raise ArchiveError("its members overlap")
        self._cursor.skip(offset - self._cursor.offset)


def _file(cursor: Cursor) -> IO[bytes]:
    return cast("IO[bytes]", _Forward(cursor))


def _unzstd(chunks: Iterator[bytes]) -> Iterator[bytes]:
    reader = zstandard.ZstdDecompressor().stream_reader(
        _file(Cursor(chunks)), read_size=CHUNK, read_across_frames=True, closefd=False
    )
    return iter(partial(reader.read, CHUNK), b"")


def _unbzip(chunks: Iterator[bytes]) -> Iterator[bytes]:
    return iter(partial(bz2.BZ2File(_file(Cursor(chunks))).read, CHUNK), b"")


def _tars(archive: Archive, cursor: Cursor, zipped: bool) -> Iterator[tuple[Cursor, Chunks]]:
    """Each tar in the package, with a way to read it once more."""
    if not zipped:
        packed = iter(partial(cursor.read, CHUNK), b"")
        yield Cursor(_unbzip(packed)), lambda: _unbzip(archive.chunks())
        return
    with archive.open() as file:
        members = [member for member in directory(file) if member.filename.endswith(".tar.zst")]
    if sorted(member.filename.partition("-")[0] for member in members) != ["info", "pkg"]:
        raise ArchiveError("it lacks the info and pkg parts of a .conda package")

    def again(index: int) -> Iterator[bytes]:
        start = members[index].header_offset
        return _unzstd(unzip(Cursor(archive.chunks(start)), members[index]))

    for index, member in enumerate(members):
        _Forward(cursor).seek(member.header_offset)
        yield Cursor(_unzstd(unzip(cursor, member))), partial(again, index)


def _bytes_of(member: tarfile.TarInfo, cursor: Cursor) -> Iterator[bytes]:
    cursor.skip(member.offset_data - cursor.offset)
    return map(bytes, cursor.pieces(member.size))


def _read_tar(cursor: Cursor, again: Chunks, reader: ContentsReader) -> bytes:
    """Hand the files that get installed to `reader`. Returns index.json, if this tar has it."""

    def once_more(member: tarfile.TarInfo) -> Iterator[bytes]:
        return _bytes_of(member, Cursor(again()))

    index = b""
    for count, member in enumerate(tarfile.TarFile(fileobj=_file(cursor)), 1):
        check_members(count, member.offset_data + member.size)
        path = member.name.removeprefix("./")
        if member.issparse():
            raise ArchiveError(f"{path} is stored as a sparse file")
        if path == _INDEX:
            index = _Forward(cursor).read(member.size)
        elif member.isfile() and not path.startswith("info/"):
            reader.add(path, _bytes_of(member, cursor), partial(once_more, member))
    check_members(0, cursor.offset)
    if cursor.skip(MAX_METADATA):  # Reaching the end is what checks the stream's checksum.
        raise ArchiveError("it goes on after its last member")
    return index


def measure(
    archive: Archive, filename: str, advance: Callable[[int], None] = lambda size: None
) -> Measurement:
    """Read a whole package. Its `metadata` is the text of info/index.json."""
    check_size(archive.size())
    digest, reader, index = hashlib.sha256(), ContentsReader(), b""

    with closing(read_ahead(archive, digest.update, advance)) as chunks:
        cursor = Cursor(chunks)
        try:
            for tar, again in _tars(archive, cursor, filename.endswith(".conda")):
                index = _read_tar(tar, again, reader) or index
        except (tarfile.TarError, zstandard.ZstdError, EOFError, OSError) as error:
            raise ArchiveError(f"it is damaged ({error})") from error
        cursor.drain()
    if not index:
        raise ArchiveError(f"it has no {_INDEX}, so it is not a conda package")
    return Measurement(digest.hexdigest(), cursor.offset, index, reader.finish())
