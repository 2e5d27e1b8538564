"""How to reach servers."""

from __future__ import annotations

from dataclasses import dataclass
from urllib.parse import urlsplit


@dataclass(frozen=True)
class NetworkSettings:
    """How to reach servers, as pip's configuration has it."""

    offline: bool = False
    cert: str | None = None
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
        parts = urlsplit(url)
        return parts.hostname in self.trusted_hosts or parts.netloc in self.trusted_hosts
