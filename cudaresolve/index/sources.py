"""Simple indexes in JSON or HTML, and pip's --find-links pages and folders."""

from __future__ import annotations

import json
import re
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urljoin

from packaging.version import InvalidVersion, Version

from cudaresolve.cache import Cache
from cudaresolve.index.files import File, Release, Source, version_in
from cudaresolve.index.http import Client, NetworkError, without_credentials
from cudaresolve.index.remote import local_path

_ACCEPT = (
    "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2,"
    " text/html;q=0.01"
)
_SHA256 = re.compile(r"[0-9a-f]{64}")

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
            return _read_local(url)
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
            kept = {"base": url, "rows": [], "etag": None, "fresh_until": 0}
        else:
            if response.status_code != 304:
                is_json = "json" in response.headers.get("Content-Type", "")
                kept = {
                    "base": without_credentials(response.url),
                    "rows": _parse(url, response.content, is_json),
                    "etag": response.headers.get("ETag"),
                }
            kept["fresh_until"] = time.time() + _lifetime(response.headers.get("Cache-Control", ""))
        self._cache.put("page", url, kept)
        return kept["base"], kept["rows"]


def _lifetime(cache_control: str) -> int:
    found = re.search(r"\bmax-age=(\d+)", cache_control)
    return min(int(found[1]), 600) if found and "no-" not in cache_control else 0


def _read_local(url: str) -> tuple[str, list[Row]]:
    path = local_path(url)
    page = path / "index.html" if path.is_dir() else path
    try:
        if page.is_file():
            return page.as_uri(), _parse(url, page.read_bytes(), is_json=False)
        names = sorted(path.iterdir()) if path.is_dir() else []
        return url, [list(File(p.name, p.as_uri(), size=p.stat().st_size)) for p in names]
    except OSError as error:
        raise NetworkError(f"cannot read {error.filename}: {error.strerror}") from error


def _parse(url: str, body: bytes, is_json: bool) -> list[Row]:
    try:
        if is_json:
            return [_row(entry) for entry in json.loads(body)["files"]]
        from mousebender.simple import from_project_details_html

        page = from_project_details_html(body.decode(errors="replace"), "")
        return [_row(entry) for entry in page["files"]]
    except Exception as error:  # mousebender's errors share no base class.
        raise NetworkError(f"{url} is not a valid index page ({error!r})") from error


def _row(entry: Mapping[str, Any]) -> Row:
    get = entry.get
    return [
        entry["filename"],
        entry["url"],
        entry["hashes"].get("sha256"),
        get("requires-python"),
        get("yanked", False) not in (False, None),
        get("upload-time"),
        get("size"),
        bool(get("core-metadata") or get("dist-info-metadata")),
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
        url = link if link.startswith("https://") else urljoin(base, link)
        # A server may not point at this machine's own files.
        if url.startswith(("https://", "http://")) or base.startswith("file:"):
            digest = sha256.lower() if isinstance(sha256, str) else ""
            url = without_credentials(url) if "@" in url else url
            checked = digest if _SHA256.fullmatch(digest) else None
            files.append(File(filename, url.partition("#")[0], checked, *rest))
    return files


class SimpleIndex:
    def __init__(self, url: str, pages: Pages):
        self.url = pages.client.adopt(url).rstrip("/") + "/"
        self._pages = pages

    def releases(self, project: str) -> list[Release]:
        return group(project, self, *self._pages.read(f"{self.url}{project}/"))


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
