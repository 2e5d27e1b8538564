"""Where a pin's file is, spelled so that an installer can take it for nothing else."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, quote, urlsplit

from cudaresolve.errors import InputError
from cudaresolve.net.credentials import HIDDEN, VARIABLE, bare, inert, without_login
from cudaresolve.net.remote import local_path
from cudaresolve.paths import relative
from cudaresolve.resolve.result import Pin

_VCS = re.compile(r"(git|hg|svn|bzr)\+(.+?)(?:@([^@/]+))?")
_PLAIN_PATH = re.compile(r"[\w./+-]+", re.ASCII)


def safe_url(url: str) -> str:
    """Free of secrets, and of all that could end a word or start a marker. Variables stay."""
    if HIDDEN.search(url):
        raise InputError(
            f"this lock would hold {HIDDEN.sub('...', bare(url))}, whose path may be secret",
            details=["that path comes from a variable, or from pip's configuration"],
            hints=[
                "write a requirements lock, which names no address",
                "or, if the path is no secret, give the index with --index-url",
            ],
        )
    parts = VARIABLE.split(without_login(url))
    return "".join(
        f"${{{part}}}" if number % 2 else quote(part, safe="%/:?#[]@!$&()*+,=", errors="replace")
        for number, part in enumerate(parts)
    )


def literal_url(url: str) -> str:
    """For a TOML file, in which installers expand no variable."""
    if found := VARIABLE.search(url := bare(safe_url(url))):
        raise InputError(
            f"this format cannot hold {found[0]}, which is part of {url}",
            hints=["write a requirements lock, in which pip and uv expand variables"],
        )
    return url


def _file_url(path: str) -> str:
    return Path(path).as_uri() if os.path.isabs(path) else f"file:{quote(os.fsencode(path))}"


def path_word(path: str) -> str:
    """A path as one word of a requirements file."""
    if not _PLAIN_PATH.fullmatch(path):
        # pip decodes a file: URL a second time where it holds "../".
        return _file_url(path).replace("../", "%2E%2E/")
    return path if path.startswith("/") or path.split("/")[0] in (".", "..") else f"./{path}"


class Place(NamedTuple):
    """The address of one file of a pin, taken apart."""

    url: str
    """Without its fragment. For a repository, without the kind and the commit."""
    sha256: str | None = None
    subdirectory: str | None = None
    vcs: str | None = None
    commit: str | None = None

    @classmethod
    def of(cls, pin: Pin, number: int = 0) -> Place:
        """Take apart the address of the pin's file at index `number`."""
        file = pin.files[number]

        def own(found: re.Match[str]) -> str:
            """An installer would put a secret in place of a variable, so only the user's stay."""
            is_own = found[0] in pin.source or HIDDEN.match(found[0])
            return found[0] if is_own else inert(found[0])

        url, _, fragment = VARIABLE.sub(own, file.url).partition("#")
        subdirectory = parse_qs(fragment).get("subdirectory", [None])[0]
        if vcs := _VCS.fullmatch(url):
            return cls(vcs[2], None, subdirectory, vcs[1], vcs[3])
        return cls(url, file.sha256, subdirectory)

    def path(self, folder: Path) -> str | None:
        """For a local file or folder: its path from `folder`."""
        if self.vcs or urlsplit(self.url).scheme != "file":
            return None
        path = local_path(self.url)
        return relative(path if self.sha256 else path / (self.subdirectory or ""), folder)

    def reference(self, with_hash: bool) -> str:
        """What follows ``name @``. Installers read a relative path from the working folder."""
        if path := self.path(Path.cwd()):
            url = _file_url(path)
        elif self.vcs:
            url = f"{self.vcs}+{safe_url(self.url)}" + (
                f"@{safe_url(self.commit)}" if self.commit else ""
            )
        else:
            url = safe_url(self.url)
        parts = [f"sha256={self.sha256}"] if with_hash and self.sha256 else []
        if self.subdirectory and (self.sha256 or not path):
            parts.append(f"subdirectory={quote(self.subdirectory)}")
        return f"{url}#{'&'.join(parts)}" if parts else url


def bound_requirement(pin: Pin) -> str:
    """One line that names the pin's best file and carries its hash, outside pip's hash mode."""
    place = Place.of(pin)
    folder = None if place.sha256 else place.path(Path.cwd())
    return path_word(folder) if folder else f"{pin.name} @ {place.reference(with_hash=True)}"


def as_words(pin: Pin) -> list[str]:
    """A pin as an installer's arguments, with -e where it is editable."""
    return ["-e", bound_requirement(pin)] if pin.editable else [bound_requirement(pin)]
