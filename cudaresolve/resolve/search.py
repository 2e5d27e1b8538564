"""resolvelib's resolution loop, with a backjump that cannot lose a solution.

resolvelib re-pins a project when a later requirement disagrees with it, and carries what it
learned under one pin over to the next. That can end in "impossible" where a solution exists,
and lets a late line override an early one. Here a pin stays until a failure is traced to it:
each failure names the pins that it depends on, the search returns to the latest of those, and
the lesson is applied only while the others hold.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from resolvelib import BaseReporter
from resolvelib.resolvers import (
    Criterion,
    RequirementInformation,
    RequirementsConflicted,
    Resolution,
)

from cudaresolve.compat.together import overwrites
from cudaresolve.resolve.causes import Cause, Clash, Defect, Demand, Exhausted, NoMatch
from cudaresolve.resolve.model import Candidate, Need
from cudaresolve.resolve.provider import Provider

_MAX_POSTPONEMENTS = 4

Blame = frozenset[Candidate]
Information = RequirementInformation[Need, Candidate]


class ImpossibleError(Exception):
    def __init__(self, cause: Cause):
        self.cause = cause


class _ConflictError(Exception):
    """The candidate being tried cannot stand beside the pins in `blame`."""

    def __init__(self, cause: Cause, blame: Iterable[Candidate | None]):
        self.cause = cause
        self.blame = frozenset(filter(None, blame))


class _PostponeError(Exception):
    """A project was pinned before a package that constrains it had its say."""

    def __init__(self, pin: Candidate):
        self.pin = pin


class Search(Resolution[Need, Candidate, str]):
    def __init__(self, provider: Provider, roots: Sequence[Need]):
        super().__init__(provider, BaseReporter())
        self.provider = provider
        self.roots = roots
        self.setbacks: dict[Candidate, Cause] = {}
        """Why each candidate that was tried and dropped last failed."""
        self._lines = {need.key: index for index, need in reversed(list(enumerate(roots)))}
        self._lessons: dict[Candidate, list[tuple[Blame, Cause]]] = {}
        self._postponed: Counter[str] = Counter()
        self._troubled: set[str] = set()
        self._failed_line = -1
        self._preferences: dict[str, tuple[object, tuple[bool, bool, int, int, bool]]] = {}
        self._attempts: list[tuple[Candidate, _ConflictError]] = []
        self._return_to: Candidate | None = None

    def run(self, max_rounds: int) -> dict[str, Candidate]:
        """Raises `ImpossibleError`, or resolvelib's `ResolutionTooDeep` on giving up."""
        self.provider.warm(self.roots)
        try:
            return dict(self.resolve(self.roots, max_rounds).mapping)
        except _ConflictError as conflict:
            raise ImpossibleError(conflict.cause) from None

    def most_troubled(self) -> str:
        tried = [self.roots[0].name, *(candidate.build.name for candidate in self.setbacks)]
        return Counter(tried).most_common(1)[0][0]

    def demands(self, key: str) -> list[Demand]:
        return [self._demand(*information) for information in self.state.criteria[key].information]

    def _demand(self, need: Need, parent: Candidate | None) -> Demand:
        above = self._demand(*self._informed(parent.key)[0]) if parent else None
        return Demand(need, parent, above)

    def _informed(self, key: str) -> list[Information]:
        return list(self.state.criteria[key].information)

    def _is_current_pin_satisfying(self, name: str, criterion: object) -> bool:
        return name in self.state.mapping

    def _get_preference(self, name: str) -> tuple[bool, bool, int, int, bool]:
        """Forced choices, the user's lines in order, what failed before, and then the rest.

        Once a line has failed, it and those before it go ahead of forced choices that have not.
        """
        criterion = self.state.criteria[name]
        known = self._preferences.get(name)
        if not known or known[0] is not criterion:
            exact = any(need.exact for need in criterion.iter_requirement())
            line, troubled = self._lines.get(name, len(self.roots)), name in self._troubled
            urgent = line <= self._failed_line or (exact and troubled)
            known = criterion, (not urgent, not exact, self._postponed[name], line, not troubled)
            self._preferences[name] = known
        return known[1]

    def _add_to_criteria(
        self, criteria: dict[str, Criterion[Need, Candidate]], requirement: Need, parent: Any
    ) -> None:
        key = requirement.key
        pin = self.state.mapping.get(key)
        if pin is None and parent and parent.key == key:
            pin = parent  # It requires itself.
        before = criteria.get(key)
        try:
            super()._add_to_criteria(criteria, requirement, parent)
        except RequirementsConflicted as error:
            raise self._no_match(list(error.criterion.information)) from None
        if pin is None or before is None or requirement.accepts(pin.build):
            return
        if pin is not parent and self._postponed[key] < _MAX_POSTPONEMENTS:
            # A user's line keeps its place, unless this need opens a release that it had not.
            opened = next(iter(criteria[key].candidates)) not in before.candidates
            if opened or (key not in self._lines and parent.build.name != requirement.name):
                raise _PostponeError(pin)
        clash = Clash(self._demand(requirement, parent), pin, self.demands(key)[0])
        raise _ConflictError(clash, [pin])

    def _no_match(self, information: list[Information]) -> _ConflictError:
        """Blame as few of the project's requirers as explain it."""
        *earlier, new = information
        given = [info for info in earlier if info.parent in (None, new.parent)]
        others = [info for info in earlier if info not in given]
        for suspects in [[new], [*given, new], *([*given, o, new] for o in others), information]:
            if next(self.provider.matches([info.requirement for info in suspects]), None) is None:
                break
        cause = NoMatch(tuple(self._demand(*info) for info in suspects))
        return _ConflictError(cause, (info.parent for info in suspects))

    def _get_updated_criteria(self, candidate: Candidate) -> dict[str, Criterion[Need, Candidate]]:
        try:
            self._check(candidate)
            return super()._get_updated_criteria(candidate)
        except _ConflictError as conflict:
            self.setbacks[candidate] = conflict.cause
            self._attempts.append((candidate, conflict))
            criterion = self.state.criteria[candidate.key]
            if len(self._attempts) > 1:
                self.provider.look_ahead(islice(criterion.candidates, len(self._attempts), None))
            raise RequirementsConflicted(criterion) from None

    def _check(self, candidate: Candidate) -> None:
        pins = self.state.mapping
        for blame, cause in self._lessons.get(candidate, ()):
            if all(pins.get(pin.key) == pin for pin in blame):
                raise _ConflictError(cause, blame)
        package = candidate.build.package
        if not candidate.extra and (package.paths or package.rules.twin):
            for pin in pins.values():
                if not pin.extra and (reason := overwrites(package, pin.build.package)):
                    demands = self.demands(candidate.key)[0], self.demands(pin.key)[0]
                    raise _ConflictError(Defect(candidate, reason, demands), [pin])
        if candidate.extra and candidate.build.name in pins:
            # Most releases fail on this, and it needs no metadata.
            same_build = Need(candidate.build.name, only=candidate.build)
            self._add_to_criteria(dict(self.state.criteria), same_build, candidate)
        if reason := self.provider.defect(candidate):
            raise _ConflictError(Defect(candidate, reason, (self.demands(candidate.key)[0],)), [])
        # Look for a clash with the pins before anything is fetched for the other dependencies.
        needs = self.provider.get_dependencies(candidate)
        for need in needs:
            if need.key in pins and not need.accepts(pins[need.key].build):
                self._add_to_criteria(dict(self.state.criteria), need, candidate)
        self.provider.warm(need for need in needs if need.key not in pins)

    def _attempt_to_pin_criterion(self, name: str) -> list[Criterion[Need, Candidate]]:
        self._attempts = []
        try:
            failed = super()._attempt_to_pin_criterion(name)
        except _PostponeError as postponed:
            self._postponed[postponed.pin.key] += 1
            self._return_to = postponed.pin
            return [self.state.criteria[name]]
        if failed:
            self._learn(name)
        return failed[:1]

    def _learn(self, name: str) -> None:
        """Every candidate failed. Find the pins that this depends on, and rule out the latest."""
        first, *rest = self._informed(name)
        given = [first, *(info for info in rest if info.parent is None)]
        allowed = list(self.provider.matches([info.requirement for info in given]))
        narrowing = [
            info
            for info in rest
            if info.parent and not all(info.requirement.accepts(c.build) for c in allowed)
        ]
        # A failure that depends on another pin says more than one that would happen anyway.
        attempts = sorted(self._attempts, key=lambda attempt: attempt[1].blame <= {attempt[0]})
        cause = Exhausted(
            tuple(self._demand(*info) for info in given + narrowing),
            tuple((candidate, conflict.cause) for candidate, conflict in attempts),
        )
        self._troubled.update(step.need.key for step in cause.demands[0].chain())
        self._failed_line = max(self._failed_line, self._lines.get(name, -1))
        blame = {info.parent for info in given + narrowing}
        blame.update(pin for _, conflict in self._attempts for pin in conflict.blame)
        culprits = [pin for pin in self.state.mapping.values() if pin in blame]
        if not culprits:
            raise ImpossibleError(cause)
        self._return_to = culprits.pop()
        self.setbacks[self._return_to] = cause
        self._lessons.setdefault(self._return_to, []).append((frozenset(culprits), cause))

    def _backjump(self, causes: object) -> bool:
        """State i holds the first i pins, and the last state is a working copy."""
        assert self._return_to
        del self._states[list(self.state.mapping).index(self._return_to.key) + 1 :]
        self._push_new_state()
        self._preferences.clear()
        return True
