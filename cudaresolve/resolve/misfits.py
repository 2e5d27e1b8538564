"""A short cut past long runs of releases that the user's own lines rule out.

With `urllib3<1.25`, hundreds of releases of botocore fail for that one reason. The search would
learn this anew under each release of boto3.
"""

from __future__ import annotations

from collections.abc import Sequence

from cudaresolve.resolve.causes import Cause, Demand, Exhausted, NoMatch
from cudaresolve.resolve.model import Candidate, Need
from cudaresolve.resolve.provider import Provider

_MANY = 20


class Misfits:
    """The candidates that fail whatever else is chosen."""

    def __init__(self, provider: Provider, roots: Sequence[Need]):
        self._provider = provider
        self._known: dict[str, dict[Candidate, Cause]] = {}
        self._own: dict[str, list[Demand]] = {}
        for need in roots:
            self._own.setdefault(need.key, []).append(Demand(need))

    def add(self, candidate: Candidate, cause: Cause) -> None:
        """Remember a failure that rests on no other pin."""
        self._known.setdefault(candidate.key, {})[candidate] = cause

    def rule_out(self, demand: Demand) -> Exhausted | None:
        """Why no release can meet a demand, for a project that has had many misfits."""
        key = demand.need.key
        known = self._known.get(key, {})
        if len(known) < _MANY or not demand.need.adds:
            return None
        demands = (demand, *self._own.get(key, ()))
        attempts = []
        for candidate in self._provider.matches([each.need for each in demands]):
            if candidate not in known:
                self._provider.look_ahead(self._provider.older(candidate))
                cause = self._conflict(candidate, demand)
                if not cause:
                    return None
                known[candidate] = cause
            attempts.append((candidate, known[candidate]))
        return Exhausted(demands, tuple(attempts)) if attempts else None

    def _conflict(self, candidate: Candidate, bringer: Demand) -> NoMatch | None:
        """The conflict of a wheel's requirements with the user's own lines, if there is one."""
        if not candidate.build.file.is_wheel:
            return None
        for need in self._provider.dependencies(candidate):
            if need.key in self._own:
                demands = (*self._own[need.key], Demand(need, candidate, bringer))
                if not self._provider.can_meet(demands):
                    return NoMatch(demands)
        return None
