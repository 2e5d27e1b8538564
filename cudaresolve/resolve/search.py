"""The search: pin one project at a time, and go back to the pin that a failure is traced to.

Each failure names the pins that it depends on. The search returns to the latest of those, and
applies the lesson only while the others hold, so it never loses a solution.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from cudaresolve.compat.neighbours import overwrites
from cudaresolve.errors import UnfinishedError
from cudaresolve.resolve.agenda import Agenda
from cudaresolve.resolve.causes import Cause, Clash, Defect, Demand, Exhausted, NoMatch
from cudaresolve.resolve.misfits import Misfits
from cudaresolve.resolve.model import Candidate, Need
from cudaresolve.resolve.provider import Provider

_FEW_ATTEMPTS = 3
_LOOK_AHEAD_EVERY = 6


class ImpossibleError(Exception):
    """No solution exists. `provider` is the one that the search used, which can explain why."""

    def __init__(self, cause: Cause, provider: Provider):
        self.cause = cause
        self.provider = provider


class GaveUpError(UnfinishedError):
    """The search took too many steps. `causes` are its failures, the commonest first."""

    def __init__(self, most_tried: str, causes: Sequence[Cause]):
        super().__init__(
            "the search gave up; a lock may still exist",
            hints=[f"narrow the range of {most_tried}, which was tried most"],
        )
        self.causes = causes


class Answer(NamedTuple):
    """What a search found."""

    pins: dict[str, Candidate]
    demands: dict[str, tuple[Demand, ...]]
    """For each pin, the demands on it. The first is the one that brought it in."""
    setbacks: dict[Candidate, Cause]
    """Why each candidate that was tried and dropped last failed."""


def search(provider: Provider, roots: Sequence[Need]) -> Answer:
    """Find the best pins for `roots`, or raise `ImpossibleError` or `GaveUpError`."""
    provider.warm(roots)
    return _Search(provider, roots).run()


class _State(NamedTuple):
    pins: dict[str, Candidate]
    """In the order in which they were made."""
    demands: dict[str, tuple[Demand, ...]]
    """Those that bring a project in come before those that only bind it."""
    undecided: dict[str, bool]
    """The projects that are wanted and have no pin, and whether each is tied to one release."""

    def copy(self) -> _State:
        return _State(dict(self.pins), dict(self.demands), dict(self.undecided))


class _ConflictError(Exception):
    """The candidate being tried cannot stand beside the pins in `blame`."""

    def __init__(self, cause: Cause, blame: Iterable[Candidate | None] = ()):
        self.cause = cause
        self.blame = frozenset(filter(None, blame))


class _GoBackError(Exception):
    """The search has to undo `pin`, and every pin after it."""

    def __init__(self, pin: Candidate):
        self.pin = pin


_Attempts = list[tuple[Candidate, _ConflictError]]


class _Search:
    def __init__(self, provider: Provider, roots: Sequence[Need]):
        self._provider = provider
        self._request = provider.pool.request
        self._roots = roots
        self._agenda = Agenda(roots, self._request.first)
        self._misfits = Misfits(provider, roots)
        self._setbacks: dict[Candidate, Cause] = {}
        self._lessons: dict[Candidate, list[_ConflictError]] = {}

    def run(self) -> Answer:
        state = _State({}, {}, {})
        by_key: dict[str, list[Demand]] = {}
        for need in self._roots:
            by_key.setdefault(need.key, []).append(Demand(need))
        try:
            for key, (*earlier, last) in by_key.items():
                state.demands[key] = tuple(earlier)
                self._add(state, last)
        except _ConflictError as conflict:
            raise ImpossibleError(conflict.cause, self._provider) from None
        before: dict[str, _State] = {}
        while state.undecided:
            key, _ = min(state.undecided.items(), key=lambda item: self._agenda.priority(*item))
            before[key] = state
            try:
                state = self._decide(state, key)
            except _GoBackError as back:
                state = before[back.pin.key]
        return Answer(state.pins, {key: state.demands[key] for key in state.pins}, self._setbacks)

    def _decide(self, state: _State, key: str) -> _State:
        """The state with a project's best candidate that fits. Where none does, it goes back."""
        needs = [demand.need for demand in state.demands[key]]
        attempts: _Attempts = []
        for candidate in self._provider.matches(needs):
            self._count_step()
            if len(attempts) >= _FEW_ATTEMPTS and self._provider.is_far(candidate, attempts[0][0]):
                self._put_first_if_pushed(state, key, attempts)
            conflict = self._recalled(state, candidate)
            if not conflict:
                if len(attempts) % _LOOK_AHEAD_EVERY == 2:
                    coming = islice(self._provider.matches(needs), len(attempts), None)
                    self._provider.look_ahead(coming)
                try:
                    return self._with_pin(state, candidate)
                except _ConflictError as error:
                    conflict = error
                if isinstance(conflict.cause, NoMatch):
                    self._learn(candidate, conflict.cause, conflict.blame - {candidate})
                    if conflict.blame <= {candidate}:
                        self._misfits.add(candidate, conflict.cause)
            self._setbacks[candidate] = conflict.cause
            attempts.append((candidate, conflict))
        raise _GoBackError(self._culprit(state, key, attempts))

    def _count_step(self) -> None:
        effort = self._provider.effort
        effort.spend(1)
        if effort.is_spent:
            tried = Counter(candidate.build.name for candidate in self._setbacks)
            latest = {candidate.build.name: cause for candidate, cause in self._setbacks.items()}
            names = [name for name, _ in tried.most_common()]
            raise GaveUpError([*names, self._roots[0].name][0], [latest[name] for name in names])

    def _learn(self, candidate: Candidate, cause: Cause, blame: Iterable[Candidate]) -> None:
        self._lessons.setdefault(candidate, []).append(_ConflictError(cause, blame))

    def _recalled(self, state: _State, candidate: Candidate) -> _ConflictError | None:
        """An earlier failure of this candidate, where all the pins behind it still stand."""
        for lesson in self._lessons.get(candidate, ()):
            if all(state.pins.get(pin.key) == pin for pin in lesson.blame):
                return lesson
        return None

    def _with_pin(self, state: _State, candidate: Candidate) -> _State:
        """The state with one more pin, and with all that this asks of other projects."""
        bringer = state.demands[candidate.key][0]
        self._check_alone(state, candidate, bringer)
        demands = [
            Demand(need, candidate, bringer) for need in self._provider.dependencies(candidate)
        ]
        new = state.copy()
        new.pins[candidate.key] = candidate
        del new.undecided[candidate.key]
        # Look for a clash with the pins before anything is fetched for the other dependencies.
        others = [demand for demand in demands if demand.need.key not in new.pins]
        for demand in demands:
            if demand.need.key in new.pins:
                self._add(new, demand)
        for demand in others:
            cause = self._misfits.rule_out(demand)
            if cause:
                raise _ConflictError(cause)
        self._provider.warm(demand.need for demand in others)
        for demand in others:
            self._add(new, demand)
        return new

    def _check_alone(self, state: _State, candidate: Candidate, bringer: Demand) -> None:
        """Raise for what is wrong with a candidate whatever it requires."""
        build = candidate.build
        if not candidate.extra and (build.package.paths or build.package.rules.provides):
            for pin in state.pins.values():
                reason = None if pin.extra else overwrites(build.package, pin.build.package)
                if reason and not self._one_stands_in(build.name, pin.build.name):
                    other = state.demands[pin.key][0]
                    # No other release of one of NVIDIA's libraries has other paths.
                    blamed = other.parent if pin.build.package.rules.promised else pin
                    raise _ConflictError(Defect(candidate, reason, (bringer, other)), [blamed])
        if candidate.extra and build.name in state.pins:
            # Most releases of an extra fail on this, and it needs no metadata.
            self._add(state.copy(), Demand(Need(build.name, only=build), candidate, bringer))
        reason = self._provider.defect(candidate)
        if reason:
            raise _ConflictError(Defect(candidate, reason, (bringer,)))

    def _one_stands_in(self, first: str, second: str) -> bool:
        """Such a pair may stay for now, as one of the two is left out once the answer is whole."""
        pool = self._provider.pool
        return pool.stands_in(first, second) or pool.stands_in(second, first)

    def _add(self, state: _State, demand: Demand) -> None:
        """Put one more demand on a project, or raise where it cannot be met."""
        need, key = demand.need, demand.need.key
        earlier = state.demands.get(key, ())
        demands = tuple(sorted((*earlier, demand), key=lambda each: not each.need.adds))
        state.demands[key] = demands
        pin = state.pins.get(key)
        if not demands[0].need.adds or (pin and need.accepts(pin.build)):
            return
        if not self._provider.can_meet(demands):
            raise self._no_match(earlier, demand)
        if not pin:
            state.undecided[key] = any(each.need.exact for each in demands)
            return
        if self._was_pinned_too_soon(pin, earlier, demand) and self._agenda.postpone(key):
            raise _GoBackError(pin)
        raise _ConflictError(Clash(demand, pin, demands[0]), [pin])

    def _was_pinned_too_soon(
        self, pin: Candidate, earlier: Sequence[Demand], demand: Demand
    ) -> bool:
        """Whether a pin should give way to a later demand, and be decided again after that."""
        need, parent = demand.need, demand.parent
        if not parent or parent is pin:
            return False
        # A user's line keeps its place. But to escape a known fault by that means would take the
        # other project back to a release that nobody has looked at.
        gives_way = not self._agenda.is_line(pin.key) or need.is_known_bound
        if gives_way and parent.build.name != need.name:
            return True
        # The demand may admit a release that was not on offer before, such as a pre-release.
        needs = [each.need for each in earlier]
        return next(self._provider.matches([*needs, need])) not in self._provider.matches(needs)

    def _no_match(self, earlier: Sequence[Demand], new: Demand) -> _ConflictError:
        """Blame as few of the project's requirers as explain it."""
        given = [demand for demand in earlier if demand.parent in (None, new.parent)]
        others = [demand for demand in earlier if demand not in given]
        groups = [[*given, new], *([*given, other, new] for other in others)]
        failing = (group for group in groups if not self._provider.can_meet(group))
        suspects = next(failing, [*earlier, new])
        # A demand that only binds a project fails because another one brings that project in.
        if not any(demand.need.adds for demand in suspects):
            suspects = [earlier[0], *suspects]
        return _ConflictError(NoMatch(tuple(suspects)), (demand.parent for demand in suspects))

    def _put_first_if_pushed(self, state: _State, key: str, attempts: _Attempts) -> None:
        """Old releases bound little, so they fit beside anything and work beside nothing.

        Once for each project, it is decided ahead of the free choices that push it towards those.
        """
        demands, request = state.demands[key], self._request
        if request.policy.newest or demands[0].need.name in request.nearest:
            return
        if self._agenda.is_promoted(key):
            return
        reasons = [demands[0], *(demand for demand in demands if demand.need.is_known_bound)]
        helpers = dict.fromkeys(step.need.key for demand in reasons for step in demand.chain())
        free = [pin for pin in state.pins.values() if self._is_free(state, pin)]
        blamed = {pin for _, conflict in attempts for pin in conflict.blame}
        if any(pin in blamed and pin.key not in helpers for pin in free):
            self._agenda.promote(helpers)
            raise _GoBackError(free[0])

    def _is_free(self, state: _State, pin: Candidate) -> bool:
        """Whether a pin was a choice, and one that nothing has put ahead of the others."""
        is_exact = any(demand.need.exact for demand in state.demands[pin.key])
        return not (is_exact or self._agenda.is_promoted(pin.key))

    def _culprit(self, state: _State, key: str, attempts: _Attempts) -> Candidate:
        """Every candidate failed. Find the pins that this depends on, and rule out the latest."""
        demands = self._that_matter(state.demands[key])
        # A failure that depends on another pin says more than one that would happen anyway.
        attempts = sorted(attempts, key=lambda attempt: attempt[1].blame <= {attempt[0]})
        causes = tuple((candidate, conflict.cause) for candidate, conflict in attempts)
        cause = Exhausted(demands, causes) if causes else NoMatch(demands)
        self._agenda.note_failure(demands[0])
        blame = {demand.parent for demand in demands}
        blame.update(pin for _, conflict in attempts for pin in conflict.blame)
        culprits = [pin for pin in state.pins.values() if pin in blame]
        if not culprits:
            raise ImpossibleError(cause, self._provider)
        latest = culprits.pop()
        self._setbacks[latest] = cause
        self._learn(latest, cause, culprits)
        return latest

    def _that_matter(self, demands: Sequence[Demand]) -> tuple[Demand, ...]:
        """The first demand, the user's own, and any other that rules out a further release."""
        first, *rest = demands
        kept = [first, *(demand for demand in rest if demand.parent is None)]
        others = [demand for demand in rest if demand.parent]
        allowed = list(self._provider.matches([demand.need for demand in kept])) if others else []
        for demand in others:
            if not all(demand.need.accepts(candidate.build) for candidate in allowed):
                kept.append(demand)
        return tuple(kept)
