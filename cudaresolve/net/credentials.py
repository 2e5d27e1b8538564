"""The secrets in URLs, each kept for the server that it belongs to.

The user's inputs hold URLs as they were written. `Credentials.adopt` takes the secrets out of one
before it is used, and leaves a ``${VARIABLE}`` where one stood in its path or its query.
"""

from __future__ import annotations

import hashlib
import os
import re
import threading
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from cudaresolve import data
from cudaresolve.errors import InputError
from cudaresolve.net.logins import Login as Login
from cudaresolve.net.logins import from_keyring, from_netrc

VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
HIDDEN = re.compile(r"\$\{HIDDEN_[0-9A-F]{8}\}")
"""Stands for a part of a configured index's path, which may be a token. No installer knows it."""
QUERY_TOKEN = re.compile(r"\$\{(URL_TOKEN_[0-9A-F]{6})\}")
"""Stands for a token in a URL's query. pip and uv fill it in from the variable of that name."""
_WITH_QUERY = re.compile(r"(https?://[^\s?#]{1,4000})\?([^\s#'\"]+)")
_SECRET_KEY = re.compile(r"token|secret|passw|credential|auth|signature|(^|api|[-_])(key|sig)$")
_URL = re.compile(r"https?://[^\s,]+")
_TOOL_VARIABLE = re.compile(r"(PIP|UV|POETRY|CUDARESOLVE|CONDA|GITHUB|GH)_|\w+_PROXY$", re.I)
_STARS = "****"
_SHORTEST = 6
_PLAIN_WORD = re.compile(r".{0,7}|[a-z_.+-]{0,20}")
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


def without_login(url: str) -> str:
    """A URL without its login, which stays only where a ``${VARIABLE}`` is its secret."""
    found = _USER_INFO.match(url)
    return url if found and _ONLY_VARIABLES.fullmatch(found[2]) else bare(url)


def without_credentials(text: str) -> str:
    """A URL that the user wrote, or a line that holds one, as a lock or a message may show it."""
    return _name_tokens(without_login(text), {})


def _name_tokens(text: str, values: dict[str, str]) -> str:
    """Put a variable in place of each token in a URL's query, and note its value in `values`."""

    def renamed(url: re.Match[str]) -> str:
        fields = url[2].split("&")
        for place, field in enumerate(fields):
            key, _, value = field.partition("=")
            if value and _SECRET_KEY.search(key.lower()) and not VARIABLE.match(value):
                # The name depends on the address alone, so a new token changes no lock.
                name = f"${{URL_TOKEN_{_digest(f'{bare(url[1])}?{key}')[:6]}}}"
                values[name] = value
                fields[place] = f"{key}={name}"
        return f"{url[1]}?{'&'.join(fields)}"

    return _WITH_QUERY.sub(renamed, text) if "?" in text else text


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest().upper()


def inert(url: str) -> str:
    """Put a URL from outside in a form in which neither pip nor we would expand a variable."""
    return _VARIABLE_START.sub(r"%24\1%7B", url) if "$" in url else url


