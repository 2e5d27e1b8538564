"""A session of requests that trusts, proxies and retries as pip does. Imported on first use."""

from __future__ import annotations

import ssl
import warnings
from typing import Any

import requests
import urllib3
from requests.adapters import HTTPAdapter
from urllib3.exceptions import InsecureRequestWarning, InvalidHeader

from cudaresolve._version import __version__
from cudaresolve.net.causes import innermost
from cudaresolve.net.credentials import Credentials, Login, origin
from cudaresolve.net.settings import CONNECTIONS, MAX_WAIT, NetworkSettings
from cudaresolve.net.trust import Trust, context_for
from cudaresolve.net.workers import Once

BACKOFF = 0.125
"""The first retry comes at once, the second after twice this many seconds, and so on doubling."""
MAX_REDIRECTS = 10
_PASSING = (408, 429, 500, 502, 503, 504, 520, 527)
# devpi shows a page for people to any client that does not name an installer.
_USER_AGENT = f"cudaresolve/{__version__} pip/compatible"


class UnsafeRedirectError(requests.RequestException):
    """A server sends us on to an address that is less safe than its own."""


class Session(requests.Session):
    """Follows redirects, but never from HTTPS to anything less."""

    def __init__(self, settings: NetworkSettings, credentials: Credentials):
        super().__init__()
        self._settings = settings
        self.headers["User-Agent"] = _USER_AGENT
        self.headers["Accept-Encoding"] = "gzip, deflate"
        self.max_redirects = MAX_REDIRECTS
        # The adapter reads the environment once for each server, and not for each request.
        self.trust_env = False
        adapter = _Adapter(settings, credentials)
        self.mount("https://", adapter)
        self.mount("http://", adapter)

    def rebuild_auth(
        self, prepared_request: requests.PreparedRequest, response: requests.Response
    ) -> None:
        """Check the address that a redirect leads to. The adapter gives it its login."""
        address = str(prepared_request.url).lower()
        may_be_plain = response.url.startswith("http:") or self._settings.trusts(address)
        if not address.startswith(("https:", "http:") if may_be_plain else "https:"):
            raise UnsafeRedirectError(origin(address))


class _Retry(urllib3.Retry):
    """Gives up at once where no retry could help in time."""

    def get_retry_after(self, response: urllib3.BaseHTTPResponse) -> float | None:
        try:
            return super().get_retry_after(response)
        except InvalidHeader, ValueError, OverflowError:
            return None  # The status says more than a header that is no time.

    def increment(self, *args: Any, **event: Any) -> Any:
        response, error = event.get("response"), event.get("error")
        asks_too_much = response and (self.get_retry_after(response) or 0) > MAX_WAIT
        if asks_too_much or (error and is_distrust(error)):
            return urllib3.Retry(total=0).increment(*args, **event)
        return super().increment(*args, **event)


def is_distrust(error: BaseException) -> bool:
    """Whether a request failed because nothing vouches for a certificate."""
    return isinstance(innermost(error), ssl.SSLCertVerificationError)


class _Adapter(HTTPAdapter):
    """Gives each server its own login, proxy and trust. Every step of a redirect passes here."""

    def __init__(self, settings: NetworkSettings, credentials: Credentials):
        retry = _Retry(
            total=settings.retries,
            status_forcelist=_PASSING,
            backoff_factor=BACKOFF,
            raise_on_status=False,
        )
        super().__init__(pool_maxsize=CONNECTIONS, max_retries=retry)
        self._settings = settings
        self._credentials = credentials
        self._once = Once()
        self._needs_system: set[str] = set()
        """The servers that no file of certificates vouches for."""

    def send(self, request: Any, *args: Any, **options: Any) -> requests.Response:
        server = origin(request.url)
        options["proxies"] = self._once(server, lambda: self._proxies(server))
        options["verify"] = not self._settings.trusts(server)
        login = self._credentials.login(request.url)
        try:
            response = super().send(_signed(request, login), *args, **options)
        except requests.exceptions.SSLError as error:
            if not is_distrust(error):
                raise
            self._needs_system.add(server)
            response = super().send(_signed(request, login), *args, **options)
        if response.status_code != 401:
            return response
        other = self._credentials.after_refusal(request.url, login)
        if not other:
            return response
        response.close()
        return super().send(_signed(request, other), *args, **options)

    def _proxies(self, server: str) -> dict[str, str]:
        if self._settings.proxy:
            return {"all": self._settings.proxy}
        if not self._settings.proxy_variables:
            return {}
        return requests.utils.get_environ_proxies(server)

    def _context(self, trust: Trust) -> ssl.SSLContext:
        return self._once(trust, lambda: context_for(trust, self._settings))

    def build_connection_pool_key_attributes(
        self, request: Any, verify: Any, cert: Any = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        if host["scheme"] != "https":
            return host, pool
        if not verify:
            warnings.simplefilter("ignore", InsecureRequestWarning)
            pool["ssl_context"] = self._context(Trust.NOTHING)
        elif origin(request.url) in self._needs_system:
            pool["ssl_context"] = self._context(Trust.SYSTEM)
        else:
            pool["ssl_context"] = self._context(Trust.FILES)
        return host, pool

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        if proxy.lower().startswith("https:"):
            options["proxy_ssl_context"] = self._context(Trust.SYSTEM)
        return super().proxy_manager_for(proxy, **options)

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        """The context has the certificates. requests would load its own for each connection."""


def _signed(request: requests.PreparedRequest, login: Login | None) -> requests.PreparedRequest:
    """A copy carries the login, so that a redirect cannot take it to another server."""
    if not login:
        return request
    signed = request.copy()
    signed.headers["Authorization"] = login.header
    return signed
