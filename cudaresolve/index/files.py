"""The files that sources offer, grouped into releases."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple, Protocol

from packaging.version import Version

_SAFE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+!-]*")
_SDIST = re.compile(r"(.+?)\.(?:tar\.gz|zip|tar\.bz2|tgz|tar\.xz)")


class File(NamedTuple):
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
        return self.filename.endswith(".whl")

    @property
    def tag(self) -> str:
        """A wheel's tags as its name spells them, such as ``cp311-cp311-win_amd64``."""
        return "-".join(self.filename[:-4].rsplit("-", 3)[1:])

    @property
    def is_pure(self) -> bool:
        return self.filename.endswith("-any.whl")


@cache
def normalize(name: str) -> str:
    """A project's name as PEP 503 spells it."""
    return re.sub(r"[-_.]+", "-", name).lower()


def version_in(filename: str, project: str) -> str | None:
    """The version in the name of one of `project`'s wheels or sdists. None for any other file."""
    if not _SAFE_NAME.fullmatch(filename):
        return None
    if filename.endswith(".whl"):
        parts = filename.split("-")
        return parts[1] if len(parts) in (5, 6) and normalize(parts[0]) == project else None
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

    @cached_property
    def files(self) -> list[File]:
        return self.load()
