"""All of a run's sources behind one door, fetched ahead of the search on a pool of threads."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from cudaresolve.binaries.archive import Archive
from cudaresolve.cache import Cache
from cudaresolve.errors import ArchiveError, CudaResolveError
from cudaresolve.index.files import File, Release, Source
from cudaresolve.index.http import CONNECTIONS, Client, NetworkError
from cudaresolve.index.metadata import Metadata
from cudaresolve.index.remote import archive_at
from cudaresolve.index.sdists import SourceInfo, read_sdist

_T = TypeVar("_T")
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
        self._pool = ThreadPoolExecutor(CONNECTIONS)

    def _once(self, key: object, work: Callable[[], _T]) -> _T:
        mine: Future[_T] = Future()
        with self._lock:
            answer: Future[_T] = self._answers.setdefault(key, mine)
        if answer is mine:
            try:
                mine.set_result(work())
            except BaseException as error:
                mine.set_exception(error)
        return answer.result()

    def in_background(self, work: Callable[[], object]) -> None:
        """Warm up an answer. Its failure is raised only to a caller that really needs it."""

        def quietly() -> None:
            with suppress(CudaResolveError):
                work()

        if not self.client.settings.offline:
            with suppress(RuntimeError):  # The pool has been shut down.
                self._pool.submit(quietly)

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
        """Cache by hash. A file with none is cached for offline runs alone: it may change."""

        def look_up() -> Any:
            key = file.sha256 or file.url
            trusted = file.sha256 or (self.client.settings.offline and file.url[:5] != "file:")
            value = self._cache.get(kind, key) if trusted else None
            if value is None:
                with naming(file):
                    value = work()
                self._cache.put(kind, key, value)
            return value

        return self._once((kind, file.url), look_up)

    def source_info(self, file: File) -> SourceInfo:
        """For a file that is not a wheel."""
        row = self._remembered("sdist", file, lambda: read_sdist(file, self.archive(file)))
        return SourceInfo(Metadata.from_json(row[0]), *row[1:])

    def metadata(self, file: File) -> Metadata:
        if not file.is_wheel:
            return self.source_info(file).metadata
        return Metadata.from_json(self._remembered("metadata", file, lambda: self._fetch(file)))

    def _fetch(self, file: File) -> Metadata:
        if file.has_metadata and not file.url.startswith("file:"):
            try:
                return Metadata.parse(self.client.get(f"{file.url}.metadata", {}).content)
            except NetworkError as error:
                if error.status not in (403, 404):
                    raise
        from cudaresolve.binaries import wheel

        with self.archive(file).open() as view:
            members = wheel.directory(view)
            holds = any(_LIBRARY.search(member.filename) for member in members)
            self._remembered("libraries", file, lambda: holds)
            return Metadata.parse(wheel.read_metadata(view, members))

    def holds_libraries(self, file: File) -> bool:
        """Whether a wheel's directory names any native library, whatever its tags claim."""

        def look() -> bool:
            from cudaresolve.binaries import wheel

            with self.archive(file).open() as view:
                return any(_LIBRARY.search(member.filename) for member in wheel.directory(view))

        return bool(self._remembered("libraries", file, look))

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
