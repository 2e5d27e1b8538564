"""The lines of a requirements file, in the syntax that pip reads.

Errors are ValueErrors, for the caller to place. A message may quote a URL with its login.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from cudaresolve.dependencies import applies
from cudaresolve.index.files import ARCHIVES, filename_of
from cudaresolve.net.credentials import QUERY_TOKEN, VARIABLE
from cudaresolve.net.remote import local_path
from cudaresolve.target.host import PLATFORMS, Host

MAX_LINE = 1 << 20
_COMMENT = re.compile(r"(^|\s)#.*")
_URL = re.compile(r"[a-zA-Z][\w+.-]{1,20}://|file:|(git\+)?\$\{")
_REMOTE = re.compile(r"(?<!\S)\S{0,40}(https?|ssh|git)://")
_SPACES = re.compile(r"\s{2,}")
_NAMED = re.compile(r"([\w.-]+\s*(?:\[[^\]]*\])?)\s*@\s*(.+)")
_ANY_HOST = Host((3, 12), PLATFORMS[0])
_SCHEMES = ("http", "https", "file", "git+https", "git+http", "git+ssh", "git+file", "git+git")

_SHORT = {"-i": "index-url", "-f": "find-links", "-r": "requirement", "-c": "constraint"}
_SHORT |= {"-e": "editable", "-C": "config-settings"}
_SWITCHES = ("no-index", "pre", "prefer-binary", "require-hashes", "no-require-hashes")
_VALUED = (
    *_SHORT.values(),
    *("extra-index-url", "pypi-url", "trusted-host", "no-binary", "only-binary", "hash"),
    *("use-feature", "all-releases", "only-final"),
)


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each with the number of its first line; continuations joined, and comments gone."""
    first, pieces = 0, list[str]()
    for number, line in enumerate([*re.split(r"\r|\n", text), ""], 1):
        first = first if pieces else number
        line = line.lstrip("\ufeff").rstrip()  # Files that were joined keep a mark each.
        if line.endswith("\\") and not line.lstrip().startswith("#"):
            pieces.append(line[:-1])
            continue
        whole = "".join(pieces) + (f" {line}" if line.startswith("#") else line)
        pieces = []
        if whole := _COMMENT.sub("", whole).strip():
            yield first, _SPACES.sub(_shortened, whole)


def _shortened(run: re.Match[str]) -> str:
    """A few spaces may be part of a path. A long run of them can only be padding."""
    return run[0] if len(run[0]) < 8 else " "


def expand(line: str) -> str:
    """Fill in ${VARIABLES}, except in a server's URL: any of those may be a secret."""

    def value(found: re.Match[str]) -> str:
        if QUERY_TOKEN.match(found[0]):
            return found[0]  # We wrote it, and its value is needed only to fetch the URL.
        if not (text := os.environ.get(found[1])):
            raise ValueError(f"the variable {found[1]} is not set")
        return text

    def word(found: re.Match[str]) -> str:
        whole = VARIABLE.sub(value, found[0])
        return found[0] if _REMOTE.match(whole) and len(whole.split()) == 1 else whole

    return re.sub(r"\S+", word, line) if "${" in line else line


def revealed(url: str) -> str:
    """A URL with its variables filled in, from which to read a file's name."""
    return VARIABLE.sub(lambda found: os.environ.get(found[1], ""), url)


