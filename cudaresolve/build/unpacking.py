"""A source archive to a folder, checked against its hash and the limits on archives."""

from __future__ import annotations

import hashlib
import lzma
import posixpath
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO, NamedTuple

from cudaresolve.binaries.archive import Archive, check_members, check_size
from cudaresolve.errors import ArchiveError, UnfinishedError

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError)


class _ArchiveEntry(NamedTuple):
    """One entry of a zip or tar archive, with a way to open it."""

    name: str
    mode: int
    open: Callable[[], IO[bytes] | None]


def unpack(archive: Archive, expected: str | None, folder: Path) -> tuple[Path, str]:
    """The root of the source, somewhere in `folder`, and the archive's sha256."""
    packed, tree = folder / "archive", folder / "source"
    try:
        sha256 = download(archive, expected, packed)
        tree.mkdir()
        with packed.open("rb") as file:
            is_zip = file.read(2) == b"PK"
        for member in (_zip_members if is_zip else _tar_members)(packed):
            _write(member, tree)
        packed.unlink()
    except _DAMAGE as error:
        raise ArchiveError("it is not a whole tar or zip archive") from error
    except OSError as error:
        if not error.errno:  # gzip and bz2 report damage this way.
            raise ArchiveError("it is not a whole tar or zip archive") from error
        raise UnfinishedError(
            f"cannot unpack source in {folder.parent}: {error.strerror}",
            hints=["make room there, or set TMPDIR to another folder"],
        ) from error
    entries = list(tree.iterdir())
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else tree, sha256


def download(archive: Archive, expected: str | None, path: Path) -> str:
    """Save an archive at `path`, check it against the expected sha256, and return its own."""
    check_size(archive.size())
    digest = hashlib.sha256()
    with path.open("wb") as file:
        for chunk in archive.chunks():
            digest.update(chunk)
            file.write(chunk)
    if expected and digest.hexdigest() != expected:
        raise ArchiveError(f"its sha256 is {digest.hexdigest()}, but its source says {expected}")
    return digest.hexdigest()


def _zip_members(path: Path) -> Iterator[_ArchiveEntry]:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        check_members(len(members), sum(member.file_size for member in members))
        for member in members:
            if not member.is_dir():
                mode = member.external_attr >> 16
                yield _ArchiveEntry(member.filename, mode, partial(archive.open, member))


def _tar_members(path: Path) -> Iterator[_ArchiveEntry]:
    """A link to a file in the archive becomes a copy, so that nothing can lead out of the tree."""
    with tarfile.open(path) as archive:
        size, files, links = 0, {}, []
        for count, member in enumerate(archive, 1):
            size += member.size
            check_members(count, size)
            if member.isfile():
                files[posixpath.normpath(member.name)] = member
                yield _ArchiveEntry(member.name, member.mode, partial(archive.extractfile, member))
            elif member.issym() or member.islnk():
                links.append(member)
        for link in links:
            base = posixpath.dirname(link.name) if link.issym() else ""
            if original := files.get(posixpath.normpath(posixpath.join(base, link.linkname))):
                size += original.size
                check_members(len(files), size)
                yield _ArchiveEntry(
                    link.name, original.mode, partial(archive.extractfile, original)
                )


def _write(member: _ArchiveEntry, tree: Path) -> None:
    strictest = PureWindowsPath(member.name)  # It knows both kinds of slash, and drives.
    if strictest.anchor or ".." in strictest.parts:
        raise ArchiveError(f"its member {member.name} would be written outside its folder")
    path = tree / member.name
    path.parent.mkdir(parents=True, exist_ok=True)
    if source := member.open():
        with source, path.open("wb") as file:
            shutil.copyfileobj(source, file)
        if member.mode & 0o100:
            path.chmod(0o755)
