"""Why the search failed, as data. `explain` puts it into words."""

from __future__ import annotations

from dataclasses import dataclass

from cudaresolve.compat.reasons import Reason
from cudaresolve.resolve.model import Candidate, Need


@dataclass(frozen=True)
class Demand:
    need: Need
    parent: Candidate | None = None
    above: Demand | None = None
    """What brought the parent in."""

    def chain(self) -> list[Demand]:
        """From the user's line down to this demand."""
        return [*self.above.chain(), self] if self.above else [self]


@dataclass(frozen=True)
class NoMatch:
    """No build meets all these demands on one project."""

    demands: tuple[Demand, ...]


@dataclass(frozen=True)
class Clash:
    """A demand rules out the build that was already chosen."""

    demand: Demand
    chosen: Candidate
    chosen_for: Demand


@dataclass(frozen=True)
class Defect:
    """A candidate is unusable by itself, or beside a chosen one."""

    candidate: Candidate
    reason: Reason
    demands: tuple[Demand, ...]
    """What brought it in, and then what brought in the other."""


@dataclass(frozen=True, eq=False)
class Exhausted:
    """Every candidate that met these demands was tried."""

    demands: tuple[Demand, ...]
    attempts: tuple[tuple[Candidate, Cause], ...]


Cause = NoMatch | Clash | Defect | Exhausted
