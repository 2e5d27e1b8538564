"""Fetching, caching and parsing lists of files.

A popular project's page has tens of thousands of entries, and a search looks at a few dozen. So a
page is cut into runs of entries that share a name and version, and a run stays JSON text until
its release is looked at.
"""

from __future__ import annotations

import json
import marshal
import re
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from types import GenericAlias
from typing import TYPE_CHECKING, Any, NamedTuple

import lz4.block

from cudaresolve.cache import Cache
from cudaresolve.index.credentials import Credentials
from cudaresolve.index.http import Client, NetworkError, is_framed
from cudaresolve.index.remote import local_path

if TYPE_CHECKING:
    import requests

ACCEPT = (
    "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2,"
    " text/html;q=0.01"
)
_BEGUN = re.compile(rb"<html", re.IGNORECASE)
_ENDED = re.compile(rb"</html>|\}\s*$", re.IGNORECASE)
# A wheel, and the files after it that are alike up to the second hyphen; or else any one line.
_RUN = re.compile(r"([^-\n]+-[^-\n]+-)(?:[^-\n]+-){2,3}[^-\n]+\.whl\n(?:\1.*\n)*|.*\n")

Row = list[Any]
"""The fields of a `File`, with its URL as the page spelled it."""
Run = tuple[str, bytes]
"""The name of a run's first file, and its PEP 691 entries joined by commas and packed with LZ4."""


class Page(NamedTuple):
    base: str
    """The URL that its links are relative to."""
    runs: list[Run]
    etag: str | None = None
    fresh_until: float = 0

    def rows(self, runs: Sequence[Run]) -> list[Row]:
        try:
            texts = b",".join(lz4.block.decompress(packed) for _, packed in runs)
            return [_row(entry) for entry in json.loads(b"[%b]" % texts)]
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise _invalid(self.base, error) from error


class Pages:
    """Keeps each page for as long as its server allows."""

    def __init__(self, client: Client, cache: Cache):
        self.client = client
        self._cache = cache

    def read(self, url: str) -> tuple[str, list[Row]]:
        """The URL that the page's links are relative to, and all its rows."""
        page = self.fetch(url)
        return page.base, page.rows(page.runs)

    def fetch(self, url: str) -> Page:
        """An empty page for a 404."""
        if url.startswith("file:"):
            return self._read_local(url)
        stored = self._cache.get_bytes("page", url)
        page = Page(*marshal.loads(stored)) if stored else None
        if page and (self.client.settings.offline or time.time() < page.fresh_until):
            return page
        headers = {"Accept": ACCEPT} | ({"If-None-Match": page.etag} if page and page.etag else {})
        try:
            response = self.client.get(url, headers)
        except NetworkError as error:
            if error.status not in (404, 410):
                raise
            return self.note_missing(url)
        if not page or response.status_code != 304:
            page = Page(response.url, self._runs(url, response), response.headers.get("ETag"))
            if not is_framed(response) and not _ENDED.search(response.content[-200:]):
                return page  # It may have been cut short, so it is not kept.
        lifetime = _lifetime(response.headers.get("Cache-Control", ""))
        return self._keep(url, page._replace(fresh_until=time.time() + lifetime))

    def note_missing(self, url: str) -> Page:
        """So that an offline run knows that there is no such page."""
        return self._keep(url, Page(url, []))

    def _keep(self, url: str, page: Page) -> Page:
        self._cache.put_bytes("page", url, marshal.dumps(tuple(page), 4))
        return page

    def _runs(self, url: str, response: requests.Response) -> list[Run]:
        body = response.content
        is_json = "json" in response.headers.get("Content-Type", "")
        if not (is_json or is_framed(response) or _ENDED.search(body)) and _BEGUN.search(body):
            raise NetworkError(f"cannot fetch {url}: the answer ended early")
        return self._parse(url, body, is_json)

    def _parse(self, url: str, body: bytes, is_json: bool) -> list[Run]:
        credentials = self.client.credentials
        try:
            if is_json and (runs := _cut(body, credentials)) is not None:
                return runs
            if is_json:
                entries = json.loads(body)["files"]
            else:
                from mousebender.simple import from_project_details_html

                entries = from_project_details_html(body.decode(errors="replace"), "")["files"]
            return _runs_of([{**e, "url": credentials.conceal(e["url"])} for e in entries])
        except Exception as error:  # mousebender's errors share no base class.
            raise _invalid(url, error) from error

    def _read_local(self, url: str) -> Page:
        path = local_path(url)
        page = path / "index.html" if path.is_dir() else path
        try:
            if page.is_file():
                return Page(page.as_uri(), self._parse(url, page.read_bytes(), False))
            entries = [
                {"filename": p.name, "url": p.as_uri(), "hashes": {}, "size": p.stat().st_size}
                for p in (sorted(path.iterdir()) if path.is_dir() else [])
            ]
        except OSError as error:
            raise NetworkError(f"cannot read {error.filename}: {error.strerror}") from error
        return Page(url, _runs_of(entries))


def _invalid(url: str, error: Exception) -> NetworkError:
    return NetworkError(f"{url} is not a valid index page ({error!r})")


def _lifetime(cache_control: str) -> int:
    found = re.search(r"\bmax-age=(\d+)", cache_control)
    return min(int(found[1]), 600) if found and "no-" not in cache_control else 0


@cache
def _decoder(field: str | None) -> Callable[[bytes], Any]:
    """Reads one field of a page's entries or, for None, just where each starts and ends."""
    import msgspec

    entry = msgspec.defstruct("Entry", [(field, str)], gc=False) if field else msgspec.Raw
    page = msgspec.defstruct("Page", [("files", GenericAlias(list, entry))])
    return msgspec.json.Decoder(page).decode


def _cut(body: bytes, credentials: Credentials) -> list[Run] | None:
    """The runs as the server wrote them. None where a link may have to be changed first."""
    suspect = b"@" in body or b"$" in body or b"\\" in body
    links = "".join([entry.url for entry in _decoder("url")(body).files]) if suspect else ""
    if credentials.may_conceal(links):
        return None
    names = [entry.filename for entry in _decoder("filename")(body).files]
    return _join(names, _decoder(None)(body).files)


def _runs_of(entries: Sequence[Mapping[str, Any]]) -> list[Run]:
    texts = [json.dumps(entry).encode() for entry in entries]
    return _join([str(entry["filename"]) for entry in entries], texts)


def _join(names: list[str], texts: list[bytes]) -> list[Run]:
    listing = "\n".join([*names, ""])
    if listing.count("\n") != len(names):
        listing = "".join(name.replace("\n", " ") + "\n" for name in names)
    runs, start = [], 0
    for run in _RUN.finditer(listing):
        stop = start + listing.count("\n", *run.span())
        runs.append((names[start], lz4.block.compress(b",".join(texts[start:stop]))))
        start = stop
    return runs


def _row(entry: Mapping[str, Any]) -> Row:
    get = entry.get
    metadata = get("core-metadata") or get("dist-info-metadata")
    python, uploaded, size = get("requires-python"), get("upload-time"), get("size")
    return [
        entry["filename"],
        str(entry["url"]),
        entry["hashes"].get("sha256"),
        python if isinstance(python, str) else None,
        get("yanked", False) not in (False, None),
        uploaded if isinstance(uploaded, str) else None,
        size if isinstance(size, int) else None,
        bool(metadata),
        metadata.get("sha256") if isinstance(metadata, dict) else None,
    ]
