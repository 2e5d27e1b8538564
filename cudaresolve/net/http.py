"""HTTP with retries, redirects and logins. Every URL that goes in or out is free of secrets."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import wait
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from cudaresolve.errors import UnfinishedError
from cudaresolve.net.credentials import Credentials, Login, bare, origin
from cudaresolve.net.settings import NetworkSettings
from cudaresolve.net.workers import Once, Workers

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

    from cudaresolve.net.transport import Transport

CONNECTIONS = 32
BACKOFF = 0.25
"""Seconds before the second retry, doubled for each later one. The first comes at once."""
MAX_WAIT = 120
MAX_REDIRECTS = 10
MAX_BODY = 256 << 20
"""For an answer that is held in memory, such as an index page, once it is decompressed."""
MIN_RATE = 200
"""Bytes a second. An answer that comes more slowly, once the timeout has passed, has stalled."""
_PASSING = {408, 429, 500, 502, 503, 504, 520, 527}
_REDIRECTS = {301, 302, 303, 307, 308}
_STEP = 1 << 20


class NetworkError(UnfinishedError):
    """A server could not be reached, or gave an answer that cannot be used."""

    def __init__(self, message: str, *, status: int | None = None, hint: str | None = None):
        super().__init__(message, hints=[hint] if hint else [])
        self.status = status


class Response:
    """A server's answer. Its `content` is filled in, unless the caller asked for a stream."""

    def __init__(self, url: str, raw: BaseHTTPResponse, timeout: float):
        self.url = url
        """Where it came from after any redirects, free of secrets."""
        self.status = raw.status
        self.reason = raw.reason or ""
        self.headers = raw.headers
        self.content = b""
        self._raw = raw
        self._timeout = timeout

    @property
    def is_framed(self) -> bool:
        """Whether a body that was cut short would have been noticed."""
        return "Content-Length" in self.headers or "Transfer-Encoding" in self.headers

    def chunks(self) -> Iterator[bytes]:
        """Yield the body in large pieces. Raises OSError where it stalls or is cut short."""
        from urllib3.exceptions import HTTPError

        pieces: list[bytes] = []
        held, patience = 0, self._timeout
        try:
            while True:
                started = time.monotonic()
                piece = self._raw.read1(_STEP)
                earned = len(piece) / MIN_RATE - (time.monotonic() - started)
                patience = min(patience + earned, self._timeout)
                if piece and patience < 0:
                    raise TimeoutError("the answer comes too slowly")
                pieces.append(piece)
                held += len(piece)
                if held >= _STEP or (held and not piece):
                    yield b"".join(pieces)
                    pieces, held = [], 0
                if not piece:
                    return
        except HTTPError as error:
            raise OSError(root_cause(error)) from None

    def close(self) -> None:
        """Drop the rest of the body. Reading a short one keeps its connection for reuse."""
        left = self._raw.length_remaining
        if left is not None and left < 1 << 16 and not self._raw.closed and self.status != 200:
            self._raw.drain_conn()
        self._raw.close()
        self._raw.release_conn()


