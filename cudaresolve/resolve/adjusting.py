"""The cheapest change that makes a request solvable. `--relax`, hints and fixes all use this.

A line that is freed from its version takes the nearest release that runs.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import replace
from enum import Enum
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from cudaresolve.compat import rules
from cudaresolve.compat.reasons import Kind
from cudaresolve.dependencies import applies
from cudaresolve.errors import UnfinishedError
from cudaresolve.names import normalize
from cudaresolve.resolve import trials
from cudaresolve.resolve.causes import Cause, demands_in
from cudaresolve.resolve.effort import ALL_TRIALS, ONE_TRIAL, Effort
from cudaresolve.resolve.explain import Explanation, explain
from cudaresolve.resolve.library_pins import library_pins, without_library_pins
from cudaresolve.resolve.pool import STUB, Pool
from cudaresolve.resolve.ranking import costs_of_moving
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.result import Change
from cudaresolve.resolve.search import GaveUpError, ImpossibleError
from cudaresolve.resolve.solution import Solution
from cudaresolve.resolve.solver import solve
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace


class Move(Enum):
    """A kind of change to one project of a request."""

    FREE = "free it from its version"
    LEAVE_OUT = "leave it out, as another overwrites it"
    BUILD = "admit its source"
    ANY_CUDA = "let its build for another CUDA take its place"


RELAXING = (Move.FREE, Move.LEAVE_OUT)


class Step(NamedTuple):
    """One change to a request."""

    move: Move
    name: str


class Adjusted(NamedTuple):
    """A solution, and what it took."""

    solution: Solution
    steps: Sequence[Step] = ()
    changes: tuple[Change, ...] = ()
    cost: int = 0

    def names(self, move: Move) -> frozenset[str]:
        """The projects that had one kind of change."""
        return frozenset(step.name for step in self.steps if step.move is move)


Outcome = Adjusted | ImpossibleError | UnfinishedError


class Adjuster(trials.Problem[Step, Outcome]):
    """Changes a request as little as it can, by the kinds of change in `moves`."""

    rivals = 3
    max_trials = 120

    def __init__(
        self, request: Request, target: Target, workspace: Workspace, moves: Collection[Move]
    ):
        self._request = request
        self._target = target
        self._workspace = workspace
        self._moves = moves
        self._effort = request.tactics.effort or Effort(ALL_TRIALS)
        self._pool = Pool(request, target, workspace)
        self._taken: list[Step] = []
        self._libraries = {line.name for line in library_pins(request)}
        self._movable: dict[str, list[Line]] = {}
        for line in (*request.requirements, *request.constraints):
            can_move = not line.is_fixed and line.name not in request.direct
            holds = applies(line.requirement.marker, target.host.markers)
            if line.requirement.specifier and can_move and holds:
                self._movable.setdefault(line.name, []).append(line)

    def solve(self) -> Adjusted:
        """The solution. Where no change gives one, it raises what the last change left."""
        outcome = self._solved([], self._request)
        while not isinstance(outcome, Adjusted):
            found = trials.repair(self, outcome)
            if not isinstance(found.state, Adjusted):
                raise found.state
            if self._request.tactics.is_trial:
                return found.state
            # A trial reads no large file. If one fails now that it is read, more has to change.
            self._taken += found.steps
            outcome = self._solved([], self._request)
        return outcome

    def attempt(self, steps: Sequence[Step]) -> Outcome:
        """Search with some changes, on the evidence that is at hand."""
        effort = self._effort.part(ONE_TRIAL)
        try:
            return self._solved(steps, self._request.with_tactics(is_trial=True, effort=effort))
        except UnfinishedError as error:
            return error

    def _solved(self, steps: Sequence[Step], request: Request) -> Outcome:
        steps = [*self._taken, *steps]
        for step in steps:
            request = self._apply(step, request)
        try:
            solution = solve(request, self._target, self._workspace)
        except (ImpossibleError, GaveUpError) as error:
            return error
        costed = list(self._changes(steps, solution))
        builds = sum(step.move is Move.BUILD for step in steps)
        cost = sum(cost for _, cost in costed) + builds * trials.SOURCE_BUILD
        return Adjusted(solution, steps, tuple(change for change, _ in costed), cost)

    def is_solved(self, state: Outcome) -> bool:
        """Whether a search found a solution."""
        return isinstance(state, Adjusted)

    def cost(self, state: Outcome) -> int:
        """What a solution has changed."""
        return state.cost if isinstance(state, Adjusted) else 0

    def is_out_of_time(self) -> bool:
        """Whether the trials have taken all their steps."""
        return self._effort.is_spent

    def is_progress(self, before: Outcome, after: Outcome) -> bool:
        """A trial that could not read some file shows nothing."""
        return isinstance(after, Adjusted | ImpossibleError | GaveUpError)

    def next_steps(self, state: Outcome) -> list[Step]:
        """The changes to the projects that a failure rests on."""
        steps = []
        if isinstance(state, ImpossibleError):
            steps = self._steps_against(state)
        elif isinstance(state, GaveUpError):
            steps = [Step(Move.FREE, name) for name in self._involved(state.causes)]
        return [step for step in steps if step.move in self._moves and step not in self._taken]

    def _steps_against(self, error: ImpossibleError) -> list[Step]:
        pool = error.provider.pool
        explanation = explain(error.cause, error.provider)
        spare = _spare_of_two(explanation, pool)
        if spare and Move.LEAVE_OUT in self._moves:
            return [Step(Move.LEAVE_OUT, spare)]
        source = source_to_admit(explanation, pool)
        if source and Move.BUILD in self._moves:
            return [Step(Move.BUILD, source)]
        # The line of the package which fails comes first.
        involved = self._involved([error.cause])
        telling = [explanation.blamed, *(line.name for line in explanation.lines)]
        names = dict.fromkeys([*(name for name in telling if name in involved), *involved])
        steps = [Step(Move.FREE, name) for name in names]
        for line in explanation.lines:
            if _bare_name(line.name, self._target):
                steps.append(Step(Move.ANY_CUDA, line.name))
        return steps

    def _involved(self, causes: Sequence[Cause]) -> list[str]:
        """The movable projects that some failures rest on."""
        demands = (demand for cause in causes for demand in demands_in(cause))
        names = (step.need.name for demand in demands for step in demand.chain())
        movable = [name for name in dict.fromkeys(names) if name in self._movable]
        # A floor alone is seldom what stands in the way.
        return sorted(movable, key=lambda name: all(map(_is_floor, self._movable[name])))

    def _apply(self, step: Step, request: Request) -> Request:
        name, policy = step.name, request.policy
        if step.move is Move.LEAVE_OUT:
            return request.with_policy(without=policy.without | {name})
        if step.move is Move.BUILD:
            return request.with_policy(allow_build=policy.allow_build | {name})
        if step.move is Move.ANY_CUDA:
            bare = Requirement(_bare_name(name, self._target) or name)
            lines = (
                x._replace(requirement=bare) if x.name == name else x for x in request.requirements
            )
            return replace(request, requirements=tuple(lines))
        if name == rules.framework() or name in self._libraries:
            request = without_library_pins(request)
        return replace(
            request,
            requirements=tuple(_freed(line, name) for line in request.requirements),
            constraints=tuple(_freed(line, name) for line in request.constraints),
            nearest={**request.nearest, name: self._asked_version(self._movable[name][0])},
        )

    def _asked_version(self, line: Line) -> Version:
        """The newest in the line's range, or the one that it names where no release is in it."""
        specifier = line.requirement.specifier
        known = (release.version for release in self._pool.releases(line.name))
        newest = max(specifier.filter(known), default=None)
        try:
            return newest or Version(next(iter(specifier)).version.removesuffix(".*"))
        except InvalidVersion:
            return Version("0")

    def _changes(self, steps: Sequence[Step], solution: Solution) -> Iterator[tuple[Change, int]]:
        """Each line that the solution does not meet as it is written, with the cost of that."""
        for line in self._request.requirements:
            if Step(Move.LEAVE_OUT, line.name) in steps:
                yield line_change(line, None), trials.CHANGED_LINE
        for name, lines in self._movable.items():
            if name in self._libraries and Step(Move.FREE, name) not in steps:
                continue  # Its pin stands, or else it went at no cost with another.
            build = solution.builds.get(name)
            if name in self._libraries and not build:
                yield line_change(lines[0], None), trials.CHANGED_LINE
            for line in lines:
                if not build or line.requirement.specifier.contains(build.version, True):
                    continue
                releases = solution.pool.releases(name)
                cost = costs_of_moving(releases, self._asked_version(line))[build.version.public]
                yield line_change(line, build.version), cost


