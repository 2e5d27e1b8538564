"""What the user asks to have locked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from cudaresolve.index.files import Release
from cudaresolve.names import normalize
from cudaresolve.resolve.effort import Effort

if TYPE_CHECKING:
    from cudaresolve.compat.package import Package


class Line(NamedTuple):
    """One requirement, and where the user wrote it."""

    requirement: Requirement
    file: str = "the command line"
    number: int | None = None
    hashes: frozenset[str] = frozenset()
    """If any are given, the sha256 digests of the only files that may be used."""
    is_fixed: bool = False
    """True for a line that is not the user's to change, such as one from pip's configuration."""
    why: str = ""
    """For a line that cudaresolve added: the fact behind it."""

    @property
    def name(self) -> str:
        """The project's normalized name."""
        return normalize(self.requirement.name)

    @property
    def origin(self) -> str:
        """Where it stands, as in ``requirements.txt:3``."""
        return f"{self.file}:{self.number}" if self.number else self.file


class Imported(NamedTuple):
    """A module, or a name in one, that the user's own code cannot run without."""

    module: str
    name: str
    """Empty for the module itself. It may have dots, as ``solutions.hands`` of mediapipe."""
    origin: str
    """Where it stands, as in ``demo.py:3``."""


class Dated(NamedTuple):
    """A day in ISO 8601, and a phrase that says why it is that day."""

    day: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Policy:
    """What the user accepts. Names are normalized, and ``:all:`` stands for every project."""

    exclude_newer: str | None = None
    """An ISO 8601 time in UTC. Files uploaded at it or after it are left out."""
    exclude_newer_for: tuple[tuple[str, str | None], ...] = ()
    """Projects with a cut-off of their own in the place of that. None is no cut-off."""
    as_of: str | None = None
    """The day whose releases are preferred, where the user has named one."""
    strict: bool = False
    cpu_ok: frozenset[str] = frozenset()
    without: frozenset[str] = frozenset()
    """Projects left out even where a package requires them."""
    allow_build: frozenset[str] = frozenset()
    no_binary: frozenset[str] = frozenset()
    only_binary: frozenset[str] = frozenset()
    prefer_binary: bool = False
    pre: frozenset[str] = frozenset()
    """The projects whose pre-releases count as any others do."""
    only_final: frozenset[str] = frozenset()
    newest: bool = False
    """Whether to take plain newest versions, and not those that are known to work together."""
    lowest: str | None = None
    """``direct`` or ``all``: whether the user's lines, or all projects, take the oldest."""
    relax: bool = False
    """Whether the user's own pins may be changed, where they cannot run as written."""
    runs_builds: bool = True
    """Whether a source's build may be run to learn what it requires."""

    def cutoff(self, name: str) -> str | None:
        """The time from which a project's files are left out."""
        for project, own in self.exclude_newer_for:
            if project == name:
                return own
        return self.exclude_newer


def chosen(name: str, these: frozenset[str], others: frozenset[str]) -> bool:
    """Whether a project is in the first of two opposed sets. Its own name beats ``:all:``."""
    return name in these or (":all:" in these and name not in others)


@dataclass(frozen=True)
class Tactics:
    """How one search goes about a request. The solver changes these from one search to the next."""

    vendors_open: bool = False
    """Whether the vendors' builds are on offer."""
    lost: frozenset[object] = frozenset()
    """The vendor sources that are down, and the URLs of the files that are gone."""
    favoured: Release | None = None
    """The variant to try before the others of its version."""
    held: Release | None = None
    """The only release on offer for its project."""
    wheels_for: frozenset[tuple[str, str]] = frozenset()
    """Pairs of a project and a requirement that an earlier answer showed it to lack."""
    dropped: frozenset[str] = frozenset()
    """The wishes that stood in the way of any answer."""
    is_trial: bool = False
    """A trial reads only tiny files, and builds nothing."""
    is_hint: bool = False
    """A trial for a hint takes no GPU package that has not been read."""
    effort: Effort | None = None
    """What a trial may spend. Any other search has an allowance of its own."""
    date: Dated | None = None
    """The day whose releases are preferred."""
    stand_ins: Mapping[str, str] = field(default_factory=dict)
    """The projects that are left out, each with the one that provides its modules."""


@dataclass(frozen=True)
class Request:
    """Requirements, with all else that decides which lock answers them."""

    requirements: tuple[Line, ...]
    constraints: tuple[Line, ...] = ()
    overrides: tuple[Line, ...] = ()
    """These replace whatever packages themselves ask of the same project."""
    policy: Policy = Policy()
    direct: Mapping[str, Release] = field(default_factory=dict)
    """Projects given by URL or path, each with its only release."""
    editable: frozenset[str] = frozenset()
    """Those of `direct` that are installed with -e."""
    preferred: Mapping[str, Version] = field(default_factory=dict)
    """Earlier pins, which stay where they still fit."""
    nearest: Mapping[str, Version] = field(default_factory=dict)
    """Projects that take the release nearest to a version, in place of the newest."""
    first: frozenset[str] = frozenset()
    """Projects that are decided before the user's other lines, and so win over earlier pins."""
    wishes: tuple[Line, ...] = ()
    """Constraints that are dropped where no lock meets them."""
    present: Mapping[str, Package] = field(default_factory=dict)
    """Installed packages that no source offers. One of conda's is never replaced."""
    build_constraints: tuple[Line, ...] = ()
    """These bind the tools that build sdists."""
    imported: tuple[Imported, ...] = ()
    """Releases that lack one of these are avoided, where a lock exists without them."""
    written_on: Dated | None = None
    """When the user's code was written. It dates a request that no pin dates."""
    tactics: Tactics = Tactics()

    def with_policy(self, **changes: Any) -> Request:
        """This request with some fields of its policy changed."""
        return replace(self, policy=replace(self.policy, **changes))

    def with_tactics(self, **changes: Any) -> Request:
        """This request with some of its tactics changed."""
        return replace(self, tactics=replace(self.tactics, **changes))