class Client:
    """Fetches URLs for one run, from any number of threads."""

    def __init__(self, settings: NetworkSettings, credentials: Credentials | None = None):
        self.settings = settings
        self.credentials = credentials or Credentials(settings.keyring)
        self.first_answer = 3 * settings.timeout
        """The seconds that a server has to begin its first answer, over all its addresses."""
        self._once = Once()
        self._closed = threading.Event()
        self._answered: set[str] = set()
        self._transports: list[Transport] = []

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

    def get(self, url: str, headers: Mapping[str, str], stream: bool = False) -> Response:
        """Return the response if it is a success or "not modified", or raise `NetworkError`."""
        self.require_network(url)
        from urllib3.exceptions import HTTPError

        attempt, delay = 0, 0.0
        while True:
            self.pause(url, attempt, delay)
            attempt, delay = attempt + 1, 0.0
            last = attempt > self.settings.retries
            try:
                response = self._follow(url, headers)
                if response.status < 400:
                    return response if stream else _read(url, response)
            except (OSError, ValueError, HTTPError) as error:
                # A bad URL or certificate is a ValueError, and no retry will mend it.
                if last or isinstance(_innermost(error), ValueError):
                    raise self._failure(url, error) from None
                continue
            response.close()
            delay = _retry_after(response.headers.get("Retry-After", ""))
            if last or response.status not in _PASSING or delay > MAX_WAIT:
                raise self._refusal(url, response, delay)

    def pause(self, url: str, attempt: int, at_least: float = 0) -> None:
        """Wait before an attempt, counted from 0. Closing the client ends the wait and the work."""
        backoff = min(BACKOFF * 2 ** min(attempt - 2, 10), MAX_WAIT) if attempt > 1 else 0
        if self._closed.wait(max(backoff, at_least)):
            raise UnfinishedError(f"the run ended before {url} was fetched")

    def _transport(self) -> Transport:
        from cudaresolve.net.transport import Transport

        self._transports.append(Transport(self.settings, CONNECTIONS))
        return self._transports[-1]

    def _send(
        self, address: str, headers: Mapping[str, str], login: Login | None
    ) -> BaseHTTPResponse:
        """The timeout is for each read from each address, so a first answer also has a deadline."""
        send = partial(self._once("transport", self._transport).send, address, headers, login)
        if origin(address) in self._answered:
            return send()
        with closing(Workers(1)) as helper:
            answer = helper.submit(send)
            if not wait([answer], self.first_answer).done:
                raise TimeoutError(f"no answer in {self.first_answer:.0f} seconds")
        raw = answer.result()
        self._answered.add(origin(address))
        return raw

    def _follow(self, url: str, headers: Mapping[str, str]) -> Response:
        """Each server along the way gets its own login and no other."""
        credentials, timeout = self.credentials, self.settings.timeout
        address = bare(credentials.expand(url))
        for _ in range(MAX_REDIRECTS + 1):
            shown, login = credentials.conceal(address, url), credentials.login(address)
            response = Response(shown, self._send(address, headers, login), timeout)
            if response.status == 401 and (other := credentials.after_refusal(address, login)):
                response.close()
                response = Response(shown, self._send(address, headers, other), timeout)
            if response.status not in _REDIRECTS or "Location" not in response.headers:
                return response
            response.close()
            was_plain = address.startswith("http:")
            address = bare(urljoin(address, response.headers["Location"]))
            plain_is_fine = was_plain or self.settings.trusts(address)
            if not address.startswith(("https:", "http:") if plain_is_fine else "https:"):
                raise NetworkError(f"{url} redirects to {origin(address)}, which is not HTTPS")
        raise NetworkError(f"{url} redirects more than {MAX_REDIRECTS} times")

    def _failure(self, url: str, error: Exception) -> NetworkError:
        import ssl

        from urllib3.exceptions import LocationParseError, ProxyError, ProxySchemeUnknown

        cause, hint = self.credentials.conceal(root_cause(error)), None
        if isinstance(error, LocationParseError):
            cause = "its address, or the proxy's, is not valid"  # Its own words quote the login.
        elif isinstance(error, ProxyError | ProxySchemeUnknown):
            cause, hint = f"the proxy failed: {cause}", "check pip's proxy setting and HTTPS_PROXY"
        elif isinstance(_innermost(error), ssl.SSLCertVerificationError):
            hint = "name your certificate authority's file in PIP_CERT, or as cert in pip.conf"
        return NetworkError(f"cannot fetch {url}: {cause}", hint=hint)

    def _refusal(self, url: str, response: Response, delay: float) -> NetworkError:
        status, server, hint = response.status, origin(response.url), None
        if status in (403, 429) and response.headers.get("X-RateLimit-Remaining") == "0":
            return NetworkError(f"{server} has reached its rate limit for this client", status=429)
        if status in (401, 403) and self.credentials.login(response.url):
            hint = f"the login for {server} was refused; check that it has not expired"
        elif status in (401, 403):
            hint = f"if {server} needs a login, put it in the URL, in netrc or in your keyring"
        elif delay:
            hint = f"the server asks for a wait of {delay:.0f} seconds"
        return NetworkError(f"{url} answered {status} {response.reason}", status=status, hint=hint)

    def close(self) -> None:
        """End the run's downloads, and close its connections."""
        self._closed.set()
        for transport in self._transports:
            transport.close()


def _read(url: str, response: Response) -> Response:
    chunks, size = [], 0
    with closing(response):
        for chunk in response.chunks():
            chunks.append(chunk)
            size += len(chunk)
            if size > MAX_BODY:
                raise NetworkError(f"{url} is larger than the limit of {MAX_BODY >> 20} MiB")
    response.content = b"".join(chunks)
    return response


def _retry_after(text: str) -> float:
    """Seconds from now, given as a number or as a date."""
    if not text or text.isdecimal():
        return float(text or 0)
    from email.utils import parsedate_to_datetime

    try:
        return max(parsedate_to_datetime(text).timestamp() - time.time(), 0)
    except (ValueError, OverflowError):
        return 0


def _innermost(error: BaseException) -> BaseException:
    while inner := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        error = inner
    return error


def root_cause(error: BaseException) -> str:
    """The innermost error's words, without the wrappers that urllib3 adds."""
    from http.client import IncompleteRead

    error = _innermost(error)
    if isinstance(error, IncompleteRead):
        return "the answer ended early"
    return getattr(error, "strerror", None) or str(error)
