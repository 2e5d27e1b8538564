"""Simple indexes in JSON or HTML, and pip's --find-links pages and folders."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from urllib.parse import quote, urljoin

from packaging.version import InvalidVersion, Version

from cudaresolve.index.files import File, Release, Source, version_in
from cudaresolve.index.pages import ACCEPT, Page, Pages, Row, Run, upload_days
from cudaresolve.index.settings import Traits, is_public
from cudaresolve.net.http import Client, NetworkError

_SHA256 = re.compile(r"[0-9a-f]{64}")
_UNSAFE = re.compile(r"[^!-~]|[\\\"']|;$")


def group(project: str, source: Source, base: str, rows: Iterable[Row]) -> list[Release]:
    """Gather the rows of a project's page into releases, with links relative to `base`."""
    return _releases(project, source, rows, partial(_files, project, base))


def _listed(project: str, source: Source, page: Page) -> list[Release]:
    def load(runs: Sequence[Run]) -> list[File]:
        return _files(project, page.base, page.rows(runs))

    return _releases(project, source, page.runs, load, upload_days)


def _releases[Named: (Row, Run)](
    project: str,
    source: Source,
    items: Iterable[Named],
    load: Callable[[Sequence[Named]], list[File]],
    days: Callable[[Sequence[Named]], list[str]] | None = None,
) -> list[Release]:
    """Items start with a file's name. They become files only for releases that are looked at."""
    spelled: dict[str | None, list[Named]] = {}
    for item in items:
        spelled.setdefault(version_in(item[0], project), []).append(item)
    by_version: dict[Version, list[Named]] = {}
    for text, members in spelled.items():
        try:
            by_version.setdefault(Version(text or ""), []).extend(members)
        except InvalidVersion:
            continue
    return [
        Release(project, version, source, partial(load, members), days and partial(days, members))
        for version, members in by_version.items()
    ]


def _files(project: str, base: str, rows: Sequence[Row]) -> list[File]:
    files = []
    for filename, link, sha256, *rest in rows:
        if not version_in(filename, project):
            continue
        try:
            url = link if link.startswith("https://") else urljoin(base, link)
        except ValueError:
            continue
        # A server may not point at this machine's own files.
        if url.startswith(("https://", "http://")) or base.startswith("file:"):
            digest = sha256.lower() if isinstance(sha256, str) else ""
            url = _UNSAFE.sub(lambda found: quote(found[0], errors="replace"), url)
            checked = digest if _SHA256.fullmatch(digest) else None
            files.append(File(filename, url.partition("#")[0], checked, *rest))
    return files


class SimpleIndex:
    """An index with a page for each project, as PEP 503 and PEP 691 describe."""

    def __init__(self, url: str, pages: Pages, traits: Traits | None = None):
        self.url = pages.client.adopt(url).rstrip("/") + "/"
        self._pages = pages
        self._traits = traits or Traits(url)

    def releases(self, project: str) -> list[Release]:
        address, client = f"{self.url}{project}/", self._pages.client
        if self._traits.needs_login and not client.settings.offline:
            client.credentials.require_login(address)
        try:
            return _listed(project, self, self._pages.fetch(address, project))
        except NetworkError as error:
            is_ignored = error.status in self._traits.ignored_codes
            if not (is_ignored or (error.status == 403 and self._is_open)):
                raise _advised(error, self._traits, client) from None
        self._pages.note_missing(address)
        return []

    @cached_property
    def _is_open(self) -> bool:
        """An index in a storage bucket answers 403 for a project that it does not have.

        Its own front page tells that from a refusal. Only the status is read.
        """
        if is_public(self.url):
            return False
        try:
            self._pages.client.get(self.url, {"Accept": ACCEPT}, stream=True).close()
        except NetworkError:
            return False
        return True


class FindLinks:
    """One page or folder with the files of many projects."""

    def __init__(self, url: str, pages: Pages, traits: Traits | None = None):
        self.url = pages.client.adopt(url)
        self._pages = pages
        self._traits = traits or Traits(url)
        self._lock = threading.Lock()
        self._page: Page | None = None
        self._runs: dict[str, list[Run]] = {}
        """By the first word of their names, so that each project looks at few of them."""

    def releases(self, project: str) -> list[Release]:
        with self._lock:
            if not self._page:
                self._page = self._fetch()
                for run in self._page.runs:
                    self._runs.setdefault(_first_word(run[0]), []).append(run)
        runs = self._runs.get(_first_word(project), [])
        return _listed(project, self, self._page._replace(runs=runs))

    def _fetch(self) -> Page:
        try:
            return self._pages.links(self.url)
        except NetworkError as error:
            raise _advised(error, self._traits, self._pages.client) from None


def _advised(error: NetworkError, traits: Traits, client: Client) -> NetworkError:
    """A source that fails stops the run, so its error says where it is set and how to drop it."""
    if traits.origin == Traits.origin or client.settings.offline:
        return error
    advised = NetworkError(error.message, status=error.status)
    advised.details = (
        f"this source is set by {traits.origin}",
        "it is not skipped, since another may hold a stranger's project of the same name",
    )
    advised.hints = (*error.hints, f"if you no longer need it, take it out of {traits.origin}")
    return advised


def _first_word(name: str) -> str:
    return re.split(r"[-_.]", name, maxsplit=1)[0].lower()