def line_change(line: Line, version: Version | None) -> Change:
    """The change that pins a line to another version, or with None drops it."""
    requirement = copy(line.requirement)
    requirement.specifier = SpecifierSet(f"=={version}" if version else "")
    new = str(requirement) if version else None
    return Change(line.origin, str(line.requirement), new, line.name)


def _is_floor(line: Line) -> bool:
    return all(bound.operator in (">", ">=") for bound in line.requirement.specifier)


def _freed(line: Line, name: str) -> Line:
    """A release that the user has excluded stays excluded."""
    if line.name != name or line.is_fixed:
        return line
    requirement = copy(line.requirement)
    exclusions = (str(bound) for bound in requirement.specifier if bound.operator == "!=")
    requirement.specifier = SpecifierSet(",".join(exclusions))
    return line._replace(requirement=requirement, hashes=frozenset())


def _spare_of_two(explanation: Explanation, pool: Pool) -> str | None:
    """Of two packages that overwrite each other: the one without the GPU, or else the unnamed."""
    found = explanation.first
    if not (found and found.reason.kind is Kind.OVERWRITES and found.reason.other):
        return None
    named = {line.name for line in pool.request.requirements}
    pair = (found.name, found.reason.other)
    spare = min(pair, key=lambda name: (pool.is_gpu_project(name), name in named))
    return None if rules.rules_for(spare, None, pool.host.platform).promised else spare


def source_to_admit(explanation: Explanation, pool: Pool) -> str | None:
    """The project that a refusal is about, where nothing but its being source is against it."""
    found = explanation.first
    if not found or found.reason.kind is not Kind.FILE or found.reason is STUB:
        return None
    for release in pool.releases(found.name):
        if str(release.version) != found.version:
            continue
        for file in pool.selection(release).files:
            if not file.is_wheel and pool.needs_nvcc(pool.fresh_build(release, file)):
                return found.name
    return None


def _bare_name(project: str, target: Target) -> str | None:
    """A framework's own name, for a project such as cupy-cuda11x that is one of its GPU builds."""
    parts = project.split("-")
    for count in range(1, len(parts) + 1):
        stem = "-".join(parts[:count])
        builds = rules.rules_for(stem, None, target.host.platform).gpu_builds
        if project in (normalize(Requirement(build).name) for build in builds):
            return stem
    return None