def origin(url: str) -> str:
    """The scheme, host and port of a URL. Some servers spell out the usual port, and it goes."""
    scheme, _, rest = url.lower().partition("://")
    server = re.split("[/?#]", rest, maxsplit=1)[0].rpartition("@")[2]
    return f"{scheme}://{server.removesuffix(':443' if scheme == 'https' else ':80')}"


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
        url = _name_tokens(url, self._variables)
        if unset := QUERY_TOKEN.search(self.expand(url)):
            raise InputError(
                f"the variable {unset[1]} is not set",
                hints=[f"set it to the token that belongs in {bare(url)}"],
            )
        if (whole := VARIABLE.match(url)) and whole[0] in self._variables:
            start = self.hide_path(self._variables[whole[0]])
            self._spellings[bare(start)] = whole[0]
            url = start + url[whole.end() :]
        real = self.expand(url)
        _check_server(real)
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
            name = f"${{HIDDEN_{_digest(part[0])[:8]}}}"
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

    def conceal(self, text: str, reached_by: str) -> str:
        """Take logins out of a server's link, and put variables in place of their values.

        `reached_by` is the URL that was asked for. Only its variables count.
        """
        names = re.findall(r"\$\{\w+\}", reached_by)
        meaning = {self._variables[name]: name for name in names if name in self._variables}
        return _replaced(bare(inert(text)), meaning)

    def blank(self, text: str) -> str:
        """Any text, such as a program's output, without the secrets that this run knows of."""
        passwords = list(self._environment.passwords)
        logins = [*self._netrc.values()]
        for known in list(self._logins.values()):
            logins += known.values()
        for login in logins:
            passwords += [login.password or login.user, login.header.partition(" ")[2]]
        values = [*self._environment.path_parts, *self._variables.values()]
        # A short password or a plain word may also stand in a text for its own sake.
        anywhere = [word for word in passwords if len(word) >= _SHORTEST]
        anywhere += [word for word in values if not _PLAIN_WORD.fullmatch(word)]
        text = _replaced(bare(text), _as_stars(anywhere))
        return _URL.sub(lambda url: _without_parts(url[0], values), text)

    def tokens(self) -> dict[str, str]:
        """The variables that an installer needs for the URLs whose query held a token."""
        named = self._variables.items()
        return {name[2:-1]: value for name, value in named if QUERY_TOKEN.match(name)}

    def identity(self, key: str) -> str:
        """A key for the cache that changes with its variables' values, and does not hold them."""
        real = self.expand(key)
        return key if real == key else f"{key} {hashlib.sha256(real.encode()).hexdigest()}"

    def login(self, url: str) -> Login | None:
        """That of the nearest URL on the same server, or else netrc's for this very host."""
        url = bare(self.expand(url))
        server = origin(url)
        # A login for a plain address follows that server's own redirect to HTTPS.
        known = self._logins.get(server) or self._logins.get(server.replace("https:", "http:"))
        if known:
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
        return from_netrc()

    @cached_property
    def _environment(self) -> _Secrets:
        return _in_environment()

    def require_login(self, url: str) -> None:
        """Find a login before a server is asked, for one that would not refuse a stranger."""
        login = self.login(url)
        if not (login and login.password):
            login = self.after_refusal(bare(self.expand(url)), login) or login
        if not login:
            raise InputError(
                f"the index at {origin(url)} is set to be asked with a login, and there is none",
                hints=["put it in UV_INDEX_<NAME>_USERNAME and _PASSWORD, netrc or your keyring"],
            )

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
                    if found := from_keyring(service, refused.user if refused else None):
                        self._logins[server] = dict.fromkeys(known or [server], found)
                        break
        login = self.login(url)
        return login if login != refused else None


def _check_server(url: str) -> None:
    """Refuse a URL whose password has cut it short, since a message would quote that password."""
    try:
        urlsplit(bare(url)).port  # noqa: B018  # Reading it validates it.
        is_valid = not _CUT_LOGIN.match(url)
    except ValueError:
        is_valid = False
    if not is_valid:
        raise InputError(
            f"a URL that starts with {url.partition('://')[0]}:// has no valid host and port",
            hints=["in a password, write / as %2F, # as %23, ? as %3F and a space as %20"],
        )


def _shared(one: str, other: str) -> int:
    """How many leading parts the paths of two URLs have in common."""
    return sum(
        takewhile(bool, map(str.__eq__, one.split("/")[3:], other.split("/")[3:], strict=False))
    )


def _replaced(text: str, replacements: dict[str, str]) -> str:
    """A text with each of these words replaced, the longest first."""
    present = sorted((word for word in replacements if word in text), key=len, reverse=True)
    if not present:
        return text
    pattern = rf"(?<![A-Za-z0-9])(?:{'|'.join(map(re.escape, present))})(?![A-Za-z0-9])"
    return re.sub(pattern, lambda found: replacements[found[0]], text)


def _as_stars(secrets: list[str]) -> dict[str, str]:
    """A program may print a secret with its escapes, or without them."""
    spellings = [(word, quote(word, safe="", errors="replace"), unquote(word)) for word in secrets]
    return {word: _STARS for words in spellings for word in words}


def _without_parts(url: str, secrets: list[str]) -> str:
    return re.sub(r"(?<=[/=])[^/?&=#]+", lambda p: _STARS if p[0] in secrets else p[0], url)


class _Secrets(NamedTuple):
    passwords: list[str]
    path_parts: list[str]


def _in_environment() -> _Secrets:
    """What the variables of package tools hold. Their programs inherit these, used by us or not."""
    found = _Secrets([], [])
    for name, value in os.environ.items():
        if not _TOOL_VARIABLE.match(name):
            continue
        if name.endswith(("_PASSWORD", "_TOKEN")):
            found.passwords.append(value)
        for url in _URL.findall(value):
            if login := _USER_INFO.match(url):
                found.passwords.append(login[2].rpartition(":")[2])
            parts = re.split("[/?&=#]", bare(url))[3:]
            found.path_parts.extend(filter(may_be_secret, parts))
    return found
