"""The lines of a requirements file, in the syntax that pip reads.

Errors are ValueErrors, for the caller to place. A message may quote a URL with its login.
"""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from cudaresolve.index.credentials import VARIABLE
from cudaresolve.index.remote import local_path

_COMMENT = re.compile(r"(^|\s)#.*")
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASS|PWD|KEY|AUTH|CRED|SIG|(^|_)(PAT|SAS)($|_)")
_URL = re.compile(r"[a-zA-Z][\w+.-]+://|file:")
_NAMED = re.compile(r"([\w.-]+\s*(?:\[[^\]]*\])?)\s*@\s*(.+)")
_ARCHIVES = (".whl", ".tar.gz", ".zip", ".tar.bz2", ".tgz", ".tar.xz", ".tar")
_SCHEMES = ("http", "https", "file", "git+https", "git+http", "git+ssh", "git+file", "git+git")

_SHORT = {"-i": "index-url", "-f": "find-links", "-r": "requirement", "-c": "constraint"}
_SHORT |= {"-e": "editable", "-C": "config-settings"}
_SWITCHES = ("no-index", "pre", "prefer-binary", "require-hashes", "no-require-hashes")
_VALUED = (
    *_SHORT.values(),
    *("extra-index-url", "pypi-url", "trusted-host", "no-binary", "only-binary", "hash"),
    *("use-feature", "all-releases", "only-final"),
)


def logical_lines(data: bytes) -> Iterator[tuple[int, str]]:
    """Each with the number of its first line; continuations joined, and comments gone."""
    text = data.decode(json.detect_encoding(data), errors="replace")
    first, joined = 0, ""
    for number, line in enumerate([*re.split(r"\r\n?|\n", text), ""], 1):
        first = first if joined else number
        line = line.lstrip("\ufeff").rstrip()  # Files that were joined keep a mark each.
        if line.endswith("\\") and not line.lstrip().startswith("#"):
            joined += line[:-1]
            continue
        whole = joined + (f" {line}" if line.startswith("#") else line)
        joined = ""
        if whole := _COMMENT.sub("", whole).strip():
            yield first, whole


def expand(line: str) -> str:
    """Fill in ${VARIABLES}. In a URL, one named like a secret is left for the client to fill."""

    def value(found: re.Match[str]) -> str:
        if not (text := os.environ.get(found[1])):
            raise ValueError(f"the variable {found[1]} is not set")
        before, after = line[: found.start()], line[found.end() :]
        in_login = re.search(r"://[^/\s]*$", before) and re.match(r"[^/\s]*@", after)
        in_path = re.search(r"(://[^/\s]*|\})[/?]\S*$", before)
        is_remote = not re.search(r"file:\S*$", before)
        keep = in_login or (in_path and is_remote and _SECRET_NAME.search(found[1]))
        return found[0] if keep else text

    return VARIABLE.sub(value, line)


def split(line: str) -> tuple[str, list[tuple[str, str]]]:
    """The requirement, which may be empty, and the options by their long names."""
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
        raise ValueError(f"{word!r} follows an option; give each requirement a line of its own")
    names = (*_SWITCHES, *_VALUED)
    # pip takes any prefix that fits one option alone.
    fitting = [name for name in names if f"--{name}" == flag or _SHORT.get(flag) == name]
    fitting = fitting or [name for name in names if f"--{name}".startswith(flag) and flag[2:]]
    if len(fitting) != 1:
        raise ValueError(f"{flag} is not an option of requirements files")
    return fitting[0]


def requirement(text: str, editable: bool = False) -> Requirement:
    """A path becomes a file: URL. The name is empty where only the project itself can tell it."""
    named = None if _URL.match(text) else _NAMED.fullmatch(text)
    rest = named[2] if named else text
    place, *marker = re.split(r"\s+;|;\s+" if _URL.match(rest) else ";", rest, maxsplit=1)
    place, extras = place.strip(), ""
    if not named and (found := re.fullmatch(r"(.+?)\s*(\[[^\]]*\])", place)):
        place, extras = found[1], found[2]
    is_path = place.startswith((".", "~")) or "/" in place or "\\" in place
    if not (named or editable or is_path or place.endswith(_ARCHIVES) or _URL.match(place)):
        return Requirement(text)
    url, egg = _location(place)
    filename = unquote(urlsplit(url).path.rpartition("/")[2])
    of_wheel = filename.partition("-")[0] if filename.endswith(".whl") else ""
    name = named[1] if named else egg or of_wheel
    result = Requirement(";".join([f"{name or 'unnamed'}{extras}", *marker]))
    result.name, result.url = result.name if name else "", url
    result.specifier = SpecifierSet()  # An egg fragment may carry a version, which pip ignores.
    return result


def _location(place: str) -> tuple[str, str]:
    """The URL, and the name that its egg fragment gave."""
    is_url = bool(_URL.match(place))
    address, _, fragment = place.partition("#") if is_url or "#egg=" in place else (place, "", "")
    parts = [part for part in fragment.split("&") if part]
    egg = next((unquote(part[4:]) for part in parts if part.startswith("egg=")), "")
    kept = "&".join(part for part in parts if not part.startswith("egg="))
    if address.startswith("git://"):
        address = f"git+{address}"
    if re.match(r"(git\+)?git@", address):
        raise ValueError("write a repository as git+ssh://git@HOST/PATH")
    if not is_url or address.startswith("file:"):
        path = local_path(address) if is_url else Path(os.path.expanduser(address))
        address = Path(os.path.abspath(path)).as_uri()
    elif (scheme := address.partition(":")[0]) not in _SCHEMES:
        raise ValueError(f"{scheme}: URLs cannot be locked; use git+, or an archive's address")
    elif re.search(r"\s", address):
        raise ValueError("a URL cannot hold a space; put ' ; ' before a marker")
    return address + f"#{kept}" * bool(kept), egg
