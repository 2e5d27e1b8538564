"""Simple indexes in JSON or HTML, and pip's --find-links pages and folders."""

from __future__ import annotations

import json
import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urljoin

from packaging.version import InvalidVersion, Version

from cudaresolve.cache import Cache
from cudaresolve.index.files import File, Release, Source, version_in
from cudaresolve.index.http import Client, NetworkError, is_framed
from cudaresolve.index.remote import local_path
from cudaresolve.index.settings import default_index

if TYPE_CHECKING:
    import requests

_ACCEPT = (
    "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2,"
    " text/html;q=0.01"
)
_SHA256 = re.compile(r"[0-9a-f]{64}")
_UNSAFE = re.compile(r"[^!-~]|[\\\"']|;$")
_BEGUN = re.compile(rb"<html", re.IGNORECASE)
_ENDED = re.compile(rb"</html>|\}\s*$", re.IGNORECASE)

Row = list[Any]
"""The fields of a `File`, with its URL as the page spelled it."""


class Pages:
    """Fetches lists of files, and keeps them for as long as their server allows."""

    def __init__(self, client: Client, cache: Cache):
        self.client = client
        self._cache = cache

    def read(self, url: str) -> tuple[str, list[Row]]:
        """The URL that the page's links are relative to, and its rows. No rows for a 404."""
        if url.startswith("file:"):
            return _read_local(url, self.client.credentials.conceal)
        kept = self._cache.get("page", url)
        if kept and (self.client.settings.offline or time.time() < kept["fresh_until"]):
            return kept["base"], kept["rows"]
        headers = {"Accept": _ACCEPT}
        if kept and kept["etag"]:
            headers["If-None-Match"] = kept["etag"]
        try:
            response = self.client.get(url, headers)
        except NetworkError as error:
            if error.status not in (404, 410):
                raise
            self.note_missing(url)
            return url, []
        if not kept or response.status_code != 304:
            rows = self._rows(url, response)
            kept = {"base": response.url, "rows": rows, "etag": response.headers.get("ETag")}
            if not is_framed(response) and not _ENDED.search(response.content[-200:]):
                return response.url, rows  # It may have been cut short, so it is not kept.
        kept["fresh_until"] = time.time() + _lifetime(response.headers.get("Cache-Control", ""))
        self._cache.put("page", url, kept)
        return kept["base"], kept["rows"]

    def _rows(self, url: str, response: requests.Response) -> list[Row]:
        body = response.content
        is_json = "json" in response.headers.get("Content-Type", "")
        if not (is_json or is_framed(response) or _ENDED.search(body)) and _BEGUN.search(body):
            raise NetworkError(f"cannot fetch {url}: the answer ended early")
        return _parse(url, body, is_json, self.client.credentials.conceal)

    def note_missing(self, url: str) -> None:
        """So that an offline run knows that there is no such page."""
        self._cache.put("page", url, {"base": url, "rows": [], "etag": None, "fresh_until": 0})


def _lifetime(cache_control: str) -> int:
    found = re.search(r"\bmax-age=(\d+)", cache_control)
    return min(int(found[1]), 600) if found and "no-" not in cache_control else 0


def _read_local(url: str, conceal: Callable[[str], str]) -> tuple[str, list[Row]]:
    path = local_path(url)
    page = path / "index.html" if path.is_dir() else path
    try:
        if page.is_file():
            return page.as_uri(), _parse(url, page.read_bytes(), False, conceal)
        names = sorted(path.iterdir()) if path.is_dir() else []
        return url, [list(File(p.name, p.as_uri(), size=p.stat().st_size)) for p in names]
    except OSError as error:
        raise NetworkError(f"cannot read {error.filename}: {error.strerror}") from error


def _parse(url: str, body: bytes, is_json: bool, conceal: Callable[[str], str]) -> list[Row]:
    try:
        if is_json:
            return [_row(entry, conceal) for entry in json.loads(body)["files"]]
        from mousebender.simple import from_project_details_html

        page = from_project_details_html(body.decode(errors="replace"), "")
        return [_row(entry, conceal) for entry in page["files"]]
    except Exception as error:  # mousebender's errors share no base class.
        raise NetworkError(f"{url} is not a valid index page ({error!r})") from error


def _row(entry: Mapping[str, Any], conceal: Callable[[str], str]) -> Row:
    get = entry.get
    metadata = get("core-metadata") or get("dist-info-metadata")
    python, uploaded, size = get("requires-python"), get("upload-time"), get("size")
    return [
        str(entry["filename"]),
        conceal(entry["url"]),
        entry["hashes"].get("sha256"),
        python if isinstance(python, str) else None,
        get("yanked", False) not in (False, None),
        uploaded if isinstance(uploaded, str) else None,
        size if isinstance(size, int) else None,
        bool(metadata),
        metadata.get("sha256") if isinstance(metadata, dict) else None,
    ]


def group(project: str, source: Source, base: str, rows: Iterable[Row]) -> list[Release]:
    """A page's rows as releases. Rows become files only for the releases that are looked at."""
    spelled: dict[str | None, list[Row]] = {}
    for row in rows:
        spelled.setdefault(version_in(row[0], project), []).append(row)
    by_version: dict[Version, list[Row]] = {}
    for text, members in spelled.items():
        with suppress(InvalidVersion):
            by_version.setdefault(Version(text or ""), []).extend(members)
    return [
        Release(project, version, source, partial(_files, base, members))
        for version, members in by_version.items()
    ]


def _files(base: str, rows: list[Row]) -> list[File]:
    files = []
    for filename, link, sha256, *rest in rows:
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
    def __init__(self, url: str, pages: Pages):
        self.url = pages.client.adopt(url).rstrip("/") + "/"
        self._pages = pages

    def releases(self, project: str) -> list[Release]:
        page = f"{self.url}{project}/"
        try:
            return group(project, self, *self._pages.read(page))
        except NetworkError as error:
            if error.status != 403 or not self._is_open:
                raise
        self._pages.note_missing(page)
        return []

    @cached_property
    def _is_open(self) -> bool:
        """An index in a storage bucket answers 403 for a project that it does not have.

        Its own front page tells that from a refusal. Only the status is read.
        """
        if self.url.rstrip("/") == default_index().rstrip("/"):
            return False
        try:
            self._pages.client.get(self.url, {"Accept": _ACCEPT}, stream=True).close()
        except NetworkError:
            return False
        return True


class FindLinks:
    """One page or folder with the files of many projects."""

    def __init__(self, url: str, pages: Pages):
        self.url = pages.client.adopt(url)
        self._pages = pages
        self._lock = threading.Lock()
        self._page: tuple[str, list[Row]] | None = None

    def releases(self, project: str) -> list[Release]:
        with self._lock:
            self._page = self._page or self._pages.read(self.url)
        return group(project, self, *self._page)
