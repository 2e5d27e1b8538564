"""Logins from URLs, netrc and keyring, each kept for the server that it belongs to.

A URL outside this module holds no secret. It may hold a ``${VARIABLE}`` that stands for one.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
import re
import threading
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from cudaresolve import data
from cudaresolve.errors import InputError

VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
HIDDEN = re.compile(r"\$\{HIDDEN_[0-9A-F]{8}\}")
"""Stands for a part of a configured index's path, which may be a token. No installer knows it."""
_USER_INFO = re.compile(r"(?<![\w+.-])([A-Za-z][\w+.-]{0,20}://)([^/\n]{0,4000})@")
_BARE_LOGIN = re.compile(r"""(?<![^\s'"=])[^\s:/@'"=]{1,200}:[^\s/@]{1,4000}@(?=\w)""")
_BARE_TOKEN = re.compile(r"""(?<![^\s'"=])[^\s/@'"=]{1,4000}@(?=[\w.-]+(/|:\d))""")
# Quotes and backslashes between the two characters vanish when a line is split into words.
_VARIABLE_START = re.compile(r"\$([^\w$]*)\{")
_ONLY_VARIABLES = re.compile(rf"([^:]*:)?{VARIABLE.pattern}")
# Where a password holds a slash, its start looks like a port, and the user's name like a host.
_CUT_LOGIN = re.compile(
    r"\w+://(?!localhost)[^/.@\[]+:\d*[/?#].*@|https?://[^/:]*:[^/]*/.*@[\w-]+\.[\w.:-]+/"
)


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


def bare(text: str) -> str:
    """Take the login out of each URL in a text. An SSH user's name is no secret, and stays."""

    def strip(found: re.Match[str]) -> str:
        user = found[2].partition(":")[0]
        return f"{found[1]}{user}@" if found[1].endswith("ssh://") else found[1]

    return _BARE_LOGIN.sub("", _USER_INFO.sub(strip, text)) if "@" in text else text


def masked(text: str) -> str:
    """Make input that was not understood fit to quote: of each URL, only the server is left."""
    text = _BARE_TOKEN.sub("", re.sub(r"(:/{1,2})[^\n]{0,4000}@", r"\1", text))
    return re.sub(r"(://[^/\s?#]*)[/?#][^\s'\"]+", r"\1/...", bare(text))


def without_credentials(url: str) -> str:
    """A user's URL as a lock may hold it. A login stays where a ``${VARIABLE}`` is its secret."""
    found = _USER_INFO.match(url)
    return url if found and _ONLY_VARIABLES.fullmatch(found[2]) else bare(url)


def inert(url: str) -> str:
    """Put a URL from outside in a form in which neither pip nor we would expand a variable."""
    return _VARIABLE_START.sub(r"%24\1%7B", url) if "$" in url else url


def origin(url: str) -> str:
    """The scheme, host and port of a URL."""
    scheme, _, rest = url.partition("://")
    return f"{scheme}://{re.split('[/?#]', rest, maxsplit=1)[0]}".lower()


def may_be_secret(part: str) -> bool:
    """Whether one part of an index's path is anything but the words that such paths are made of."""
    ordinary = data.table("sources")["paths"]["ordinary"]
    words = re.split(r"[-_.+]", part)
    return not all(w in ordinary or re.fullmatch(r"(cu|v)?\d{0,3}", w) for w in words)


