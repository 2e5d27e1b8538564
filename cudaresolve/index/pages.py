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
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from pathlib import Path
from types import GenericAlias
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urljoin, urlsplit

import lz4.block

from cudaresolve.cache import Cache
from cudaresolve.index.files import ARCHIVES, filename_of
from cudaresolve.names import normalize
from cudaresolve.net.credentials import origin
from cudaresolve.net.http import Client, NetworkError, Response
from cudaresolve.net.remote import local_path

if TYPE_CHECKING:
    from cudaresolve.index.links import LinksPage

ACCEPT = (
    "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2,"
    " text/html;q=0.01"
)
_UPLOAD_DAY = re.compile(rb'"upload-time":\s*"(\d{4}-\d\d-\d\d)')
_BEGUN = re.compile(rb"<html", re.IGNORECASE)
_ENDED = re.compile(rb"</html>|\}\s*$", re.IGNORECASE)
# A wheel, and the files after it that are alike up to the second hyphen; or else any one line.
_RUN = re.compile(r"([^-\n]+-[^-\n]+-)(?:[^-\n]+-){2,4}[^-\n]+\.whl\n(?:\1.*\n)*|.*\n")
_BLOCK = 1 << 17
_unpacked = lru_cache(maxsize=64)(lz4.block.decompress)

Conceal = Callable[[str], str]
Row = list[Any]
"""The fields of a `File`, with its URL as the page spelled it."""
Run = tuple[str, bytes, int, int]
"""The name of a run's first file, and where its PEP 691 entries lie in a block of LZ4.

Runs share blocks, as each call to the compressor hands the interpreter to another thread.
"""


class Page(NamedTuple):
    """One list of files, with what it takes to tell whether the list is still current."""

    base: str
    """The URL that its links are relative to."""
    runs: list[Run]
    etag: str | None = None
    fresh_until: float = 0

    def rows(self, runs: Sequence[Run]) -> list[Row]:
        """Parse some of its runs."""
        try:
            texts = b",".join(map(_text, runs))
            return [_row(entry) for entry in json.loads(b"[%b]" % texts)]
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise _invalid(self.base, error) from error


def _text(run: Run) -> bytes:
    _, block, start, stop = run
    return bytes(_unpacked(block)[start:stop])


def upload_days(runs: Sequence[Run]) -> list[str]:
    """The days on which the files of some runs were uploaded."""
    texts = b"".join(map(_text, runs))
    return [day.decode() for day in set(_UPLOAD_DAY.findall(texts))]


class Pages:
    """Keeps each page for as long as its server allows."""

    def __init__(self, client: Client, cache: Cache):
        self.client = client
        self._cache = cache

    def read(self, url: str) -> tuple[str, list[Row]]:
        """The URL that the page's links are relative to, and all its rows."""
        page = self.fetch(url)
        return page.base, page.rows(page.runs)

    def fetch(self, url: str, project: str | None = None) -> Page:
        """Fetch a list of files, which is empty for a 404. `project` is whose it should be."""
        if url.startswith("file:"):
            return _read_local(url)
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
        if not page or response.status != 304:
            page = self._answered(url, response, project)
            if not response.is_framed and not _ENDED.search(response.content[-200:]):
                return page  # It may have been cut short, so it is not kept.
        lifetime = _lifetime(response.headers.get("Cache-Control", ""))
        return self._keep(url, page._replace(fresh_until=time.time() + lifetime))

    def links(self, url: str) -> Page:
        """What pip finds at a --find-links address: a page's links, a folder's files, or a file."""
        address, _, fragment = url.partition("#")
        if filename_of(self.client.credentials.expand(address)).endswith(ARCHIVES):
            return _one_file(address, fragment)
        if not url.startswith("file:") or not local_path(url).is_dir():
            return self.fetch(url)
        folder = local_path(url)
        with _reading():
            entries = _files_in(folder)
            for page in sorted(folder.glob("*.htm*")):
                links = _links(page.read_bytes())
                base = urljoin(page.as_uri(), links.base)
                entries += [{**one, "url": urljoin(base, one["url"])} for one in links.entries]
        # A page in a folder often lists that folder's files, and adds their hashes.
        return Page(url, _runs_of(list({entry["url"]: entry for entry in entries}.values())))

    def note_missing(self, url: str) -> Page:
        """So that an offline run knows that there is no such page."""
        return self._keep(url, Page(url, []))

    def _keep(self, url: str, page: Page) -> Page:
        self._cache.put_bytes("page", url, marshal.dumps(tuple(page), 4))
        return page

    def _answered(self, url: str, response: Response, project: str | None) -> Page:
        conceal = partial(self.client.credentials.conceal, reached_by=url)
        read = _json_page if "json" in response.headers.get("Content-Type", "") else _html_page
        return read(url, response, project, conceal)._replace(etag=response.headers.get("ETag"))


