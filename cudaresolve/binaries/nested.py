"""The files inside a member that is itself compressed, or an archive."""

from __future__ import annotations

import bz2
import gzip
import lzma
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

import lz4.frame
import zstandard

from cudaresolve.binaries.archive import CHUNK, check_members
from cudaresolve.binaries.stream import Chunks
from cudaresolve.errors import ArchiveError

MAX_NESTED = 8 << 30
_IN_MEMORY = 32 << 20
_ZIP = b"PK\x03\x04"
_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"\x04\x22\x4d\x18": lz4.frame.open,
    b"\x28\xb5\x2f\xfd": partial(zstandard.open, closefd=False),
}
MAGICS = (_ZIP, *_OPENERS)
_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, zstandard.ZstdError),
    *(EOFError, RuntimeError, ValueError, OSError),
)


def is_nested(head: bytes) -> bool:
    """Whether a file that starts with these bytes holds other files."""
    return head.startswith(MAGICS) or head[257:262] == b"ustar"


def visit(path: str, chunks: Iterator[bytes], take: Callable[[str, Chunks], None]) -> None:
    """Call `take` with the path of each file inside, and a way to read that file."""
    with tempfile.SpooledTemporaryFile(_IN_MEMORY) as file:
        file.writelines(chunks)
        try:
            for inner, opener in _members(path, file):
                take(inner, partial(_chunks, opener))
        except _DAMAGE as error:
            if isinstance(error, OSError) and error.errno:
                raise
            # Packages carry damaged archives as test data, and no program can load code from one.


def _members(path: str, file: IO[bytes]) -> Iterator[tuple[str, Callable[[], Any]]]:
    file.seek(0)
    head = file.read(8)
    file.seek(0)
    if head.startswith(_ZIP):
        archive = zipfile.ZipFile(file)
        check_members(len(archive.filelist), sum(info.file_size for info in archive.filelist))
        for info in archive.filelist:
            yield f"{path}/{info.filename}", partial(archive.open, info)
    elif opener := next((o for magic, o in _OPENERS.items() if head.startswith(magic)), None):

        def unpacked() -> Any:
            file.seek(0)
            return opener(file)

        yield f"{path}/{path.rpartition('/')[2].rpartition('.')[0]}", unpacked
    else:
        with tarfile.TarFile(fileobj=file) as tar:
            for count, member in enumerate(tar, 1):
                check_members(count, 0)
                if member.isfile():
                    yield f"{path}/{member.name}", partial(tar.extractfile, member)


def _chunks(opener: Callable[[], IO[bytes]]) -> Iterator[bytes]:
    """The first chunk is short, since its magic bytes rule out most files."""
    size, step = 0, 4096
    stream = opener()
    while chunk := stream.read(step):
        size, step = size + len(chunk), CHUNK
        if size > MAX_NESTED:
            raise ArchiveError(f"it unpacks to more than the limit of {MAX_NESTED >> 30} GiB")
        yield chunk
