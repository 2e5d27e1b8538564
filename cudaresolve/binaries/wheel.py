"""One pass over a wheel: its hash, its metadata and its binaries, with nothing unpacked."""

from __future__ import annotations

import hashlib
import re
import zipfile
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain

from cudaresolve.binaries.archive import CHUNK, Archive
from cudaresolve.binaries.contents import ContentsReader, is_own_cuda_source, may_matter
from cudaresolve.binaries.facts import Contents
from cudaresolve.binaries.stream import Cursor
from cudaresolve.binaries.zips import directory, find_metadata, unzip
from cudaresolve.errors import ArchiveError

_DATA_FOLDER = re.compile(r"^[^/]+\.data/(purelib|platlib)/")


@dataclass(frozen=True)
class Measurement:
    """The result of one pass over a package."""

    sha256: str
    size: int
    metadata: bytes
    contents: Contents


def measure(
    archive: Archive,
    advance: Callable[[int], None] = lambda size: None,
    copy: Callable[[bytes], None] = lambda chunk: None,
) -> Measurement:
    """Read a whole wheel. `advance` hears how many bytes each step took, and `copy` gets them."""
    with archive.open() as file:
        members = directory(file)
    metadata_member = find_metadata(members)
    metadata = b""
    digest = hashlib.sha256()
    reader = ContentsReader()
    has_cuda_source = any(is_own_cuda_source(member.filename) for member in members)

    def again(member: zipfile.ZipInfo) -> Iterator[bytes]:
        return unzip(Cursor(archive.chunks(member.header_offset)), member)

    def take(chunk: bytes) -> None:
        digest.update(chunk)
        copy(chunk)

    with closing(read_ahead(archive, take, advance)) as chunks:
        cursor = Cursor(chunks)
        for member in members:
            if member.header_offset < cursor.offset:
                raise ArchiveError(f"{member.filename} overlaps another member")
            cursor.skip(member.header_offset - cursor.offset)
            data = unzip(cursor, member)
            if member is metadata_member:
                metadata = b"".join(data)
            elif has_cuda_source and _is_script(member):
                reader.add_script(b"".join(data))
            elif may_matter(member.filename, first := next(data, b"")):
                path = _DATA_FOLDER.sub("", member.filename)
                reader.add(path, chain([first], data), partial(again, member))
        cursor.drain()
    return Measurement(digest.hexdigest(), cursor.offset, metadata, reader.finish())


def _is_script(member: zipfile.ZipInfo) -> bool:
    is_setup = member.filename.endswith("setup.py")
    return member.filename.endswith(".py") and not is_setup and member.file_size <= CHUNK


def read_ahead(
    archive: Archive, digest: Callable[[bytes], None], advance: Callable[[int], None]
) -> Generator[bytes]:
    """Fetch and hash on a second thread, a few chunks ahead of the inflater."""

    def hashed() -> Iterator[bytes]:
        for chunk in archive.chunks():
            digest(chunk)
            advance(len(chunk))
            yield chunk

    chunks, pool = hashed(), ThreadPoolExecutor(1)
    try:
        pending = [pool.submit(next, chunks, b"") for _ in range(4)]
        while chunk := pending.pop(0).result():
            pending.append(pool.submit(next, chunks, b""))
            yield chunk
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
