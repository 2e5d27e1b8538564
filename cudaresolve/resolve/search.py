"""resolvelib's resolution loop, with a backjump that cannot lose a solution.

resolvelib re-pins a project when a later requirement disagrees with it, and carries what it
learned under one pin over to the next. That can end in "impossible" where a solution exists,
and lets a late line override an early one. Here a pin stays until a failure is traced to it:
each failure names the pins that it depends on, the search returns to the latest of those, and
the lesson is applied only while the others hold.
"""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

from resolvelib import BaseReporter, ResolutionTooDeep
from resolvelib.resolvers import (
    Criterion,
    RequirementInformation,
    RequirementsConflicted,
    Resolution,
)

from cudaresolve.compat.neighbours import overwrites
from cudaresolve.errors import UnfinishedError
from cudaresolve.resolve import eras
from cudaresolve.resolve.causes import Cause, Clash, Defect, Demand, Exhausted, NoMatch
from cudaresolve.resolve.model import Candidate, Need
from cudaresolve.resolve.provider import Provider

MAX_ROUNDS = 200_000
TRIAL_ROUNDS = 10_000
_MAX_POSTPONEMENTS = 4
_FEW_ATTEMPTS = 3
_MANY_MISFITS = 20

Blame = frozenset[Candidate]
Preference = tuple[float, bool, bool, int, int, bool]
Information = RequirementInformation[Need, Candidate]


class ImpossibleError(Exception):
    """No solution exists. `provider` is the one that the search used, which can explain why."""

    def __init__(self, cause: Cause, provider: Provider):
        self.cause = cause
        self.provider = provider


class Answer(NamedTuple):
    """What a search found."""

    pins: dict[str, Candidate]
    demands: dict[str, list[Demand]]
    """For each pin, the demands on it. The first is the one that brought it in."""
    setbacks: dict[Candidate, Cause]
    """Why each candidate that was tried and dropped last failed."""


def search(provider: Provider, roots: Sequence[Need]) -> Answer:
    """Find the best pins for `roots`, or raise `ImpossibleError` or `UnfinishedError`."""
    resolution = _Search(provider, roots)
    rounds = TRIAL_ROUNDS if provider.pool.request.tactics.is_trial else MAX_ROUNDS
    provider.list_ahead(roots)
    provider.warm(roots)
    try:
        pins = dict(resolution.resolve(roots, rounds).mapping)
    except _ConflictError as conflict:
        raise ImpossibleError(conflict.cause, provider) from None
    except ResolutionTooDeep:
        tried = [roots[0].name, *(candidate.build.name for candidate in resolution.setbacks)]
        raise UnfinishedError(
            f"the search gave up after {rounds:,} steps; a lock may still exist",
            hints=[
                f"narrow the range of {Counter(tried).most_common(1)[0][0]}, which was tried most"
            ],
        ) from None
    return Answer(pins, {key: resolution.demands(key) for key in pins}, resolution.setbacks)


class _ConflictError(Exception):
    """The candidate being tried cannot stand beside the pins in `blame`."""

    def __init__(self, cause: Cause, blame: Iterable[Candidate | None]):
        self.cause = cause
        self.blame = frozenset(filter(None, blame))


class _PostponeError(Exception):
    """A project was pinned before a package that constrains it had its say."""

    def __init__(self, pin: Candidate):
        self.pin = pin


class _PromoteError(Exception):
    """A project is sinking into its past to spare `pin`, which could give way instead."""

    def __init__(self, pin: Candidate):
        self.pin = pin