def split(line: str) -> tuple[str, list[tuple[str, str]]]:
    """The requirement, which may be empty, and the options by their long names."""
    if len(line) > MAX_LINE:
        raise ValueError(f"the line is longer than the limit of {MAX_LINE >> 20} MiB")
    if editable := re.fullmatch(r"(?:-e\s*|--editable[\s=]+)([^\"'\s].*?)((?:\s+-.*)?)", line):
        # Taken as it stands, since a marker's quotes must survive.
        return "", [("editable", editable[1]), *split(editable[2].strip())[1]]
    start = re.search(r"(^|\s)-", line)
    if not start:
        return line, []
    lexer = shlex.shlex(line[start.start() :], posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    lexer.escape = "" if os.name == "nt" else lexer.escape
    words, options = iter(list(lexer)), []
    for word in words:
        flag, _, value = word.partition("=") if word[:2] == "--" else (word[:2], "", word[2:])
        name = _long_name(flag, word)
        if name in _VALUED and not (value := value or next(words, "")):
            raise ValueError(f"{flag} needs a value")
        if name in _SWITCHES and value:
            raise ValueError(f"{flag} takes no value")
        options.append(("index-url" if name == "pypi-url" else name, value))
    return line[: start.start()].strip(), options


def _long_name(flag: str, word: str) -> str:
    if not flag.startswith("-"):
        raise ValueError(
            "a word follows an option and its value; give each requirement a line of its own"
        )
    names = (*_SWITCHES, *_VALUED)
    # pip takes any prefix that fits one option alone.
    fitting = [name for name in names if f"--{name}" == flag or _SHORT.get(flag) == name]
    fitting = fitting or [name for name in names if f"--{name}".startswith(flag) and flag[2:]]
    if len(fitting) != 1:
        raise ValueError(f"{flag} is not an option of requirements files")
    return fitting[0]


def requirement(text: str, editable: bool = False, root: str = "") -> Requirement:
    """Read one requirement. A path, which counts from `root`, becomes a file: URL.

    The name is empty where only the project itself can tell it.
    """
    named = None if _URL.match(text) else _NAMED.fullmatch(text)
    place, marker = _without_marker(named[2] if named else text)
    extras = ""
    if not named and (found := re.search(r"(?<=.)\[[^\[\]]*\]$", place)):
        place, extras = place[: found.start()].rstrip(), found[0]
    if not (named or editable or _is_location(place)):
        return checked(Requirement(text))
    url, egg = _location(place, root)
    name = named[1] if named else egg or _wheels_project(url)
    result = checked(Requirement(f"{name or 'unnamed'}{extras}{marker}"))
    result.name, result.url = result.name if name else "", url
    result.specifier = SpecifierSet()  # An egg fragment may carry a version, which pip ignores.
    return result


def _without_marker(text: str) -> tuple[str, str]:
    """A text, and the marker that ends it. A URL may hold a semicolon, so it needs a space too."""
    place, *marker = re.split(r"\s+;|;\s+" if _URL.match(text) else ";", text, maxsplit=1)
    return place.strip(), f";{marker[0]}" if marker else ""


def _is_location(place: str) -> bool:
    is_path = place.startswith((".", "~")) or "/" in place or "\\" in place
    return is_path or place.endswith(ARCHIVES) or bool(_URL.match(place))


def _wheels_project(url: str) -> str:
    filename = filename_of(revealed(url))
    return filename.partition("-")[0] if filename.endswith(".whl") else ""


def _location(place: str, root: str) -> tuple[str, str]:
    """The URL, and the name that its egg fragment gave."""
    address, fragment = place, ""
    if _URL.match(place) or "#egg=" in place:
        address, _, fragment = place.partition("#")
    egg, kept = "", []
    for field in filter(None, fragment.split("&")):
        if field.startswith("egg="):
            egg = egg or unquote(field[4:])
        else:
            kept.append(field)
    url = _as_url(address, root)
    return f"{url}#{'&'.join(kept)}" if kept else url, egg


def _as_url(address: str, root: str) -> str:
    if re.match(r"(git\+)?git@", address):
        raise ValueError("start a repository with git+ssh:// and put a slash after its host")
    if address.startswith("file:"):
        return Path(os.path.abspath(root / local_path(address))).as_uri()
    if not _URL.match(address):
        if re.match(r"https?:|[^/\\]*@", address) and not os.path.exists(Path(root, address)):
            raise ValueError("there is no such path; start a URL with its scheme and two slashes")
        return Path(os.path.abspath(Path(root, os.path.expanduser(address)))).as_uri()
    url = f"git+{address}" if address.startswith("git://") else address
    scheme = revealed(url).partition(":")[0]
    if scheme not in _SCHEMES:
        raise ValueError(f"{scheme}: URLs cannot be locked; use git+, or an archive's address")
    if re.search(r"\s", url):
        raise ValueError("a URL cannot hold a space; put ' ; ' before a marker")
    return url


def checked(requirement: Requirement) -> Requirement:
    """Return a requirement once it is known that its marker can be evaluated."""
    try:
        applies(requirement.marker, _ANY_HOST.markers)
    except ValueError as error:
        raise ValueError(f"the marker {requirement.marker} cannot be evaluated") from error
    return requirement
