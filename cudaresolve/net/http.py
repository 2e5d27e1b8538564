"""Fetching with deadlines and limits. Every URL that goes in or out is free of secrets."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import wait
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

from cudaresolve.errors import UnfinishedError
from cudaresolve.net.causes import root_cause
from cudaresolve.net.credentials import Credentials, bare, origin
from cudaresolve.net.settings import CONNECTIONS, MAX_WAIT, NetworkSettings
from cudaresolve.net.workers import Once, Workers

if TYPE_CHECKING:
    import requests

__all__ = ["CONNECTIONS", "Client", "NetworkError", "Response"]

MAX_BODY = 256 << 20
"""For an answer that is held in memory, such as an index page, once it is decompressed."""
MIN_RATE = 200
"""Bytes a second. An answer that comes more slowly, once the timeout has passed, has stalled."""
_STEP = 1 << 20


class NetworkError(UnfinishedError):
    """A server could not be reached, or gave an answer that cannot be used."""

    def __init__(self, message: str, *, status: int | None = None, hint: str | None = None):
        super().__init__(message, hints=[hint] if hint else [])
        self.status = status


class Response:
    """A server's answer. Its `content` is filled in, unless the caller asked for a stream."""

    def __init__(self, url: str, answer: requests.Response, timeout: float):
        self.url = url
        """Where it came from after any redirects, free of secrets."""
        self.status = answer.status_code
        self.reason = answer.reason or ""
        self.headers = answer.headers
        self.content = b""
        self._answer = answer
        self._timeout = timeout

    @property
    def is_framed(self) -> bool:
        """Whether a body that was cut short would have been noticed."""
        return "Content-Length" in self.headers or "Transfer-Encoding" in self.headers

    def chunks(self, *, decode: bool = False) -> Iterator[bytes]:
        """Yield the body in large pieces. Raises OSError where it stalls or is cut short.

        Only `decode` undoes a Content-Encoding: some servers call every .tar.gz gzip-encoded.
        """
        from urllib3.exceptions import HTTPError

        pieces: list[bytes] = []
        held, patience = 0, self._timeout
        while True:
            started = time.monotonic()
            try:
                piece = self._answer.raw.read1(_STEP, decode_content=decode)
            except HTTPError as error:
                raise OSError(root_cause(error)) from None
            if not piece:
                break
            earned = len(piece) / MIN_RATE - (time.monotonic() - started)
            patience = min(patience + earned, self._timeout)
            if patience < 0:
                raise TimeoutError("the answer comes too slowly")
            pieces.append(piece)
            held += len(piece)
            if held >= _STEP:
                yield b"".join(pieces)
                pieces, held = [], 0
        if held:
            yield b"".join(pieces)

    def close(self) -> None:
        """Drop the rest of the body. Reading a short one keeps its connection for reuse."""
        raw = self._answer.raw
        is_short = raw.length_remaining is not None and raw.length_remaining < 1 << 16
        if is_short and not raw.closed and self.status != 200:
            raw.drain_conn()
        self._answer.close()


