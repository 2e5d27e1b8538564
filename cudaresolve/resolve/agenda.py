"""Which project the search decides next. One that is decided earlier gets its better release."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from cudaresolve.resolve.causes import Demand
from cudaresolve.resolve.model import Need

_MAX_POSTPONEMENTS = 4


class Priority(NamedTuple):
    """The least goes first."""

    promotion: float
    """A project that others pushed far from its best release comes before them."""
    is_calm: bool
    """Once a line has failed, it and those before it go first, so that a refusal comes soon."""
    is_a_choice: bool
    """What is tied to one release costs nothing to decide, and tells the most."""
    postponements: int
    line: int
    """The user's lines come in their order, and then everything else."""
    has_not_failed: bool


class Agenda:
    """The order of decisions, which changes as the search learns where the conflicts are."""

    def __init__(self, roots: Sequence[Need], first: Collection[str]):
        self._lines: dict[str, int] = {}
        for place, need in enumerate(sorted(roots, key=lambda need: need.name not in first)):
            self._lines.setdefault(need.key, place)
        self._after_the_lines = len(roots)
        self._postponed: Counter[str] = Counter()
        self._promoted: dict[str, int] = {}
        self._troubled: set[str] = set()
        self._failed_line = -1

    def priority(self, key: str, is_exact: bool) -> Priority:
        """The place of a project that is still to be decided."""
        line = self._lines.get(key, self._after_the_lines)
        has_failed = key in self._troubled
        promotion = self._promoted.get(key, math.inf)
        return Priority(
            promotion=-1 if is_exact and self._promoted else promotion,
            is_calm=line > self._failed_line and not (is_exact and has_failed),
            is_a_choice=not is_exact,
            postponements=self._postponed[key],
            line=line,
            has_not_failed=not has_failed,
        )

    def is_line(self, key: str) -> bool:
        """Whether the user asked for it."""
        return key in self._lines

    def postpone(self, key: str) -> bool:
        """Decide a project later than before. False once that has been tried often enough."""
        if self._postponed[key] >= _MAX_POSTPONEMENTS:
            return False
        self._postponed[key] += 1
        return True

    def is_promoted(self, key: str) -> bool:
        """Whether it has been put ahead of the free choices."""
        return key in self._promoted

    def promote(self, keys: Iterable[str]) -> None:
        """Decide these before any free choice, but after those that were promoted earlier."""
        place = len(self._promoted)
        for key in keys:
            self._promoted.setdefault(key, place)

    def note_failure(self, demand: Demand) -> None:
        """No release could meet this demand."""
        self._troubled.update(step.need.key for step in demand.chain())
        self._failed_line = max(self._failed_line, self._lines.get(demand.need.key, -1))
