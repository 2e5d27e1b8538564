"""The logins that are kept outside URLs: in netrc, and in the user's keyring."""

from __future__ import annotations

import base64
import json
import os
from pathlib import Path
from typing import NamedTuple


class Login(NamedTuple):
    """A user's name and password, or a token with no name."""

    user: str
    password: str
    is_token: bool = False

    @property
    def header(self) -> str:
        """The value of the Authorization header."""
        if self.is_token:
            return f"Bearer {self.password}"
        return "Basic " + base64.b64encode(f"{self.user}:{self.password}".encode()).decode()


def from_netrc() -> dict[str, Login]:
    """The logins of the user's netrc file, by host."""
    named = os.environ.get("NETRC")
    paths = [Path(named).expanduser()] if named else [Path.home() / n for n in (".netrc", "_netrc")]
    for path in filter(os.path.isfile, paths):
        import netrc

        try:
            hosts = netrc.netrc(path).hosts
        except OSError, ValueError, netrc.NetrcParseError:
            continue  # As in pip, a file that cannot be read supplies nothing.
        return {
            host: Login(user or account or "", password or "")
            for host, (user, account, password) in hosts.items()
        }
    return {}


def from_keyring(service: str, user: str | None) -> Login | None:
    """Ask the command, which sees the user's backends wherever this tool is installed."""
    from cudaresolve import process

    if user:
        done = process.run(["keyring", "get", service, user], timeout=60)
        return Login(user, done.output.rstrip("\r\n")) if done.ok else None
    done = process.run(["keyring", "--mode=creds", "--output=json", "get", service], timeout=60)
    try:
        answer = json.loads(done.output)
        return Login(answer["username"], answer["password"])
    except ValueError, KeyError:
        return None
