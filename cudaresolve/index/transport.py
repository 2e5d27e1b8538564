"""One request to one server: connections, certificates and proxies. Imported on first use."""

from __future__ import annotations

import base64
import os
import socket
import ssl
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from weakref import WeakSet

import requests
from requests.adapters import HTTPAdapter

from cudaresolve import __version__
from cudaresolve.errors import InputError
from cudaresolve.index.credentials import Login, origin

if TYPE_CHECKING:
    from cudaresolve.index.http import NetworkSettings

_HEADERS = {
    "User-Agent": f"cudaresolve/{__version__}",
    "Accept": "*/*",
    "Accept-Encoding": "gzip, deflate",
}


class _Route(HTTPAdapter):
    """The way to one server. Its connections share a context, so certificates load only once."""

    def __init__(self, size: int, context: ssl.SSLContext | None, proxies: dict[str, str]):
        super().__init__(pool_maxsize=size)
        self.proxies = proxies
        self._context = context
        self._sockets: WeakSet[socket.socket] = WeakSet()

    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **kwargs)
        if "ConnectionCls" not in vars(pool):
            sockets, base = self._sockets, type(pool).ConnectionCls

            def connect(connection: Any) -> None:
                base.connect(connection)
                sockets.add(connection.sock)

            pool.ConnectionCls = type(base.__name__, (base,), {"connect": connect})
        return pool

    def close(self) -> None:
        """Also wakes each thread that is waiting for this server, so that the process can end."""
        with suppress(RuntimeError):  # A connection was made meanwhile.
            for connection in list(self._sockets):
                with suppress(OSError, TypeError):
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)
        super().close()

    def build_connection_pool_key_attributes(
        self, request: Any, verify: Any, cert: Any = None
    ) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, True)
        context = self._context
        return host, {"ssl_context": context, "cert_reqs": context.verify_mode} if context else pool

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        """The context has settled this."""


class Transport:
    def __init__(self, settings: NetworkSettings, connections: int):
        self._settings = settings
        self._connections = connections
        self._routes: dict[str, _Route] = {}
        self._lock = threading.Lock()

    def send(self, url: str, headers: Mapping[str, str], login: Login | None) -> requests.Response:
        """The response with its body unread. Nothing is retried or followed."""
        request = requests.PreparedRequest()
        request.prepare_method("GET")
        request.prepare_url(url, None)
        request.prepare_headers({**_HEADERS, **headers})
        if login:
            token = base64.b64encode(":".join(login).encode()).decode()
            request.headers["Authorization"] = f"Basic {token}"
        route = self._route(origin(url))
        return route.send(request, True, self._settings.timeout, proxies=route.proxies)

    def _route(self, server: str) -> _Route:
        with self._lock:
            if server not in self._routes:
                parts, proxy = urlsplit(server), self._settings.proxy
                trusted = {parts.hostname, parts.netloc} & set(self._settings.trusted_hosts)
                context = None
                if parts.scheme == "https":
                    context = self._trusting if trusted else self._verifying
                proxies = {"all": proxy} if proxy else requests.utils.get_environ_proxies(server)
                self._routes[server] = _Route(self._connections, context, proxies)
            return self._routes[server]

    def _context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if path := self._settings.client_cert:
            try:
                context.load_cert_chain(os.path.expanduser(path))
            except OSError as error:
                raise InputError(f"cannot use the client-cert {path}: {error.strerror}") from error
        return context

    @cached_property
    def _verifying(self) -> ssl.SSLContext:
        context, env = self._context(), os.environ.get
        named = self._settings.cert or env("REQUESTS_CA_BUNDLE") or env("CURL_CA_BUNDLE")
        if not named:
            context.load_default_certs()
        path = os.path.expanduser(named or requests.utils.DEFAULT_CA_BUNDLE_PATH)
        try:
            context.load_verify_locations(*(None, path) if os.path.isdir(path) else (path, None))
        except OSError as error:
            raise InputError(f"cannot use the certificates in {path}: {error.strerror}") from error
        return context

    @cached_property
    def _trusting(self) -> ssl.SSLContext:
        import warnings

        from urllib3.exceptions import InsecureRequestWarning

        warnings.simplefilter("ignore", InsecureRequestWarning)
        context = self._context()
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        return context

    def close(self) -> None:
        for route in list(self._routes.values()):
            route.close()
