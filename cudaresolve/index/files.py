"""The files that sources offer, grouped into releases."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol
from urllib.parse import unquote, urlsplit

from packaging.version import Version

from cudaresolve.names import normalize

ARCHIVES = (".whl", ".tar.gz", ".zip", ".tar.bz2", ".tgz", ".tar.xz", ".tar")
_SAFE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+!-]*")
_SDIST = re.compile(r"(.+?)\.(?:tar\.gz|zip|tar\.bz2|tgz|tar\.xz)")


class File(NamedTuple):
    """A wheel, an sdist, a repository or a folder, as a source lists it."""

    filename: str
    url: str
    sha256: str | None = None
    requires_python: str | None = None
    yanked: bool = False
    uploaded: str | None = None
    """An ISO 8601 time in UTC."""
    size: int | None = None
    has_metadata: bool = False
    """Whether the source advertises a PEP 658 metadata file."""
    metadata_sha256: str | None = None

    @property
    def is_wheel(self) -> bool:
        """Whether the file's name is that of a wheel."""
        return self.filename.endswith(".whl")

    @property
    def tag(self) -> str:
        """A wheel's tags as its name spells them, such as ``cp311-cp311-win_amd64``."""
        return "-".join(self.filename[:-4].rsplit("-", 3)[1:])

    @property
    def is_variant(self) -> bool:
        """Whether a wheel's name ends in a variant label (PEP 817), after its tags."""
        parts = self.filename.split("-") if self.is_wheel else []
        return len(parts) == 7 or (len(parts) == 6 and not parts[2][:1].isdigit())

    @property
    def is_pure(self) -> bool:
        """Whether a wheel's tags say that it is for any platform."""
        return self.filename.endswith("-any.whl")


def filename_of(url: str) -> str:
    """The last part of a URL's path."""
    return unquote(urlsplit(url).path.rstrip("/").rpartition("/")[2])


def version_in(filename: str, project: str) -> str | None:
    """The version in the name of one of `project`'s wheels or sdists. None for any other file."""
    if not _SAFE_NAME.fullmatch(filename):
        return None
    if filename.endswith(".whl"):
        parts = filename.split("-")
        return parts[1] if len(parts) in (5, 6, 7) and normalize(parts[0]) == project else None
    stem = _SDIST.fullmatch(filename)
    if stem and normalize(stem[1][: len(project) + 1]) == f"{project}-":
        return stem[1][len(project) + 1 :]
    return None


class Source(Protocol):
    """Somewhere that lists files: an index, a page of links or a folder."""

    url: str
    """Free of credentials."""

    def releases(self, project: str) -> list[Release]:
        """In any order. Empty where the source does not have the project."""


@dataclass(frozen=True, eq=False)
class Release:
    """One version of one project, as one source offers it."""

    name: str
    version: Version
    source: Source
    load: Callable[[], list[File]] = field(repr=False)
    upload_days: Callable[[], Iterable[str]] | None = field(default=None, repr=False)
    """A quicker way to its files' dates than loading the files."""

    @cached_property
    def files(self) -> list[File]:
        """Its files, which are parsed from the page only when they are first asked for."""
        return self.load()

    @cached_property
    def day(self) -> str | None:
        """The day on which its first file was uploaded, where its source says."""
        if self.upload_days:
            return min(self.upload_days(), default=None)
        return min((file.uploaded[:10] for file in self.files if file.uploaded), default=None)


@dataclass(eq=False)
class Location:
    """The source of a release that no index lists."""

    url: str

    def releases(self, project: str) -> list[Release]:
        """It offers nothing to a search."""
        return []
