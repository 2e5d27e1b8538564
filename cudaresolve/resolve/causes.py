"""Why the search failed, as data. `explain` puts it into words."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from cudaresolve.compat.reasons import Reason
from cudaresolve.dependencies import reach
from cudaresolve.resolve.model import Candidate, Need


@dataclass(frozen=True, eq=False)
class Demand:
    """A need, and how it came about."""

    need: Need
    parent: Candidate | None = None
    above: Demand | None = None
    """What brought the parent in."""

    def chain(self) -> list[Demand]:
        """The demands from the user's line down to this one."""
        steps = [self]
        while above := steps[-1].above:
            steps.append(above)
        return steps[::-1]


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


def within(causes: Iterable[Cause]) -> list[Cause]:
    """These causes and all that lie below them, each once."""
    found = {id(cause): cause for cause in causes}

    def below(key: int) -> Iterator[int]:
        cause = found[key]
        if isinstance(cause, Exhausted):
            for _, inner in cause.attempts:
                found[id(inner)] = inner
                yield id(inner)

    return [found[key] for key in reach(list(found), below)]


def demands_in(cause: Cause) -> Iterator[Demand]:
    """Every demand that a failure rests on."""
    for inner in within([cause]):
        if isinstance(inner, Clash):
            yield from (inner.demand, inner.chosen_for)
        else:
            yield from inner.demands
