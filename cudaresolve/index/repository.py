"""All of a run's sources behind one door, fetched ahead of the search on a pool of threads."""

from __future__ import annotations

import hashlib
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from cudaresolve.binaries.archive import Archive
from cudaresolve.cache import Cache
from cudaresolve.errors import ArchiveError
from cudaresolve.index.files import File, Release, Source
from cudaresolve.index.lineup import Lineup
from cudaresolve.metadata import Metadata
from cudaresolve.net.http import CONNECTIONS, Client, NetworkError
from cudaresolve.net.remote import archive_at
from cudaresolve.net.workers import Once, Workers

_SMALL_WHEEL = 1_000_000
_SMALLEST_BINARY = 256
_SUSPECT = re.compile(
    r"\.(so(\.[\d.]+)?|dll|pyd|exe|bin|out|cubin|fatbin|ptx|ltoir|cu|a|o|lib|obj"
    r"|zip|whl|tar|tgz|gz|xz|bz2|zst|lz4)$"
)
_INERT_ENDING = re.compile(r"\.(?!x86|aarch|linux|elf|run)[A-Za-z][\w~-]{0,15}$")
_INERT_NAME = re.compile(r"\.dist-info/|(^|/)([A-Z][A-Z_-]+|Makefile|Dockerfile)$")


@contextmanager
def naming(file: File) -> Iterator[None]:
    """Put a file's name on the complaints about its bytes."""
    try:
        yield
    except ArchiveError as error:
        raise ArchiveError(f"cannot read {file.filename}: {error.message}") from error


def _is_suspect(member: zipfile.ZipInfo) -> bool:
    """Whether a member may hold GPU code. A program often has no ending at all."""
    name = member.filename
    if _SUSPECT.search(name):
        return True
    is_inert = _INERT_ENDING.search(name) or _INERT_NAME.search(name)
    return not is_inert and member.file_size >= _SMALLEST_BINARY


class Repository:
    """The releases that the sources list, and what wheels say of themselves."""

    def __init__(self, lineup: Lineup, client: Client, cache: Cache):
        self.sources = [*lineup.indexes, *lineup.links]
        self.homes = lineup.homes
        self.corrections = lineup.corrections
        self.ranks_sources = lineup.in_order
        """Whether `precedence` tells any releases apart."""
        self.client = client
        self._lineup = lineup
        self._cache = cache
        self._once = Once()
        self._pool = Workers(CONNECTIONS)

    def in_background(self, work: Callable[[], object]) -> None:
        """Warm up an answer. Its failure is raised only to a caller that really needs it."""
        if not self.client.settings.offline:
            self._pool.submit(work)

    def releases(self, project: str) -> list[Release]:
        """A project's releases, newest first; for one version, in the order of the sources."""

        def newest_first() -> list[Release]:
            return sorted(self._listed(project), key=lambda r: r.version, reverse=True)

        return self._once(project, newest_first)

    def _listed(self, project: str) -> list[Release]:
        return self._lineup.releases(project)

    def searched_for(self, project: str) -> list[str]:
        """The addresses at which a project is looked for."""
        sources = [self.homes[project]] if project in self.homes else self.sources
        return [source.url for source in sources]

    def precedence(self, release: Release) -> int:
        """A release with a lower number is tried first, whatever its version."""
        indexes = self._lineup.indexes
        if not self.ranks_sources or release.source in self._lineup.links:
            return 0
        places = (n for n, index in enumerate(indexes) if self._is_from(release, index))
        return next(places, len(indexes))

    def _is_from(self, release: Release, source: Source) -> bool:
        return release.source is source

    def is_vendor(self, source: Source) -> bool:
        """Whether a source is one that the user's pip does not know."""
        return source not in self.sources

    def archive(self, file: File) -> Archive:
        """The bytes of a file, wherever it is."""
        return archive_at(self.client, file.url)

    def size(self, file: File) -> int:
        """A file's size, which costs a request where its source does not list it."""
        return file.size or int(self.remembered("size", file, self.archive(file).size))

    def recalled(self, kind: str, file: File) -> Any:
        """What the cache holds of a file. Without a hash or a commit, it serves only offline."""
        fixed = file.sha256 or file.url.startswith("git+")
        trusted = fixed or (self.client.settings.offline and not file.url.startswith("file:"))
        return self._cache.get(kind, _key(file)) if trusted else None

    def remembered(self, kind: str, file: File, work: Callable[[], object]) -> Any:
        """The result of `work` on a file, done once and kept in the cache."""

        def look_up() -> Any:
            value = self.recalled(kind, file)
            if value is None:
                with naming(file):
                    value = work()
                self._cache.put(kind, _key(file), value)
            return value

        return self._once((kind, file.url), look_up)

    def metadata(self, wheel: File, is_plain: bool = False) -> Metadata:
        """What a wheel says of itself. `is_plain` is whether it is known to hold no GPU code."""
        row = self.remembered("metadata", wheel, lambda: self._fetch(wheel, is_plain))
        return Metadata.from_json(row)

    def _published(self, file: File) -> Metadata | None:
        """The PEP 658 file, where there is one and it is known to have come whole."""
        address, mark, query = file.url.partition("?")
        try:
            response = self.client.get(f"{address}.metadata{mark}{query}", {})
        except NetworkError as error:
            if error.status not in (403, 404):
                raise
            return None
        digest = hashlib.sha256(response.content).hexdigest()
        whole = digest == file.metadata_sha256 if file.metadata_sha256 else response.is_framed
        metadata = Metadata.parse(response.content)
        return metadata if whole and metadata.name else None

    def _fetch(self, file: File, is_plain: bool) -> Metadata:
        remote = not file.url.startswith("file:")
        if file.has_metadata and remote and (metadata := self._published(file)):
            return metadata
        from cudaresolve.binaries import zips

        archive = self.archive(file)
        with archive.open() as view:
            metadata = Metadata.parse(zips.read_metadata(view))
        if file.is_pure and not is_plain and archive.size() < _SMALL_WHEEL:
            self.may_hold_code(file, archive)  # Its directory has just been fetched.
        return metadata

    def may_hold_code(self, wheel: File, archive: Archive | None = None) -> bool:
        """Whether a wheel's directory names anything that could be GPU code, whatever its tags."""
        return bool(self.suspects(wheel, archive))

    def suspects(self, wheel: File, archive: Archive | None = None) -> list[str]:
        """The paths of a wheel's members that may be native code, by its directory alone."""

        def look() -> list[str]:
            from cudaresolve.binaries import zips

            with (archive or self.archive(wheel)).open() as view:
                return [member.filename for member in zips.directory(view) if _is_suspect(member)]

        return list(self.remembered("suspect paths", wheel, look))

    def close(self) -> None:
        """Drop the work that was only a guess."""
        self._pool.close()


def _key(file: File) -> str:
    return file.sha256 + file.url.partition("#")[2] if file.sha256 else file.url