class Credentials:
    """The secrets of one run."""

    def __init__(self, use_keyring: bool = True):
        self._use_keyring = use_keyring
        self._logins: dict[str, dict[str, Login]] = {}
        self._variables: dict[str, str] = {}
        self._spellings: dict[str, str] = {}
        self._asked: set[str] = set()
        self._lock = threading.Lock()

    def adopt(self, url: str) -> str:
        """Keep the secrets of a URL that the user gave, and return it without its login."""
        for name in VARIABLE.findall(url):
            if value := os.environ.get(name):
                self._variables[f"${{{name}}}"] = value
        if (whole := VARIABLE.match(url)) and whole[0] in self._variables:
            start = self.hide_path(self._variables[whole[0]])
            self._spellings[bare(start)] = whole[0]
            url = start + url[whole.end() :]
        real = self.expand(url)
        try:
            urlsplit(bare(real)).port  # noqa: B018  # Reading it validates it.
            if _CUT_LOGIN.match(real):
                raise ValueError
        except ValueError:
            raise InputError(
                f"a URL that starts with {real.partition('://')[0]}:// has no valid host and port",
                hints=["in a password, write / as %2F, # as %23, ? as %3F and a space as %20"],
            ) from None
        if bare(real) != real and (found := _USER_INFO.match(real)):
            user, _, password = found[2].partition(":")
            self.add_login(bare(real).removeprefix("git+"), Login(unquote(user), unquote(password)))
        return bare(url)

    def add_login(self, url: str, login: Login) -> None:
        """Use a login for this URL, and for others on its server that have none nearer."""
        self._logins.setdefault(origin(url), {})[url] = login

    def hide_path(self, url: str) -> str:
        """Put placeholders for the parts of a configured URL's path that may be tokens."""
        found = re.fullmatch(r"((?:git\+)?https?://[^/]*)(/.*)", url)
        if not found:
            return url

        def hide(part: re.Match[str]) -> str:
            if part[0].endswith((".whl", ".tar.gz", ".html")) or not may_be_secret(part[0]):
                return part[0]
            name = f"${{HIDDEN_{hashlib.sha256(part[0].encode()).hexdigest()[:8].upper()}}}"
            self._variables[name] = part[0]
            return name

        return found[1] + re.sub(r"[^/?&=#]+", hide, found[2])

    def expand(self, url: str) -> str:
        """Put back the value of each variable that the user's own URLs have named."""
        if "${" not in url:
            return url
        return VARIABLE.sub(lambda found: self._variables.get(found[0], found[0]), url)

    def spell(self, url: str) -> str:
        """Write a URL as the user did, where its whole start came from one variable."""
        for start, variable in self._spellings.items():
            if url.startswith(start):
                return variable + url[len(start) :]
        return url

    def conceal(self, text: str, reached_by: str | None = None) -> str:
        """Take logins out of outside text, and put variables in place of their values.

        For what a server sent, `reached_by` is the URL asked for. Only its variables count.
        """
        text = bare(inert(text))
        names = self._variables if reached_by is None else re.findall(r"\$\{\w+\}", reached_by)
        meaning = {self._variables[name]: name for name in names if name in self._variables}
        if not meaning:
            return text
        values = "|".join(map(re.escape, sorted(meaning, key=len, reverse=True)))
        pattern = rf"(?<![A-Za-z0-9])(?:{values})(?![A-Za-z0-9])"
        return re.sub(pattern, lambda found: meaning[found[0]], text)

    def identity(self, key: str) -> str:
        """A key for the cache that changes with its variables' values, and does not hold them."""
        real = self.expand(key)
        return key if real == key else f"{key} {hashlib.sha256(real.encode()).hexdigest()}"

    def login(self, url: str) -> Login | None:
        """That of the nearest URL on the same server, or else netrc's for this very host."""
        url = bare(self.expand(url))
        if known := self._logins.get(origin(url)):
            return known[max(known, key=lambda given: _shared(given, url))]
        return self._netrc.get(urlsplit(url).hostname or "") if self._netrc else None

    def restore(self, url: str) -> str:
        """The URL with its secrets, for the environment of a tool that must fetch it."""
        url = bare(self.expand(url))
        if login := self.login(url):
            user_info = ":".join(quote(part, safe="") for part in login[:2])
            url = url.replace("://", f"://{user_info}@", 1)
        return url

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
        """Find another login to try. The keyring is asked once for each server."""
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
    """Ask the command, which sees the user's backends wherever this tool is installed."""
    from cudaresolve import process

    words = ["get", service, user] if user else ["--mode=creds", "--output=json", "get", service]
    done = process.run(["keyring", *words], timeout=60)
    if done.ok and user:
        return Login(user, done.output.rstrip("\r\n"))
    with suppress(ValueError, KeyError):
        return Login(json.loads(done.output)["username"], json.loads(done.output)["password"])
    return None
