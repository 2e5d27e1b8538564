"""The smallest change that makes a request solvable. `--relax`, hints and fixes all use this.

Some projects are freed from their versions, and then take the nearest release that runs.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cudaresolve.compat import rules
from cudaresolve.compat.reasons import Kind
from cudaresolve.dependencies import applies
from cudaresolve.errors import UnfinishedError
from cudaresolve.resolve.causes import demands_in
from cudaresolve.resolve.explain import Explanation, explain
from cudaresolve.resolve.ordering import distances
from cudaresolve.resolve.pool import Pool
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.result import Change
from cudaresolve.resolve.search import ImpossibleError
from cudaresolve.resolve.solution import Solution
from cudaresolve.resolve.solver import solve
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace

_RIVALS = 3
"""How many of the lines in one conflict are each tried as the one that gives way."""


def attempt(request: Request, target: Target, workspace: Workspace) -> Solution | None:
    """The solution of a trial, if it finds one."""
    try:
        return solve(request.with_tactics(is_trial=True), target, workspace)
    except (ImpossibleError, UnfinishedError):
        return None


def spare_twin(explanation: Explanation, pool: Pool) -> tuple[str, str] | None:
    """Where two packages overwrite each other: the one to leave out, and the one that stays.

    That is the one that lacks the GPU, or else the one that the user did not name.
    """
    for found in explanation.objections[:1]:
        if found.reason.kind is Kind.TWIN and found.reason.other:
            named = {line.name for line in pool.request.requirements}
            pair = [found.name, found.reason.other]
            pair.sort(key=lambda name: (pool.is_gpu_project(name), name in named))
            if not rules.rules_for(pair[0], None, pool.host.platform).promised:
                return pair[0], pair[1]
    return None


def asked_version(line: Line, known: Iterable[Version]) -> Version:
    """The newest in the line's range, or the one that it names where no release is in it."""
    if newest := max(line.requirement.specifier.filter(known), default=None):
        return newest
    text = next(iter(line.requirement.specifier)).version.removesuffix(".*")
    try:
        return Version(text)
    except ValueError:
        return Version("0")


class Relaxer:
    """Frees as few of the user's lines as it can, and moves each as little as it can."""

    def __init__(self, request: Request, target: Target, workspace: Workspace):
        self._written = request
        self._request = request
        self._target = target
        self._workspace = workspace
        self._pool = Pool(request, target, workspace)
        every = (*request.requirements, *request.constraints)
        markers = target.host.markers
        self._lines = [
            line
            for line in every
            if line.requirement.specifier and not line.is_fixed and line.name not in request.direct
            if applies(line.requirement.marker, markers)
        ]

    def solve(self) -> tuple[Solution, tuple[Change, ...]]:
        """The solution and the changes that it took. Raises `ImpossibleError` if none will do."""
        freed: list[str] = []
        while True:
            try:
                solution = solve(self._freeing(freed), self._target, self._workspace)
                break
            except ImpossibleError as error:
                explanation = explain(error.cause, error.provider)
                if twins := spare_twin(explanation, error.provider.pool):
                    without = self._request.policy.without | {twins[0]}
                    self._request = self._request.with_policy(without=without)
                    continue
                suspects = self._suspects(error, explanation, freed)
                if not suspects:
                    raise
                if suspects[0] != explanation.blamed and self._is_hopeless(explanation):
                    raise
                freed.append(self._best_to_free(suspects, freed))
        for name in freed[:-1]:
            solution = self._without_freeing(name, solution)
        return solution, tuple(self._changes(solution))

    def _is_hopeless(self, explanation: Explanation) -> bool:
        """Whether the GPU package at fault has no release that runs, so that no change can help."""
        name = explanation.blamed
        is_needed = name == rules.framework() or name in (line.name for line in self._lines)
        if not (is_needed and self._pool.is_gpu_project(name)) or name in self._request.direct:
            return False
        alone = Request((Line(Requirement(name)),), policy=self._request.policy)
        try:
            solve(alone.with_tactics(is_trial=True), self._target, self._workspace)
        except (ImpossibleError, UnfinishedError) as error:
            return isinstance(error, ImpossibleError)
        return False

    def _suspects(
        self, error: ImpossibleError, explanation: Explanation, freed: list[str]
    ) -> list[str]:
        """The lines that a failure rests on. That of the package which fails comes first."""
        blamed = [found.name for found in explanation.objections[:1]]
        chains = (demand.chain()[0].need.line for demand in demands_in(error.cause))
        involved = [line.name for line in (*explanation.lines, *filter(None, chains))]
        movable = {line.name for line in self._lines} - set(freed)
        ordered = [*(name for name in blamed if name in involved), *involved]
        return [name for name in dict.fromkeys(ordered) if name in movable]

    def _best_to_free(self, suspects: list[str], freed: list[str]) -> str:
        if len(suspects) == 1:
            return suspects[0]
        costs = {}
        for name in suspects[:_RIVALS]:
            if solution := attempt(self._freeing([*freed, name]), self._target, self._workspace):
                costs[name] = self._cost(solution)
        return min(costs, key=costs.__getitem__, default=suspects[0])

    def _without_freeing(self, name: str, solution: Solution) -> Solution:
        """A line that was freed early may not need to move, now that later ones have."""
        if name not in {change.name for change in self._changes(solution)}:
            return solution
        request = self._freeing(solution.request.nearest.keys() - {name})
        trial = attempt(request, self._target, self._workspace)
        if trial and self._cost(trial) < self._cost(solution):
            with suppress(ImpossibleError):
                return solve(request, self._target, self._workspace)
        return solution

    def _freeing(self, names: Collection[str]) -> Request:
        def free(line: Line) -> Line:
            if line.name not in names or line.is_fixed:
                return line
            requirement = copy(line.requirement)
            exclusions = (str(bound) for bound in requirement.specifier if bound.operator == "!=")
            requirement.specifier = SpecifierSet(",".join(exclusions))
            return line._replace(requirement=requirement, hashes=frozenset())

        request = self._request
        anchors = {line.name: self._anchor(line) for line in self._lines if line.name in names}
        return replace(
            request,
            requirements=tuple(map(free, request.requirements)),
            constraints=tuple(map(free, request.constraints)),
            nearest={**request.nearest, **anchors},
        )

    def _known(self, name: str) -> set[Version]:
        return {release.version for release in self._pool.releases(name)}

    def _anchor(self, line: Line) -> Version:
        return asked_version(line, self._known(line.name))

    def _changes(self, solution: Solution) -> Iterator[Change]:
        dropped = solution.request.policy.without - self._written.policy.without
        yield from (_change(x, None) for x in self._written.requirements if x.name in dropped)
        for line in self._lines:
            build = solution.builds.get(line.name)
            if build and not line.requirement.specifier.contains(build.version, prereleases=True):
                requirement = copy(line.requirement)
                requirement.specifier = SpecifierSet(f"=={build.version}")
                yield _change(line, str(requirement))

    def _cost(self, solution: Solution) -> tuple[int, int]:
        """How many lines change, and by how many releases in all."""
        names = {change.name for change in self._changes(solution) if change.new}
        moved = [line for line in self._lines if line.name in names]
        steps = 0
        for line in moved:
            version = solution.builds[line.name].version
            steps += distances({version, *self._known(line.name)}, self._anchor(line))[version][0]
        return len(moved), steps


def _change(line: Line, new: str | None) -> Change:
    return Change(line.origin, str(line.requirement), new, line.name)
