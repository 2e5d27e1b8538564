"""Logins from URLs, netrc and keyring, each kept for the server that it belongs to.

A URL outside this module holds no secret. It may hold a ``${VARIABLE}`` that stands for one.
"""

from __future__ import annotations

import os
import re
import threading
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from cudaresolve.errors import InputError

VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_USER_INFO = re.compile(r"([A-Za-z][\w+.-]*://)([^/\s]*)@")
_ONLY_VARIABLES = re.compile(rf"([^:]*:)?{VARIABLE.pattern}")


class Login(NamedTuple):
    user: str
    password: str


def bare(text: str) -> str:
    """Text whose URLs have no login. An SSH user's name is a part of the address, and stays."""

    def strip(found: re.Match[str]) -> str:
        user = found[2].partition(":")[0]
        return f"{found[1]}{user}@" if found[1].endswith("ssh://") else found[1]

    return _USER_INFO.sub(strip, text) if "@" in text else text


def without_credentials(url: str) -> str:
    """A user's URL as a lock may hold it. A login stays where a ``${VARIABLE}`` is its secret."""
    found = _USER_INFO.match(url)
    return url if found and _ONLY_VARIABLES.fullmatch(found[2]) else bare(url)


def inert(url: str) -> str:
    """A URL from outside, in a form in which neither pip nor we would expand a variable."""
    return url.replace("${", "%24%7B")


def origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.lower()}"


class Credentials:
    def __init__(self, use_keyring: bool = True):
        self._use_keyring = use_keyring
        self._logins: dict[str, dict[str, Login]] = {}
        self._variables: dict[str, str] = {}
        self._asked: set[str] = set()
        self._lock = threading.Lock()

    def adopt(self, url: str) -> str:
        """Keep the secrets of a URL that the user gave, and return it without its login."""
        for name in VARIABLE.findall(url):
            if value := os.environ.get(name):
                self._variables[f"${{{name}}}"] = value
        clean = bare(url)
        try:
            urlsplit(clean).port  # noqa: B018  # Reading it validates it.
        except ValueError:
            raise InputError(
                f"a URL that starts with {url.partition('://')[0]}:// has no valid host and port",
                hints=["in a password, write / as %2F, # as %23, ? as %3F and a space as %20"],
            ) from None
        if clean != url and (found := _USER_INFO.match(url)):
            user, _, password = self.expand(found[2]).partition(":")
            login = Login(unquote(user), unquote(password))
            plain = clean.removeprefix("git+")
            self._logins.setdefault(origin(plain), {})[plain] = login
        return clean

    def expand(self, url: str) -> str:
        for variable, value in self._variables.items():
            url = url.replace(variable, value)
        return url

    def conceal(self, text: str) -> str:
        """Outside text with no login in it, and with variables in place of their values."""
        text = bare(inert(text))
        for variable, value in self._variables.items():
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])", variable, text)
        return text

    def may_conceal(self, text: str) -> bool:
        """A quick test, which is False only where `conceal` would change nothing."""
        return bool(self._variables) or "@" in text or "$" in text

    def login(self, url: str) -> Login | None:
        """That of the nearest URL on the same server, or else netrc's for this very host."""
        if known := self._logins.get(origin(url)):
            return known[max(known, key=lambda given: _shared(given, url))]
        return self._netrc.get(urlsplit(url).hostname or "")

    def restore(self, url: str) -> str:
        """The URL with its secrets, for the environment of a tool that must fetch it."""
        if login := self.login(url):
            user_info = ":".join(quote(part, safe="") for part in login)
            url = url.replace("://", f"://{user_info}@", 1)
        return self.expand(url)

    @cached_property
    def _netrc(self) -> dict[str, Login]:
        named = os.environ.get("NETRC")
        paths = [Path(named)] if named else [Path.home() / ".netrc", Path.home() / "_netrc"]
        for path in filter(os.path.isfile, paths):
            import netrc

            # As in pip, a file that cannot be read supplies nothing.
            with suppress(OSError, ValueError, netrc.NetrcParseError):
                hosts = netrc.netrc(path).hosts.items()
                return {host: Login(row[0] or row[1] or "", row[2] or "") for host, row in hosts}
        return {}

    def after_refusal(self, url: str, refused: Login | None) -> Login | None:
        """Another login to try. The keyring is asked once for each server."""
        server = origin(url)
        with self._lock:
            if self._use_keyring and server not in self._asked:
                self._asked.add(server)
                known = self._logins.get(server, {})
                # An index's URL is its pages' less the project's name.
                services = [*known, url.rstrip("/").rpartition("/")[0] + "/", urlsplit(url).netloc]
                for service in dict.fromkeys(services):
                    if found := _from_keyring(service, refused.user if refused else None):
                        self._logins[server] = dict.fromkeys(known or [server], found)
                        break
        login = self.login(url)
        return login if login != refused else None


def _shared(one: str, other: str) -> int:
    """How many leading parts two URLs have in common."""
    return sum(takewhile(bool, map(str.__eq__, one.split("/"), other.split("/"))))


def _from_keyring(service: str, user: str | None) -> Login | None:
    """Through the command, which sees the user's backends wherever this tool is installed."""
    import json
    import shutil
    import subprocess

    program = shutil.which("keyring")
    if not program:
        return None
    words = ["get", service, user] if user else ["--mode=creds", "--output=json", "get", service]
    with suppress(OSError, ValueError, KeyError, subprocess.SubprocessError):
        answer = subprocess.run(
            [program, *words], stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=60
        ).stdout
        if user:
            return Login(user, answer.decode().rstrip("\r\n"))
        return Login(json.loads(answer)["username"], json.loads(answer)["password"])
    return None