class Client:
    """Fetches URLs for one run, from any number of threads."""

    def __init__(self, settings: NetworkSettings, credentials: Credentials | None = None):
        self.settings = settings
        self.credentials = credentials or Credentials(settings.keyring)
        tries = settings.retries + 1
        self.first_answer = 3 * settings.timeout * tries + MAX_WAIT * settings.retries
        """The seconds that a server has to begin its first answer, over all tries and addresses."""
        self.without_suffixes: set[str] = set()
        """The servers that have shown that they cannot be asked for the last bytes of a file."""
        self._once = Once()
        self._is_closed = threading.Event()
        self._answered: set[str] = set()
        self._session: requests.Session | None = None

    def adopt(self, url: str) -> str:
        """Keep a URL's credentials for its own origin, and return the URL without them."""
        return self.credentials.adopt(url)

    def require_network(self, url: str) -> None:
        """Raise `NetworkError` in an offline run."""
        if self.settings.offline:
            raise NetworkError(
                f"{url} is not in the cache, and --offline is set",
                hint="run the same command once without --offline",
            )

    def require_open(self, url: str) -> None:
        """End a thread's work once the run is over."""
        if self._is_closed.is_set():
            raise UnfinishedError(f"the run ended before {url} was fetched")

    def get(self, url: str, headers: Mapping[str, str], stream: bool = False) -> Response:
        """Return the response if it is a success or "not modified", or raise `NetworkError`."""
        self.require_network(url)
        # The session retries until an answer begins. One that then breaks off is asked for again.
        tries_left = self.settings.retries
        while True:
            response = self._begin(url, headers)
            try:
                return response if stream else _read(url, response)
            except OSError as error:
                if not tries_left:
                    raise self._failure(url, error) from None
            tries_left -= 1

    def _begin(self, url: str, headers: Mapping[str, str]) -> Response:
        from urllib3.exceptions import HTTPError

        self.require_open(url)
        try:
            answer = self._send(bare(self.credentials.expand(url)), headers)
        except (OSError, ValueError, HTTPError) as error:
            raise self._failure(url, error) from None
        shown = self.credentials.conceal(answer.url, url) if answer.history else url
        response = Response(shown, answer, self.settings.timeout)
        if response.status >= 400:
            response.close()
            raise self._refusal(url, response)
        return response

    def _open_session(self) -> requests.Session:
        # Importing requests takes as long as a whole run that finds its answers in the cache.
        from cudaresolve.net.session import Session

        self._session = Session(self.settings, self.credentials)
        return self._session

    def _send(self, address: str, headers: Mapping[str, str]) -> requests.Response:
        """The timeout is for each read from each address, so a first answer also has a deadline."""
        session, timeout = self._once("session", self._open_session), self.settings.timeout
        send = partial(session.get, address, headers=dict(headers), timeout=timeout, stream=True)
        if origin(address) in self._answered:
            return send()
        with closing(Workers(1)) as helper:
            pending = helper.submit(send)
            if not wait([pending], self.first_answer).done:
                raise TimeoutError(f"no answer in {self.first_answer:.0f} seconds")
        answer = pending.result()
        self._answered.add(origin(address))
        return answer

    def _failure(self, url: str, error: Exception) -> NetworkError:
        from requests import exceptions
        from urllib3.exceptions import LocationParseError, ProxySchemeUnknown

        from cudaresolve.net.session import MAX_REDIRECTS, UnsafeRedirectError, is_distrust

        if isinstance(error, UnsafeRedirectError):
            return NetworkError(f"{url} redirects to {error}, which is not HTTPS")
        if isinstance(error, exceptions.TooManyRedirects):
            return NetworkError(f"{url} redirects more than {MAX_REDIRECTS} times")
        cause, hint = self.credentials.blank(root_cause(error)), None
        if isinstance(error, exceptions.InvalidURL | LocationParseError):
            cause = "its address, or the proxy's, is not valid"  # Its own words quote the login.
        elif is_distrust(error):
            hint = "name your certificate authority's file in PIP_CERT, or as cert in pip.conf"
        elif isinstance(error, exceptions.ProxyError | ProxySchemeUnknown) or "SOCKS" in str(error):
            cause = f"the proxy failed: {cause}"
            hint = "check pip's proxy setting, HTTPS_PROXY and NO_PROXY"
        return NetworkError(f"cannot fetch {url}: {cause}", hint=hint)

    def _refusal(self, url: str, response: Response) -> NetworkError:
        status, server, hint = response.status, origin(response.url), None
        if status in (403, 429) and response.headers.get("X-RateLimit-Remaining") == "0":
            return NetworkError(f"{server} has reached its rate limit for this client", status=429)
        if status in (401, 403) and self.credentials.login(response.url):
            hint = f"the login for {server} was refused; check that it has not expired"
        elif status in (401, 403):
            hint = f"if {server} needs a login, put it in the URL, in netrc or in your keyring"
        elif delay := response.headers.get("Retry-After"):
            span = f"of {delay} seconds" if delay.isdecimal() else f"until {delay}"
            hint = f"the server asks for a wait {span}"
        return NetworkError(f"{url} answered {status} {response.reason}", status=status, hint=hint)

    def close(self) -> None:
        """End the run's downloads, and close its connections."""
        self._is_closed.set()
        if self._session:
            self._session.close()


def _read(url: str, response: Response) -> Response:
    chunks, size = [], 0
    with closing(response):
        for chunk in response.chunks(decode=True):
            chunks.append(chunk)
            size += len(chunk)
            if size > MAX_BODY:
                raise NetworkError(f"{url} is larger than the limit of {MAX_BODY >> 20} MiB")
    response.content = b"".join(chunks)
    return response
