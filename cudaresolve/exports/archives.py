"""The Python modules in one wheel or sdist, fetched one at a time where the format allows it."""

from __future__ import annotations

import io
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import IO

from cudaresolve.binaries import zips
from cudaresolve.errors import ArchiveError
from cudaresolve.index.files import File, Release
from cudaresolve.index.repository import Repository

MAX_WHOLE = 32_000_000
"""The largest archive that is ever fetched whole in order to read names."""
_MAX_MODULE = 4_000_000
_MAX_SOURCES = 200_000_000
_INSTALLED_FROM_DATA = re.compile(r"^[^/]+\.data/(?:pure|plat)lib/")
_MODULE = re.compile(r"(?:\w+/)*\w+(?:\.pyi?|\.pyc|(?:\.[\w-]+)?\.(?:so|pyd))")
_NOT_INSTALLED = ("setup.py", "conftest.py", "versioneer.py")


def file_to_read(release: Release) -> File | None:
    """The file that stands for a release: its builds hold much the same Python code."""
    wheels = [file for file in release.files if file.is_wheel]
    if wheels:
        return max(wheels, key=_suitability)
    archives = (file for file in release.files if file.filename.endswith((".tar.gz", ".zip")))
    return next(archives, None)


def _suitability(wheel: File) -> tuple[bool, ...]:
    tag = wheel.tag
    return "py2-" not in tag and "cp2" not in tag, "linux" in tag, "x86_64" in tag, wheel.is_pure


class Modules:
    """The modules of one file, by the paths at which they would be installed."""

    def __init__(self, file: File, repository: Repository):
        self.file = file
        self._repository = repository
        self._archive = repository.archive(file)
        self._whole: bytes | None = None

    @cached_property
    def stamps(self) -> dict[str, str]:
        """Each module's path, with its checksum and size. Releases share most of their modules."""
        return dict(self._repository.remembered("modules", self.file, self._list))

    @cached_property
    def folders(self) -> set[str]:
        """Every folder that holds a module, at any depth."""
        found: set[str] = set()
        for path in self.stamps:
            folder = path.rpartition("/")[0]
            while folder and folder not in found:
                found.add(folder)
                folder = folder.rpartition("/")[0]
        return found

    @cached_property
    def compiled(self) -> set[str]:
        """The paths, without their endings, of the modules that have no source."""
        others = (path for path in self.stamps if not path.endswith((".py", ".pyi")))
        return {path.partition(".")[0] for path in others}

    def _list(self) -> dict[str, str]:
        if self.file.is_wheel:
            members = self._members.items()
            return {path: f"{member.CRC:x}-{member.file_size}" for path, member in members}
        return {path: f"{zlib.crc32(text):x}-{len(text)}" for path, text in self._sources.items()}

    def read(self, path: str) -> bytes:
        """The source of one module. Raises `ArchiveError` for one that is too large."""
        if not self.file.is_wheel:
            return self._sources[path]
        member = self._members[path]
        if member.file_size > _MAX_MODULE:
            raise ArchiveError(f"{path} is too large to be parsed")
        with self._open() as view:
            return zips.read_member(view, member)

    def fetch_whole(self) -> bool:
        """Prepare for reading many modules. False where the archive is too large for that."""
        if self._whole is None and self._repository.size(self.file) <= MAX_WHOLE:
            self._whole = b"".join(self._archive.chunks())
        return self._whole is not None

    def _open(self) -> IO[bytes]:
        return io.BytesIO(self._whole) if self._whole else self._archive.open()

    @cached_property
    def _members(self) -> dict[str, zipfile.ZipInfo]:
        members = {}
        with self._open() as view:
            for member in zips.directory(view):
                path = _INSTALLED_FROM_DATA.sub("", member.filename)
                if _MODULE.fullmatch(path):
                    members[path] = member
        return members

    @cached_property
    def _sources(self) -> dict[str, bytes]:
        """An sdist has no directory to read by ranges, so it is read once, whole."""
        if not self.fetch_whole():
            return {}
        try:
            files = dict(_unpacked(self._open(), self.file.filename.endswith(".zip")))
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
            raise ArchiveError(f"it is damaged ({error})") from error
        root, tops = _layout(files)
        sources = {}
        for name, text in files.items():
            path = name.removeprefix(root)
            is_installed = not tops or re.split(r"[/.]", path)[0] in tops
            if is_installed and _MODULE.fullmatch(path) and path not in _NOT_INSTALLED:
                sources[path] = text
        return sources


def _unpacked(stream: IO[bytes], is_zip: bool) -> Iterator[tuple[str, bytes]]:
    """An sdist's Python files, and its list of what it installs."""
    total = 0

    def is_wanted(name: str, size: int) -> bool:
        nonlocal total
        total += size
        if total > _MAX_SOURCES:
            raise ArchiveError("it unpacks to too much")
        return name.endswith((".py", ".pyi", "/top_level.txt")) and size <= _MAX_MODULE

    if is_zip:
        for entry in zips.directory(stream):
            if is_wanted(entry.filename, entry.file_size):
                yield entry.filename, zips.read_member(stream, entry)
        return
    with tarfile.open(fileobj=stream, mode="r|gz") as archive:
        for member in archive:
            if is_wanted(member.name, member.size) and member.isfile():
                content = archive.extractfile(member)
                yield member.name, content.read() if content else b""


def _layout(files: dict[str, bytes]) -> tuple[str, set[str]]:
    """The folder of an sdist that holds its packages, and their names where it lists them."""
    lists = [name for name in files if name.endswith(".egg-info/top_level.txt")]
    if lists:
        nearest = min(lists, key=len)
        root = nearest.rsplit("/", 2)[0] + "/"
        return root, set(files[nearest].decode(errors="replace").split())
    root = next(iter(files), "").partition("/")[0] + "/"
    if any(name.startswith(f"{root}src/") for name in files):
        root += "src/"
    return root, set()


def top_modules(paths: Iterable[str]) -> list[str]:
    """The modules by which a project is imported, given the paths of all its modules.

    A folder with no module of its own is a namespace that projects share, such as ``google``.
    """
    code = [path for path in paths if not path.endswith(".pyi")]
    with_modules = {path.rpartition("/")[0] for path in code}
    found = set()
    for path in code:
        parts = path.partition(".")[0].split("/")
        depth = 1
        while depth < len(parts) and "/".join(parts[:depth]) not in with_modules:
            depth += 1
        found.add(".".join(parts[:depth]))
    return sorted(found)
