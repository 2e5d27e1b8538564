"""One request to one server: connections, certificates and proxies. Imported on first use."""

from __future__ import annotations

import os
import socket
import ssl
import threading
import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3.exceptions import ConnectTimeoutError, InsecureRequestWarning

from cudaresolve._version import __version__
from cudaresolve.errors import InputError
from cudaresolve.net.credentials import Login, origin
from cudaresolve.net.settings import NetworkSettings
from cudaresolve.net.workers import Once

_HEADERS = {
    "User-Agent": f"cudaresolve/{__version__}",
    "Accept": "*/*",
    "Accept-Encoding": "gzip, deflate",
}
_UNREAD: dict[str, Any] = {"retries": False, "redirect": False, "preload_content": False}


class _ServerPools:
    """The connections to one server, whose name is looked up once.

    A resolver may drop some of a burst of lookups, and each one dropped costs five seconds.
    """

    def __init__(self, server: str, size: int, context: ssl.SSLContext | None):
        self._place = urllib3.util.parse_url(server)
        self._size = size
        self._context = context
        self._lock = threading.Lock()
        self._pools: list[urllib3.HTTPConnectionPool] = []

    def _look_up(self) -> list[urllib3.HTTPConnectionPool]:
        """A pool for each of the server's addresses."""
        host = (self._place.host or "").strip("[]")
        port = self._place.port or (443 if self._context else 80)
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        addresses = dict.fromkeys(str(row[4][0]) for row in found)
        if not self._context:
            return [urllib3.HTTPConnectionPool(a, port, maxsize=self._size) for a in addresses]
        tls: dict[str, Any] = {"ssl_context": self._context, "cert_reqs": self._context.verify_mode}
        return [
            urllib3.HTTPSConnectionPool(a, port, maxsize=self._size, server_hostname=host, **tls)
            for a in addresses
        ]

    def send(self, url: str, headers: dict[str, str], timeout: float) -> urllib3.BaseHTTPResponse:
        with self._lock:
            self._pools = pools = self._pools or self._look_up()
        path = urllib3.util.parse_url(url).request_uri
        headers["Host"] = self._place.netloc or ""
        for number, pool in enumerate(pools[:-1]):
            try:
                return pool.urlopen("GET", path, headers=headers, timeout=timeout, **_UNREAD)
            except ConnectTimeoutError:  # It stands for every failure to connect.
                self._pools = pools[number + 1 :] + pools[: number + 1]
        return pools[-1].urlopen("GET", path, headers=headers, timeout=timeout, **_UNREAD)

    def close(self) -> None:
        for pool in self._pools:
            pool.close()


class _Proxied:
    """The connections to one server through a proxy."""

    def __init__(self, proxy: str, size: int, context: ssl.SSLContext | None):
        place = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        login = urllib3.make_headers(proxy_basic_auth=unquote(place.auth or "") or None)
        tls: dict[str, Any] = {}
        if context:
            tls = {"ssl_context": context, "cert_reqs": context.verify_mode}
        address = place._replace(auth=None).url
        self._manager = urllib3.ProxyManager(address, proxy_headers=login, maxsize=size, **tls)

    def send(self, url: str, headers: dict[str, str], timeout: float) -> urllib3.BaseHTTPResponse:
        return self._manager.urlopen("GET", url, headers=headers, timeout=timeout, **_UNREAD)

    def close(self) -> None:
        self._manager.clear()


class Transport:
    """Sends single requests. All connections share a context, so certificates load only once."""

    def __init__(self, settings: NetworkSettings, connections: int):
        self._settings = settings
        self._connections = connections
        self._once = Once()
        self._routes: list[_ServerPools | _Proxied] = []

    def send(
        self, url: str, headers: Mapping[str, str], login: Login | None
    ) -> urllib3.BaseHTTPResponse:
        """Return the response with its body unread. Nothing is retried or followed."""
        sent = {**_HEADERS, **headers}
        if login:
            sent["Authorization"] = login.header
        server = origin(url)
        route = self._once(server, lambda: self._route(server))
        return route.send(url, sent, self._settings.timeout)

    def _route(self, server: str) -> _ServerPools | _Proxied:
        parts, context = urlsplit(server), None
        if parts.scheme == "https":
            trusted = self._settings.trusts(server)
            context = self._once(trusted, self._trusting if trusted else self._verifying)
        proxy = self._settings.proxy
        if not proxy and self._settings.proxy_variables and not proxy_bypass(parts.netloc):
            proxy = self._proxies.get(parts.scheme) or self._proxies.get("all")
        if proxy:
            self._routes.append(route := _Proxied(proxy, self._connections, context))
            return route
        self._routes.append(direct := _ServerPools(server, self._connections, context))
        return direct

    @cached_property
    def _proxies(self) -> dict[str, str]:
        return getproxies()

    def _context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if path := self._settings.client_cert:
            try:
                context.load_cert_chain(os.path.expanduser(path))
            except OSError as error:
                raise InputError(f"cannot use the client-cert {path}: {error.strerror}") from error
        return context

    def _verifying(self) -> ssl.SSLContext:
        context, env = self._context(), os.environ.get
        path = self._settings.cert or env("REQUESTS_CA_BUNDLE") or env("CURL_CA_BUNDLE")
        if not path:
            import certifi

            context.load_default_certs()
            path = certifi.where()
        path = os.path.expanduser(path)
        try:
            context.load_verify_locations(*(None, path) if os.path.isdir(path) else (path, None))
        except OSError as error:
            raise InputError(f"cannot use the certificates in {path}: {error.strerror}") from error
        return context

    def _trusting(self) -> ssl.SSLContext:
        warnings.simplefilter("ignore", InsecureRequestWarning)
        context = self._context()
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        return context

    def close(self) -> None:
        """Close every idle connection."""
        for route in list(self._routes):
            route.close()
