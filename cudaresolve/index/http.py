"""HTTP with retries. Credentials live here alone: every URL outside this module is free of them."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from cudaresolve import __version__
from cudaresolve.errors import UnfinishedError

if TYPE_CHECKING:
    import requests

CONNECTIONS = 32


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


def without_credentials(url: str) -> str:
    parts = urlsplit(url)
    return url.replace(parts.netloc, parts.netloc.rpartition("@")[2], 1)


def origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"


class Client:
    def __init__(self, settings: NetworkSettings):
        self.settings = settings
        self._credentials: dict[str, tuple[str, str]] = {}
        self._lock = threading.Lock()
        self._session: requests.Session | None = None

    def adopt(self, url: str) -> str:
        """Keep a URL's credentials for its own origin, and return the URL without them."""
        parts, clean = urlsplit(url), without_credentials(url)
        if parts.username is not None:
            login = unquote(parts.username), unquote(parts.password or "")
            self._credentials[origin(clean)] = login
        return clean

    def _connect(self) -> requests.Session:
        with self._lock:
            if self._session is None:
                import requests.adapters
                from urllib3.util import Retry

                retry = Retry(
                    self.settings.retries,
                    backoff_factor=0.25,
                    status_forcelist=(408, 429, 500, 502, 503, 504),
                    raise_on_status=False,
                )
                adapter = requests.adapters.HTTPAdapter(pool_maxsize=CONNECTIONS, max_retries=retry)
                self._session = requests.Session()
                self._session.headers["User-Agent"] = f"cudaresolve/{__version__}"
                self._session.mount("http://", adapter)
                self._session.mount("https://", adapter)
            return self._session

    def get(self, url: str, headers: Mapping[str, str], stream: bool = False) -> requests.Response:
        """The response if it is a success or "not modified". Otherwise raises `NetworkError`."""
        settings = self.settings
        if settings.offline:
            raise NetworkError(
                f"{url} is not in the cache, and --offline is set",
                hint="run the same command once without --offline",
            )
        session = self._connect()
        import requests

        parts = urlsplit(url)
        trusted = {parts.hostname, parts.netloc} & set(settings.trusted_hosts)
        try:
            response = session.get(
                url,
                headers=headers,
                stream=stream,
                timeout=settings.timeout,
                auth=self._credentials.get(origin(url)),
                verify=False if trusted else settings.cert,
                cert=settings.client_cert,
                proxies={parts.scheme: settings.proxy} if settings.proxy else None,
            )
        except (requests.RequestException, OSError) as error:
            raise NetworkError(f"cannot fetch {url}: {root_cause(error)}") from error
        if response.status_code >= 400:
            response.close()
            status = response.status_code
            raise NetworkError(f"{url} answered {status} {response.reason}", status=status)
        return response

    def close(self) -> None:
        if self._session:
            self._session.close()


def root_cause(error: BaseException) -> str:
    """The innermost error's words, without the wrappers that requests and urllib3 add."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return getattr(error, "strerror", None) or str(error)
