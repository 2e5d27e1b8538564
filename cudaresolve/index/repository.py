"""All of a run's sources behind one door, fetched ahead of the search on a pool of threads."""

from __future__ import annotations

import hashlib
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from cudaresolve.binaries.archive import Archive
from cudaresolve.cache import Cache
from cudaresolve.errors import ArchiveError
from cudaresolve.index.files import File, Release, Source, version_in
from cudaresolve.index.http import CONNECTIONS, Client, NetworkError, is_framed
from cudaresolve.index.metadata import Metadata
from cudaresolve.index.remote import archive_at
from cudaresolve.index.sdists import SourceInfo, survey
from cudaresolve.index.workers import Workers

if TYPE_CHECKING:
    from cudaresolve.index.trees import Tree

_T = TypeVar("_T")
_SMALL_WHEEL = 1_000_000
_LIBRARY = re.compile(r"\.(so(\.[\d.]+)?|dll|pyd|cubin|fatbin)$")


@contextmanager
def naming(file: File) -> Iterator[None]:
    """Put a file's name on the complaints about its bytes."""
    try:
        yield
    except ArchiveError as error:
        raise ArchiveError(f"cannot read {file.filename}: {error.message}") from error


class Repository:
    """Each question is asked once, whichever thread asks first."""

    def __init__(self, sources: Sequence[Source], client: Client, cache: Cache):
        self.sources = list(sources)
        self.client = client
        self._cache = cache
        self._lock = threading.Lock()
        self._answers: dict[object, Future[Any]] = {}
        self._pool = Workers(CONNECTIONS)
        self._scratch = ExitStack()
        self.may_leave_isolation: set[str] = set()
        """Projects and URLs whose source may be built with the packages that the user has."""

    def _once(self, key: object, work: Callable[[], _T]) -> _T:
        mine: Future[_T] | None = None
        with self._lock:
            if key not in self._answers:
                mine = self._answers[key] = Future()
            answer: Future[_T] = self._answers[key]
        if mine:
            try:
                mine.set_result(work())
            except BaseException as error:
                mine.set_exception(error)
        return answer.result()

    def in_background(self, work: Callable[[], object]) -> None:
        """Warm up an answer. Its failure is raised only to a caller that really needs it."""
        if not self.client.settings.offline:
            self._pool.submit(work)

    def releases(self, project: str) -> list[Release]:
        """Newest first; for one version, in the order of the sources."""

        def merge() -> list[Release]:
            found = [release for source in self.sources for release in source.releases(project)]
            return sorted(found, key=lambda release: release.version, reverse=True)

        return self._once(project, merge)

    def is_vendor(self, source: Source) -> bool:
        """Whether a source is one that the user's pip does not know."""
        return source not in self.sources

    def archive(self, file: File) -> Archive:
        return archive_at(self.client, file.url)

    def _remembered(self, kind: str, file: File, work: Callable[[], _T]) -> Any:
        """Cache by hash or commit. Anything else may change, and is kept for offline runs alone."""

        def look_up() -> Any:
            key = file.sha256 + file.url.partition("#")[2] if file.sha256 else file.url
            fixed = file.sha256 or file.url.startswith("git+")
            trusted = fixed or (self.client.settings.offline and file.url[:5] != "file:")
            value = self._cache.get(kind, key) if trusted else None
            if value is None:
                with naming(file):
                    value = work()
                self._cache.put(kind, key, value)
            return value

        return self._once((kind, file.url), look_up)

    def _tree(self, file: File) -> Tree:
        from cudaresolve.index import trees

        return self._once(("tree", file.url), lambda: trees.fetch(file, self.client, self._scratch))

    def source_info(self, file: File) -> SourceInfo:
        """For a file that is not a wheel. Nothing is built."""
        row = self._remembered("source", file, lambda: survey(*self._tree(file)[:2]))
        return SourceInfo(row[0] and Metadata.from_json(row[0]), *row[1:])

    def metadata(self, file: File, python: Sequence[int] = ()) -> Metadata:
        """Source is built where it must be: by the target's `python`, if this machine has it."""
        if file.is_wheel:
            return Metadata.from_json(self._remembered("metadata", file, lambda: self._fetch(file)))
        return self.source_info(file).metadata or self._built(file, python)

    def _built(self, file: File, python: Sequence[int]) -> Metadata:
        from cudaresolve.index import building, trees

        series = ".".join(map(str, python[:2])) or None
        allowed = any(
            name == file.url or version_in(file.filename, name) for name in self.may_leave_isolation
        )

        def work() -> Metadata:
            return trees.build(file, self._tree(file), series, self.sources, self.client, allowed)

        kind = f"built by {building.interpreter(series)[1]}"
        return Metadata.from_json(self._remembered(kind, file, work))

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
        whole = digest == file.metadata_sha256 if file.metadata_sha256 else is_framed(response)
        metadata = Metadata.parse(response.content)
        return metadata if whole and metadata.name else None

    def _fetch(self, file: File) -> Metadata:
        remote = not file.url.startswith("file:")
        if file.has_metadata and remote and (metadata := self._published(file)):
            return metadata
        from cudaresolve.binaries import wheel

        archive = self.archive(file)
        with archive.open() as view:
            metadata = Metadata.parse(wheel.read_metadata(view))
        if file.is_pure and archive.size() < _SMALL_WHEEL:
            self.holds_libraries(file, archive)  # Its directory has just been fetched.
        return metadata

    def holds_libraries(self, file: File, archive: Archive | None = None) -> bool:
        """Whether a wheel's directory names any native library, whatever its tags claim."""

        def look() -> bool:
            from cudaresolve.binaries import wheel

            with (archive or self.archive(file)).open() as view:
                return any(_LIBRARY.search(member.filename) for member in wheel.directory(view))

        return bool(self._remembered("libraries", file, look))

    def close(self) -> None:
        self._pool.close()
        self._scratch.close()
