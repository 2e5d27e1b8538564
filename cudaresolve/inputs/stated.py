"""What the user's input files state, whatever their format."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from packaging.markers import Marker

from cudaresolve.dependencies import applies
from cudaresolve.errors import InputError
from cudaresolve.index.settings import IndexOptions
from cudaresolve.inputs.project_python import ProjectPython
from cudaresolve.names import normalize
from cudaresolve.net.credentials import without_credentials
from cudaresolve.resolve.request import Line
from cudaresolve.text import is_true

OPPOSITES = {
    "no-binary": "only-binary",
    "only-binary": "no-binary",
    "all-releases": "only-final",
    "only-final": "all-releases",
}


class Wanted(NamedTuple):
    """The parts of a project that are to be locked."""

    extras: Sequence[str] = ()
    groups: Sequence[str] = ()
    default_groups: bool = True
    itself: bool = True
    """Whether its own dependencies are wanted, and not only its groups."""


class IndexTie(NamedTuple):
    """The only index that a project may come from, where `marker` holds."""

    name: str
    url: str
    marker: Marker | None
    file: str
    is_strict: bool = True
    """False where other sources may stand in if this one does not have the project at all."""


class Alternatives(NamedTuple):
    """Ranges of which a project's version must be in one. No standard line can say that."""

    line: Line
    """Its own range spans them all."""
    ranges: tuple[str, ...]


@dataclass
class Inputs:
    """What the input files state. URLs are as the user gave them, logins included.

    A line that is only a folder or a repository has an empty name, until that has been read.
    """

    requirements: list[Line] = field(default_factory=list)
    constraints: list[Line] = field(default_factory=list)
    index: IndexOptions = field(default_factory=IndexOptions)
    overrides: list[Line] = field(default_factory=list)
    build_constraints: list[Line] = field(default_factory=list)
    editable: set[str] = field(default_factory=set)
    """The URLs that were given with -e."""
    projects: list[Line] = field(default_factory=list)
    """Folders whose requirements are wanted, and only a build can tell."""
    named: dict[str, set[str]] = field(default_factory=lambda: {key: set() for key in OPPOSITES})
    """The projects that --no-binary, --only-binary, --all-releases and --only-final name."""
    prefer_binary: bool = False
    files: set[str] = field(default_factory=set)
    """The real path of each local file that was read."""
    warnings: list[str] = field(default_factory=list)
    homes: list[IndexTie] = field(default_factory=list)
    without: set[str] = field(default_factory=set)
    """The projects that a project's own settings leave out."""
    exclude_newer: str | None = None
    """A project's own cut-off, as a date or a time."""
    exclude_newer_for: dict[str, str | None] = field(default_factory=dict)
    """The projects that have another cut-off, or none."""
    lowest: str | None = None
    """Where the oldest versions are wanted: for the ``direct`` requirements, or for ``all``."""
    spare: list[Line] = field(default_factory=list)
    """Locations that no line needs. Each is read only if a package requires its project."""
    alternatives: list[Alternatives] = field(default_factory=list)
    uploaded_prior_to: str | None = None
    """The cut-off in pip's configuration."""
    python: ProjectPython = field(default_factory=ProjectPython)

    def index_for(self, markers: Mapping[str, str]) -> IndexOptions:
        """The index options, with the ties that hold on a host with these markers."""
        tied: dict[str, IndexTie] = {}
        for home in self.homes:
            if not (home.is_strict and applies(home.marker, markers)):
                continue
            other = tied.setdefault(home.name, home)
            if other.url.rstrip("/") != home.url.rstrip("/"):
                raise InputError(
                    f"{home.name} is tied to two different indexes",
                    details=[f"{x.file}: {without_credentials(x.url)}" for x in (other, home)],
                )
        loose = [home for home in self.homes if not home.is_strict and home.name not in tied]
        ties = IndexOptions(
            homes=tuple((home.name, home.url) for home in tied.values()),
            favourites=tuple((x.name, x.url) for x in loose if applies(x.marker, markers)),
        )
        return self.index.over(ties)

    def restrict(self, option: str, names: str) -> None:
        """Apply one of the options in `named`. As in pip, the later word wins."""
        this, other = self.named[option], self.named[OPPOSITES[option]]
        for name in names.replace(",", " ").split():
            if name in (":all:", ":none:"):
                this.clear()
            if name == ":all:":
                other.clear()
            if name != ":none:":
                this.add(normalize(name))
                other.discard(normalize(name))

    def apply_pip_settings(self, settings: Mapping[str, str]) -> None:
        """Take in those of pip's settings that decide which of a project's files it would take."""
        for option in (option for option in settings if option in OPPOSITES):
            self.restrict(option, settings[option])
        self.prefer_binary = is_true(settings.get("prefer-binary", ""))
        self.uploaded_prior_to = settings.get("uploaded-prior-to")
