"""How to reach servers."""

from __future__ import annotations

from dataclasses import dataclass
from urllib.parse import urlsplit

CONNECTIONS = 32
MAX_WAIT = 120
"""The longest wait, in seconds, that a server may ask for before a retry."""


@dataclass(frozen=True)
class NetworkSettings:
    """How to reach servers, as pip's configuration has it."""

    offline: bool = False
    cert: str | None = None
    """A file or a folder of authorities, which are trusted beside the system's."""
    client_cert: str | None = None
    proxy: str | None = None
    trusted_hosts: tuple[str, ...] = ()
    timeout: float = 30
    retries: int = 4
    keyring: bool = True
    proxy_variables: bool = True
    """Whether HTTPS_PROXY and its like apply."""

    def trusts(self, url: str) -> bool:
        """Whether the user has said that this server needs no certificate."""
        if not self.trusted_hosts:
            return False
        parts = urlsplit(url)
        port = parts.port or (443 if parts.scheme == "https" else 80)
        for text in self.trusted_hosts:
            # uv allows a scheme here, and "*" for every server.
            host = text.lower().rpartition("://")[2].rstrip("/").replace("[", "").replace("]", "")
            if host in ("*", parts.hostname, f"{parts.hostname}:{port}"):
                return True
        return False
