"""What an existing lock says, whichever tool wrote it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from packaging.markers import Marker
from packaging.version import InvalidVersion, Version

from cudaresolve.dependencies import decidable
from cudaresolve.index.files import File
from cudaresolve.index.settings import IndexOptions
from cudaresolve.inputs.markers import settled


def parse_version(text: str | None) -> Version | None:
    """Return the version that a text spells, or None if it is missing or invalid."""
    try:
        return Version(text or "")
    except InvalidVersion:
        return None


class LockedPin(NamedTuple):
    """One entry of an existing lock."""

    name: str
    """Normalized."""
    version: Version | None
    """None for a range, and for a URL or path that does not show one."""
    hashes: frozenset[str] = frozenset()
    """The sha256 digests of the only files that may be installed. Empty where any may."""
    url: str | None = None
    """Set where the lock names one file, repository or folder in place of an index."""
    marker: Marker | None = None
    files: tuple[File, ...] = ()
    """The release's files, where the lock gives their addresses."""
    index_url: str | None = None
    """The index that the lock ties this project to."""
    editable: bool = False
    to_build: bool = False
    """True for the source of a GPU package that a lock of our own admits."""
    specifier: str = ""
    """Its version or range, as a requirements file wrote it."""


@dataclass(frozen=True)
class Installation:
    """One installation of a lock that may cover many."""

    markers: Mapping[str, str]
    extras: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()
    """Those wanted beyond the lock's default ones."""

    def allows(self, marker: Marker | None, extras: Collection[str] = ()) -> bool:
        """uv and Poetry test `extra` against every active extra at once."""
        if marker is None:
            return True
        sets = {"extras": self.extras, "dependency_groups": self.groups}
        answered = decidable(settled(marker, {*self.extras, *extras}))
        return answered.evaluate({**self.markers, **sets}, "lock_file")


@dataclass(frozen=True)
class LockFile:
    """An existing lock, whichever tool wrote it."""

    tool: str
    """Its format: requirements, pylock, uv or poetry."""
    pins: tuple[LockedPin, ...]
    roots: frozenset[str] = frozenset()
    """The projects that the user asked for. Empty where the lock does not say."""
    index: IndexOptions = field(default_factory=IndexOptions)
    command: str | None = None
    """In a lock of our own: the command that made it."""
    no_deps: bool = False
    """Whether the lock says that it is installed with --no-deps."""
    no_binary: frozenset[str] = frozenset()
    only_binary: frozenset[str] = frozenset()
    elsewhere: bool = False
    """Whether it has lines for other platforms too, which were left out."""
    requires_python: str | None = None
    extras: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()
    """The extras and dependency groups that can be chosen."""
