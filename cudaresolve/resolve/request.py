"""What the user asks to have locked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from cudaresolve.index.files import Release
from cudaresolve.names import normalize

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

    @property
    def name(self) -> str:
        """The project's normalized name."""
        return normalize(self.requirement.name)

    @property
    def origin(self) -> str:
        """Where it stands, as in ``requirements.txt:3``."""
        return f"{self.file}:{self.number}" if self.number else self.file


@dataclass(frozen=True)
class Policy:
    """What the user accepts. Names are normalized, and ``:all:`` stands for every project."""

    exclude_newer: str | None = None
    """An ISO 8601 time in UTC. Files uploaded at it or after it are left out."""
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
    relax: bool = False
    """Whether the user's own pins may be changed, where they cannot run as written."""
    runs_builds: bool = True
    """Whether a source's build may be run to learn what it requires."""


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
    """A trial reads only tiny files, builds nothing, and gives up sooner."""
    deadline: float | None = None
    """When to give up, by `time.monotonic`."""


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
    tactics: Tactics = Tactics()

    def with_policy(self, **changes: Any) -> Request:
        """This request with some fields of its policy changed."""
        return replace(self, policy=replace(self.policy, **changes))

    def with_tactics(self, **changes: Any) -> Request:
        """This request with some of its tactics changed."""
        return replace(self, tactics=replace(self.tactics, **changes))
