"""HTTP with retries, redirects and logins. Every URL that goes in or out is free of secrets."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import urljoin, urlsplit
from weakref import WeakSet

from cudaresolve.errors import UnfinishedError
from cudaresolve.index.credentials import Credentials, bare, origin
from cudaresolve.index.credentials import without_credentials as without_credentials

if TYPE_CHECKING:
    import requests

    from cudaresolve.index.transport import Transport

CONNECTIONS = 32
BACKOFF = 0.25
"""Seconds before the second retry, doubled for each later one. The first comes at once."""
MAX_WAIT = 120
MAX_REDIRECTS = 10
MAX_BODY = 256 << 20
"""For an answer that is held in memory, such as an index page, once it is decompressed."""

_PASSING = {408, 429, 500, 502, 503, 504, 520, 527}
_REDIRECTS = {301, 302, 303, 307, 308}
_CLIENTS: WeakSet[Client] = WeakSet()


class NetworkError(UnfinishedError):
    """A server could not be reached, or gave an answer that cannot be used."""

    def __init__(self, message: str, *, status: int | None = None, hint: str | None = None):
        super().__init__(message, hints=[hint] if hint else [])
        self.status = status


@dataclass(frozen=True)
class NetworkSettings:
    offline: bool = False
    cert: str | None = None
    client_cert: str | None = None
    proxy: str | None = None
    trusted_hosts: tuple[str, ...] = ()
    timeout: float = 30
    retries: int = 4
    keyring: bool = True


class Client:
    def __init__(self, settings: NetworkSettings):
        self.settings = settings
        self.credentials = Credentials(settings.keyring)
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._transport: Transport | None = None
        _CLIENTS.add(self)

    def adopt(self, url: str) -> str:
        """Keep a URL's credentials for its own origin, and return the URL without them."""
        return self.credentials.adopt(url)

    def require_network(self, url: str) -> None:
        if self.settings.offline:
            raise NetworkError(
                f"{url} is not in the cache, and --offline is set",
                hint="run the same command once without --offline",
            )

    def get(self, url: str, headers: Mapping[str, str], stream: bool = False) -> requests.Response:
        """The response if it is a success or "not modified". Otherwise raises `NetworkError`."""
        self.require_network(url)
        with self._lock:
            if self._transport is None:
                from cudaresolve.index.transport import Transport

                self._transport = Transport(self.settings, CONNECTIONS)
        from urllib3.exceptions import HTTPError

        attempt, wait = 0, 0.0
        while True:
            self.pause(url, attempt, wait)
            attempt, wait = attempt + 1, 0.0
            last = attempt > self.settings.retries
            try:
                response = self._follow(self._transport, url, headers)
                if response.status_code < 400:
                    return response if stream else _read(url, response)
            except (OSError, ValueError, HTTPError) as error:
                # A bad URL or certificate is a ValueError, and no retry will mend it.
                if last or isinstance(_innermost(error), ValueError):
                    raise self._failure(url, error) from None
                continue
            _release(response)
            wait = _retry_after(response.headers.get("Retry-After", ""))
            if last or response.status_code not in _PASSING or wait > MAX_WAIT:
                raise self._refusal(url, response, wait)

    def pause(self, url: str, attempt: int, at_least: float = 0) -> None:
        """Wait before an attempt, counted from 0. Closing the client ends the wait and the work."""
        backoff = min(BACKOFF * 2 ** min(attempt - 2, 10), MAX_WAIT) if attempt > 1 else 0
        if self._closed.wait(max(backoff, at_least)):
            raise UnfinishedError(f"the run ended before {url} was fetched")

    def _follow(
        self, transport: Transport, url: str, headers: Mapping[str, str]
    ) -> requests.Response:
        """Each server along the way gets its own login and no other."""
        address = self.credentials.expand(url)
        for _ in range(MAX_REDIRECTS + 1):
            shown = self.credentials.conceal(address)
            login = self.credentials.login(shown)
            response = transport.send(address, headers, login)
            if response.status_code == 401 and (
                other := self.credentials.after_refusal(shown, login)
            ):
                _release(response)
                response = transport.send(address, headers, other)
            if response.status_code not in _REDIRECTS or "Location" not in response.headers:
                response.url = shown
                return response
            _release(response)
            address = bare(urljoin(address, response.headers["Location"]))
            parts = urlsplit(address)
            trusted = {parts.hostname, parts.netloc} & set(self.settings.trusted_hosts)
            plain_is_fine = shown.startswith("http:") or trusted
            if parts.scheme != "https" and not (parts.scheme == "http" and plain_is_fine):
                raise NetworkError(f"{url} redirects to {origin(address)}, which is not HTTPS")
        raise NetworkError(f"{url} redirects more than {MAX_REDIRECTS} times")

    def _failure(self, url: str, error: Exception) -> NetworkError:
        import ssl

        from requests.exceptions import InvalidProxyURL, ProxyError

        cause, hint = self.credentials.conceal(root_cause(error)), None
        if isinstance(error, ProxyError | InvalidProxyURL):
            cause, hint = f"the proxy failed: {cause}", "check pip's proxy setting and HTTPS_PROXY"
        elif isinstance(_innermost(error), ssl.SSLCertVerificationError):
            hint = "name your certificate authority's file in PIP_CERT, or as cert in pip.conf"
        return NetworkError(f"cannot fetch {url}: {cause}", hint=hint)

    def _refusal(self, url: str, response: requests.Response, wait: float) -> NetworkError:
        status, server, hint = response.status_code, origin(response.url), None
        if status in (401, 403) and self.credentials.login(response.url):
            hint = f"the login for {server} was refused; check that it has not expired"
        elif status in (401, 403):
            hint = f"if {server} needs a login, put it in the URL, in netrc or in your keyring"
        elif wait:
            hint = f"the server asks for a wait of {wait:.0f} seconds"
        return NetworkError(f"{url} answered {status} {response.reason}", status=status, hint=hint)

    def close(self) -> None:
        self._closed.set()
        if self._transport:
            self._transport.close()


def close_every_client() -> None:
    for client in list(_CLIENTS):
        client.close()


def _read(url: str, response: requests.Response) -> requests.Response:
    chunks, size = [], 0
    with response:
        for chunk in response.iter_content(1 << 20):
            chunks.append(chunk)
            if (size := size + len(chunk)) > MAX_BODY:
                raise NetworkError(f"{url} is larger than the limit of {MAX_BODY >> 20} MiB")
    response._content = b"".join(chunks)  # requests has no public way to bound a body.
    return response


def _release(response: requests.Response) -> None:
    """Drop an unwanted body. Reading a short one keeps its connection for the next request."""
    length = response.headers.get("Content-Length", "")
    if length.isdigit() and int(length) < 1 << 16:
        response.raw.drain_conn()
    response.close()


def is_framed(response: requests.Response) -> bool:
    """Whether a body that was cut short would have been noticed."""
    return "Content-Length" in response.headers or "Transfer-Encoding" in response.headers


def _retry_after(text: str) -> float:
    """Seconds from now, given as a number or as a date."""
    if not text or text.isdecimal():
        return float(text or 0)
    from email.utils import mktime_tz, parsedate_tz

    moment = parsedate_tz(text)
    return max(mktime_tz(moment) - time.time(), 0) if moment else 0


def _innermost(error: BaseException) -> BaseException:
    while inner := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        error = inner
    return error


def root_cause(error: BaseException) -> str:
    """The innermost error's words, without the wrappers that requests and urllib3 add."""
    error = _innermost(error)
    if hasattr(error, "partial"):
        return "the answer ended early"
    return getattr(error, "strerror", None) or str(error)
