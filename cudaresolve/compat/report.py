"""The results of judging: one status for everything, a verdict for each package, and a report."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum

from cudaresolve.compat.links import Link
from cudaresolve.compat.package import Package
from cudaresolve.compat.reasons import Reason
from cudaresolve.target.model import Target


class Status(StrEnum):
    """How a package, a set of them or a single check came out. The best comes first."""

    RUNS = "runs"
    WARNING = "warning"
    UNCHECKED = "unchecked"
    FAILS = "fails"

    @property
    def exit_code(self) -> int:
        """The exit code of a command whose result this is."""
        return {Status.FAILS: 1, Status.UNCHECKED: 3}.get(self, 0)


def worst(statuses: Iterable[Status]) -> Status:
    """The status of a whole, given those of its parts. A warning leaves it running."""
    found = max(statuses, key=list(Status).index, default=Status.RUNS)
    return Status.RUNS if found is Status.WARNING else found


@dataclass(frozen=True)
class Verdict:
    """What is established about one package on one target."""

    problems: tuple[Reason, ...] = ()
    doubt: tuple[str, ...] = ()
    """Why it could not be judged in full: the rest of a sentence about it, then any details."""
    warnings: tuple[Reason, ...] = ()
    lost: tuple[tuple[str, Reason], ...] = ()
    """The optional features that will not work, each with its reason."""
    waived: tuple[Reason, ...] = ()
    """The problems that the user has accepted."""
    jit: bool = False
    """Whether the driver must compile its general modules from PTX at start-up."""
    kernels: str | None = None
    """For a GPU package in a report: what its general modules hold, in words."""
    links: tuple[Link, ...] = ()
    """In a report: the CUDA libraries that it needs, each with the way in which it gets it."""

    @property
    def status(self) -> Status:
        """Failing where there is a problem, and otherwise unchecked where there is a doubt."""
        if self.problems:
            return Status.FAILS
        return Status.UNCHECKED if self.doubt else Status.RUNS


@dataclass(frozen=True)
class Report:
    """The verdict on each package of one set, beside the others."""

    target: Target
    packages: Mapping[str, Package]
    verdicts: Mapping[str, Verdict]
    roots: Mapping[str, str]
    """The projects that the rest are there for, each with the requirement that brings it in."""

    @property
    def status(self) -> Status:
        """That of its worst package."""
        return worst(verdict.status for verdict in self.verdicts.values())

    def having(self, status: Status) -> list[Package]:
        """The packages whose verdict has this status."""
        return [
            self.packages[n] for n, verdict in self.verdicts.items() if verdict.status is status
        ]


@dataclass(frozen=True)
class Finding:
    """One thing that a look at an environment, or at a toolkit, has turned up."""

    status: Status
    kind: str
    """A `Kind` of reason, or another topic that the command's manual lists."""
    text: str
    details: tuple[str, ...] = ()
    project: str | None = None
    hint: str | None = None
