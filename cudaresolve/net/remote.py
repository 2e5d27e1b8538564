"""A file on a server, read by ranges where the server allows it."""

from __future__ import annotations

import io
import os
import re
import sys
import tempfile
import time
import weakref
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import IO, cast
from urllib.parse import urlsplit

from cudaresolve.binaries.archive import CHUNK, MAX_ARCHIVE, Archive, LocalArchive, check_size
from cudaresolve.errors import InputError, UnfinishedError
from cudaresolve.net.causes import root_cause
from cudaresolve.net.credentials import bare, origin
from cudaresolve.net.http import Client, NetworkError, Response

_BLOCK = 1 << 16
RANGE_REFUSED = (400, 405, 416, 501)
PAUSE = 0.25
"""The seconds before a download is resumed, for each earlier try that got nowhere."""


def local_path(url: str) -> Path:
    """The path that a file: URL names. On Windows, one with a host is on a network share."""
    from urllib.request import url2pathname

    parts = urlsplit(url)
    if parts.netloc in ("", "localhost"):
        # Without the empty host before it, a path that starts with two slashes would name one.
        return Path(url2pathname(f"//{parts.path}" if parts.path.startswith("/") else parts.path))
    if re.fullmatch(r"[A-Za-z]:", parts.netloc):  # file://C:/wheels lacks a slash, and is common.
        return Path(url2pathname(f"/{parts.netloc}{parts.path}"))
    if sys.platform != "win32":
        raise InputError(
            f"{bare(url)} names the host {parts.hostname}, and only Windows can open such a path",
            hints=["start a path on this machine with file:///, or leave out file://"],
        )
    return Path(url2pathname(f"//{parts.netloc}{parts.path}"))


def archive_at(client: Client, url: str) -> Archive:
    """The bytes at a URL of any kind."""
    if url.startswith("git+"):
        return LocalArchive(Path(os.devnull))  # A repository has no bytes of its own to download.
    return LocalArchive(local_path(url)) if url.startswith("file:") else RemoteArchive(client, url)