class _Search(Resolution[Need, Candidate, str]):
    """The only code that knows resolvelib's private parts."""

    def __init__(self, provider: Provider, roots: Sequence[Need]):
        super().__init__(provider, BaseReporter())
        self.provider = provider
        self.roots = roots
        self.setbacks: dict[Candidate, Cause] = {}
        first = provider.pool.request.first
        ordered = sorted(roots, key=lambda need: need.name not in first)
        self._lines = {need.key: index for index, need in reversed(list(enumerate(ordered)))}
        self._deadline = provider.pool.request.tactics.deadline
        self._bringers: dict[Candidate, Demand] = {}
        self._lessons: dict[Candidate, list[tuple[Blame, Cause]]] = {}
        self._misfits: dict[str, dict[Candidate, Cause]] = {}
        """For each project, the candidates that the user's own lines rule out."""
        self._postponed: Counter[str] = Counter()
        self._promoted: dict[str, int] = {}
        self._troubled: set[str] = set()
        self._failed_line = -1
        self._preferences: dict[str, tuple[object, Preference]] = {}
        self._attempts: list[tuple[Candidate, _ConflictError]] = []
        self._return_to: Candidate | None = None

    def demands(self, key: str) -> list[Demand]:
        return [self._demand(*information) for information in self._informed(key)]

    def _demand(self, need: Need, parent: Candidate | None) -> Demand:
        return Demand(need, parent, self._bringers[parent] if parent else None)

    def _informed(self, key: str) -> list[Information]:
        """Those that bring a project in come before those that only bind it."""
        return sorted(
            self.state.criteria[key].information, key=lambda info: not info.requirement.adds
        )

    def _is_current_pin_satisfying(self, name: str, criterion: Criterion[Need, Candidate]) -> bool:
        return name in self.state.mapping or criterion.candidates == ()

    def _get_preference(self, name: str) -> Preference:
        """Forced choices, the user's lines in order, what failed before, and then the rest.

        Once a line has failed, it and those before it go ahead of forced choices that have not.
        """
        criterion = self.state.criteria[name]
        known = self._preferences.get(name)
        if not known or known[0] is not criterion:
            exact = any(need.exact for need in criterion.iter_requirement())
            line, troubled = self._lines.get(name, len(self.roots)), name in self._troubled
            urgent = line <= self._failed_line or (exact and troubled)
            rank = -1 if exact and self._promoted else self._promoted.get(name, math.inf)
            known = (
                criterion,
                (rank, not urgent, not exact, self._postponed[name], line, not troubled),
            )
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
        if not requirement.adds and (before is None or before.candidates == ()):
            # Nothing has brought the project in, so the need is only kept until something does.
            known = [
                *(before.information if before else ()),
                RequirementInformation(requirement, parent),
            ]
            criteria[key] = Criterion((), known, [])
            return
        try:
            super()._add_to_criteria(criteria, requirement, parent)
        except RequirementsConflicted as error:
            raise self._no_match(list(error.criterion.information)) from None
        if pin is None or before is None or requirement.accepts(pin.build):
            return
        if pin is not parent and self._postponed[key] < _MAX_POSTPONEMENTS:
            # A user's line keeps its place, unless this need opens a release that it had not.
            opened = next(iter(criteria[key].candidates)) not in before.candidates
            # Nor may a known bound be escaped by sinking to a release that nobody has looked at.
            # In an era, nobody has asked for a line's newest release. Its nearest is asked for.
            is_loose = requirement.era and key not in self.provider.pool.request.nearest
            gives_way = key not in self._lines or requirement.is_known_bound or is_loose
            if opened or (gives_way and parent.build.name != requirement.name):
                raise _PostponeError(pin)
        clash = Clash(self._demand(requirement, parent), pin, self._bringers[pin])
        raise _ConflictError(clash, [pin])

    def _no_match(self, information: list[Information]) -> _ConflictError:
        """Blame as few of the project's requirers as explain it."""
        *earlier, new = information
        given = [info for info in earlier if info.parent in (None, new.parent)]
        others = [info for info in earlier if info not in given]
        for suspects in [[*given, new], *([*given, o, new] for o in others), information]:
            if next(self.provider.matches([info.requirement for info in suspects]), None) is None:
                break
        # A need that only binds a project fails because another one brings that project in.
        if not any(info.requirement.adds for info in suspects):
            suspects = [next(info for info in information if info.requirement.adds), *suspects]
        cause = NoMatch(tuple(self._demand(*info) for info in suspects))
        return _ConflictError(cause, (info.parent for info in suspects))

    def _get_updated_criteria(self, candidate: Candidate) -> dict[str, Criterion[Need, Candidate]]:
        if self._deadline and time.monotonic() > self._deadline:
            raise UnfinishedError("the search ran out of time")
        criterion = self.state.criteria[candidate.key]
        self._stop_sinking(candidate)
        conflict = self._recalled(candidate)
        if not conflict:
            self._bringers[candidate] = self._demand(*self._informed(candidate.key)[0])
            if len(self._attempts) >= _FEW_ATTEMPTS - 1:
                self.provider.look_ahead(islice(criterion.candidates, len(self._attempts), None))
            try:
                self._check(candidate)
                return super()._get_updated_criteria(candidate)
            except _ConflictError as error:
                conflict = error
            if isinstance(conflict.cause, NoMatch):
                lesson = conflict.blame - {candidate}, conflict.cause
                self._lessons.setdefault(candidate, []).append(lesson)
                if not lesson[0]:
                    self._misfits.setdefault(candidate.key, {})[candidate] = conflict.cause
        self.setbacks[candidate] = conflict.cause
        self._attempts.append((candidate, conflict))
        raise RequirementsConflicted(criterion)

    def _recalled(self, candidate: Candidate) -> _ConflictError | None:
        """An earlier failure of this candidate, where all the pins behind it still stand."""
        pins = self.state.mapping
        for blame, cause in self._lessons.get(candidate, ()):
            if all(pins.get(pin.key) == pin for pin in blame):
                return _ConflictError(cause, blame)
        return None

    def _stop_sinking(self, candidate: Candidate) -> None:
        """Old releases bound little, so they fit beside anything and work beside nothing.

        Once for each project, it is decided ahead of the free choices that pushed it down.
        """
        request, key = self.provider.pool.request, candidate.key
        is_settled = request.policy.newest or candidate.build.name in request.nearest
        if is_settled or key in self._promoted or len(self._attempts) < _FEW_ATTEMPTS:
            return
        if not eras.is_long_before(candidate.build.release, self._attempts[0][0].build.release):
            return
        demands = self.demands(key)
        helpers = {step.need.key for d in demands if d.need.is_known_bound for step in d.chain()}
        helpers.update(step.need.key for step in demands[0].chain())
        blamed = (pin for _, conflict in self._attempts for pin in conflict.blame)
        if any(self._is_free(pin) and pin.key not in helpers for pin in blamed):
            self._promoted = dict.fromkeys(helpers, len(self._promoted)) | self._promoted
            raise _PromoteError(next(filter(self._is_free, self.state.mapping.values())))

    def _is_free(self, pin: Candidate) -> bool:
        """Whether a pin stands, and was a choice that nothing has put ahead of the others."""
        if pin.key in self._promoted or self.state.mapping.get(pin.key) != pin:
            return False
        return not any(need.exact for need in self.state.criteria[pin.key].iter_requirement())

    def _check(self, candidate: Candidate) -> None:
        pins = self.state.mapping
        package = candidate.build.package
        if not candidate.extra and (package.paths or package.rules.twin):
            for pin in pins.values():
                if not pin.extra and (reason := overwrites(package, pin.build.package)):
                    demands = self._bringers[candidate], self._bringers[pin]
                    raise _ConflictError(Defect(candidate, reason, demands), [pin])
        if candidate.extra and candidate.build.name in pins:
            # Most releases fail on this, and it needs no metadata.
            same_build = Need(candidate.build.name, only=candidate.build)
            self._add_to_criteria(dict(self.state.criteria), same_build, candidate)
        if reason := self.provider.defect(candidate):
            raise _ConflictError(Defect(candidate, reason, (self._bringers[candidate],)), [])
        # Look for a clash with the pins before anything is fetched for the other dependencies.
        needs = self.provider.get_dependencies(candidate)
        for need in needs:
            if need.key in pins and not need.accepts(pins[need.key].build):
                self._add_to_criteria(dict(self.state.criteria), need, candidate)
        for need in needs:
            if need.adds and len(self._misfits.get(need.key, ())) >= _MANY_MISFITS:
                self._probe(self._demand(need, candidate))
        self.provider.warm(need for need in needs if need.key not in pins)

    def _probe(self, demand: Demand) -> None:
        """Fail now if the user's own lines rule out every release that could meet a demand.

        Otherwise the search would find that out anew under each of the choices in between.
        """
        misfits = self._misfits[demand.need.key]
        demands = (demand, *self._own_demands(demand.need.key))
        attempts = []
        for candidate in self.provider.matches([each.need for each in demands]):
            if candidate not in misfits:
                self.provider.look_ahead(self.provider.older(candidate))
                if not (cause := self._misfit(candidate, demand)):
                    return
                misfits[candidate] = cause
            attempts.append((candidate, misfits[candidate]))
        if attempts:
            raise _ConflictError(Exhausted(demands, tuple(attempts)), [])

    def _misfit(self, candidate: Candidate, bringer: Demand) -> NoMatch | None:
        """The conflict of a wheel's requirements with the user's own lines, if there is one."""
        for need in (
            self.provider.get_dependencies(candidate) if candidate.build.file.is_wheel else ()
        ):
            demands = (*self._own_demands(need.key), Demand(need, candidate, bringer))
            if demands[1:] and not any(self.provider.matches([each.need for each in demands])):
                return NoMatch(demands)
        return None

    def _own_demands(self, key: str) -> list[Demand]:
        return [Demand(need) for need in self.roots if need.key == key]

    def _attempt_to_pin_criterion(self, name: str) -> list[Criterion[Need, Candidate]]:
        self._attempts = []
        try:
            failed = super()._attempt_to_pin_criterion(name)
        except _PostponeError as postponed:
            self._postponed[postponed.pin.key] += 1
            self._return_to = postponed.pin
            return [self.state.criteria[name]]
        except _PromoteError as promoted:
            self._return_to = promoted.pin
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
            raise ImpossibleError(cause, self.provider)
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