def _json_page(url: str, response: Response, project: str | None, conceal: Conceal) -> Page:
    try:
        name, runs = _cut(response.content, conceal, has_secrets="${" in url)
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise _invalid(url, error) from error
    if project and normalize(name or project) != project:
        raise _not_the_page(url, response, project)
    return Page(response.url, runs)


def _html_page(url: str, response: Response, project: str | None, conceal: Conceal) -> Page:
    body = response.content
    if not (response.is_framed or _ENDED.search(body)) and _BEGUN.search(body):
        raise NetworkError(f"cannot fetch {url}: the answer ended early")
    links = _links(body)
    if not links.lists_files(project, was_moved=_was_moved(url, response.url)):
        raise _not_the_page(url, response, project)
    entries = [{**entry, "url": conceal(entry["url"])} for entry in links.entries]
    try:
        return Page(urljoin(response.url, conceal(links.base)), _runs_of(entries))
    except ValueError as error:
        raise _invalid(url, error) from error


def _read_local(url: str) -> Page:
    path = local_path(url)
    page = path / "index.html" if path.is_dir() else path
    with _reading():
        if page.is_file():
            links = _links(page.read_bytes())
            return Page(urljoin(page.as_uri(), links.base), _runs_of(links.entries))
        return Page(url, _runs_of(_files_in(path) if path.is_dir() else []))


def _one_file(address: str, fragment: str) -> Page:
    from cudaresolve.index.links import entry_for

    is_missing = address.startswith("file:") and not local_path(address).is_file()
    return Page(address, _runs_of([] if is_missing else [entry_for(f"{address}#{fragment}", {})]))


def _files_in(folder: Path) -> list[dict[str, Any]]:
    files = (path for path in sorted(folder.iterdir()) if path.is_file())
    return [
        {"filename": path.name, "url": path.as_uri(), "hashes": {}, "size": path.stat().st_size}
        for path in files
    ]


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NetworkError(f"cannot read {error.filename}: {error.strerror}") from error


def _invalid(url: str, error: Exception) -> NetworkError:
    return NetworkError(f"{url} is not a valid index page ({error!r})")


def _links(body: bytes) -> LinksPage:
    from cudaresolve.index.links import LinksPage

    return LinksPage(body.decode(errors="replace"))


def _was_moved(asked: str, answered: str) -> bool:
    """Whether a redirect led to a page of another name."""
    first, second = (urlsplit(url).path.removesuffix("index.html") for url in (asked, answered))
    return first.rstrip("/").rpartition("/")[2] != second.rstrip("/").rpartition("/")[2]


def _not_the_page(url: str, response: Response, project: str | None) -> NetworkError:
    what = f"the page of {project}" if project else "a list of files"
    return NetworkError(
        f"{url} answered with something other than {what}",
        hint=f"if {origin(response.url)} wants you to sign in, renew the login for that index",
    )


def _lifetime(cache_control: str) -> int:
    found = re.search(r"\bmax-age=(\d+)", cache_control)
    return min(int(found[1]), 600) if found and "no-" not in cache_control else 0


@cache
def _decoder(field: str | None) -> Callable[[bytes], Any]:
    """Reads one field of a page's entries or, for None, just where each starts and ends."""
    import msgspec

    entry = msgspec.defstruct("Entry", [(field, str)], gc=False) if field else msgspec.Raw
    page = msgspec.defstruct("Page", [("files", GenericAlias(list, entry)), ("name", str, "")])
    return msgspec.json.Decoder(page).decode


def _cut(body: bytes, conceal: Conceal, *, has_secrets: bool) -> tuple[str, list[Run]]:
    """The project that a JSON page names, and its runs. Most stay as the server wrote them."""
    named = _decoder("filename")(body)
    suspect = b"@" in body or b"$" in body or b"\\" in body
    links = "".join([entry.url for entry in _decoder("url")(body).files]) if suspect else ""
    if has_secrets or "@" in links or "$" in links:
        entries = [{**entry, "url": conceal(entry["url"])} for entry in json.loads(body)["files"]]
        return named.name, _runs_of(entries)
    return named.name, _join([entry.filename for entry in named.files], _decoder(None)(body).files)


def _runs_of(entries: Sequence[Mapping[str, Any]]) -> list[Run]:
    texts = [json.dumps(entry).encode() for entry in entries]
    return _join([str(entry["filename"]) for entry in entries], texts)


def _join(names: list[str], texts: list[bytes]) -> list[Run]:
    listing = "\n".join([*names, ""])
    if listing.count("\n") != len(names):
        listing = "".join(name.replace("\n", " ") + "\n" for name in names)
    runs: list[Run] = []
    block, spans, start = bytearray(), [], 0
    for run in _RUN.finditer(listing):
        stop, offset = start + listing.count("\n", *run.span()), len(block)
        block += b",".join(texts[start:stop])
        spans.append((names[start], offset, len(block)))
        if len(block) >= _BLOCK or stop == len(names):
            packed = lz4.block.compress(block)
            runs += ((name, packed, first, last) for name, first, last in spans)
            block, spans = bytearray(), []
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