class RemoteArchive:
    """A file on a server. If that ignores ranges, its one answer is kept in a temporary file."""

    def __init__(self, client: Client, url: str):
        self._client = client
        self._url = url
        self._size = 0
        self._blocks: list[tuple[int, bytes]] = []
        self._copy: LocalArchive | None = None

    def _request(self, span: str | None) -> Response:
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={span}"} if span else {})
        return self._client.get(self._url, headers, stream=True)

    def _start(self) -> None:
        """Ask for the end of the file, where a zip keeps its directory."""
        if self._size or self._copy:
            return
        response = self._request_end()
        if not response:
            self._client.without_suffixes.add(origin(self._url))
            response = self._request("0-0")
        span = _content_range(response)
        if span:
            start, stop, self._size = span
            check_size(self._size)
            if stop - start <= _BLOCK:
                self._blocks.append((start, b"".join(self._body(response, start, stop))))
            response.close()
            return
        self._copy = self._save(response)

    def _request_end(self) -> Response | None:
        """None where the server takes only ranges that have a start."""
        if origin(self._url) in self._client.without_suffixes:
            return None
        try:
            response = self._request(f"-{_BLOCK}")
        except NetworkError as error:
            if error.status not in RANGE_REFUSED:
                raise
            return None
        length = response.headers.get("Content-Length", "")
        is_small = response.status == 200 and length.isdigit() and int(length) <= _BLOCK
        if is_small or _content_range(response):
            return response
        response.close()  # It has sent the whole file, or a range that makes no sense.
        return None

    def _save(self, response: Response) -> LocalArchive:
        """Keep the whole file, which the server has sent in place of a range."""
        stated = response.headers.get("Content-Length", "")
        length = int(stated) if stated.isdigit() else None
        check_size(length or 0)
        try:
            folder = tempfile.TemporaryDirectory(prefix="cudaresolve-", ignore_cleanup_errors=True)
            weakref.finalize(self, folder.cleanup)
            path = Path(folder.name, "download")
            with path.open("wb") as file:
                for chunk in self._body(response, 0, length):
                    file.write(chunk)
                    check_size(file.tell())
        except OSError as error:
            raise UnfinishedError(
                f"cannot save {self._url} to a temporary file: {error.strerror}",
                hints=["make room for it, or set TMPDIR to another folder"],
            ) from error
        return LocalArchive(path)

    def _body(self, response: Response, at: int, stop: int | None) -> Iterator[bytes]:
        """The bytes from `at` to `stop`, asking again for the rest when a connection drops."""
        failures = 0
        while True:
            began, problem = at, "the answer ended early"
            try:
                for piece in self._pieces(response, at, stop or MAX_ARCHIVE + 1):
                    at += len(piece)
                    yield piece
                if stop is None or at >= stop:
                    return
            except OSError as error:
                problem = root_cause(error)
            # A long download may be dropped many times, so long as each try gets somewhere.
            failures = 1 if at - began >= CHUNK else failures + 1
            if failures > self._client.settings.retries:
                raise NetworkError(f"cannot download {self._url}: {problem}")
            time.sleep(PAUSE * (failures - 1))
            response = self._request(f"{at}-{stop - 1 if stop else ''}")

    def _pieces(self, response: Response, start: int, stop: int) -> Iterator[bytes]:
        """The part of one answer that lies between two places in the file."""
        with closing(response):
            span = _content_range(response)
            if span and self._size and span[2] != self._size:
                raise NetworkError(f"{self._url} changed while it was being read")
            position = span[0] if span else 0
            if position > start:
                raise NetworkError(f"{self._url} answered with another range than was asked for")
            for chunk in response.chunks():
                self._client.require_open(self._url)
                if piece := chunk[max(start - position, 0) : stop - position]:
                    yield piece
                position += len(chunk)
                if position > stop:
                    return

    def _range(self, start: int, stop: int) -> Iterator[bytes]:
        whole = (start, stop) == (0, self._size)
        return self._body(self._request(None if whole else f"{start}-{stop - 1}"), start, stop)

    def version(self) -> str | None:
        """What the server says will change when the file does, if it says."""
        with closing(self._request("0-0")) as response:
            return response.headers.get("ETag") or response.headers.get("Last-Modified")

    def size(self) -> int:
        self._start()
        return self._copy.size() if self._copy else self._size

    def read_at(self, start: int, size: int) -> bytes:
        """Return up to `size` bytes from `start`, reusing a fetched block that holds them."""
        stop = min(start + size, self._size)
        if start >= stop:
            return b""
        for at, block in self._blocks:
            if at <= start and stop <= at + len(block):
                return block[start - at : stop - at]
        block = b"".join(self._range(start, min(max(stop, start + _BLOCK), self._size)))
        self._blocks.append((start, block))
        return block[: stop - start]

    def open(self) -> IO[bytes]:
        self._start()
        return self._copy.open() if self._copy else cast("IO[bytes]", _View(self))

    def chunks(self, start: int = 0) -> Iterator[bytes]:
        self._start()
        return self._copy.chunks(start) if self._copy else self._range(start, self._size)


def _content_range(response: Response) -> tuple[int, int, int] | None:
    found = re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", response.headers.get("Content-Range", ""))
    if response.status != 206 or not found:
        return None
    return int(found[1]), int(found[2]) + 1, int(found[3])


class _View(io.RawIOBase):
    """A seekable file object over a remote archive."""

    def __init__(self, archive: RemoteArchive):
        self._archive = archive
        self._at = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        position = offset + (0, self._at, self._archive.size())[whence]
        if position < 0:
            raise OSError("seek before the start of the file")
        self._at = position
        return position

    def read(self, size: int = -1) -> bytes:
        data = self._archive.read_at(self._at, self._archive.size() if size < 0 else size)
        self._at += len(data)
        return data
