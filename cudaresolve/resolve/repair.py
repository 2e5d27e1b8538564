"""The smallest change to a whole set of versions that makes it run on a target."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.version import Version

from cudaresolve.compat import rules
from cudaresolve.names import normalize
from cudaresolve.resolve.adjusting import attempt, spare_twin
from cudaresolve.resolve.explain import explain
from cudaresolve.resolve.locking import make_lock
from cudaresolve.resolve.model import Need
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.result import Lock
from cudaresolve.resolve.search import ImpossibleError
from cudaresolve.resolve.solution import Solution
from cudaresolve.resolve.solver import solve
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace

_MAX_TRIES = 8


def smallest_fix(
    versions: Mapping[str, Version],
    roots: Collection[str],
    target: Target,
    workspace: Workspace,
    base: Request,
) -> Lock | None:
    """A lock of `roots` that keeps as many of `versions` as it can. None where there is none.

    A root is a name, with or without extras; one that no source has is left out. What has to
    move goes to its nearest release that runs. `base` supplies the rest of the request.
    """
    lines = [_line(root) for root in sorted(roots)]
    known = [x for x in lines if x.name in base.direct or workspace.repository.releases(x.name)]
    request = replace(base, requirements=tuple(known), preferred=versions, nearest=versions)
    if not (first := _any_solution(request, target, workspace)):
        return None
    best = _improved(first, workspace)
    labelled = (_line(f"{n}=={b.version}") for n, b in best.builds.items() if b.version.local)
    settled = replace(
        best.request,
        requirements=tuple(root.line._replace(requirement=root.requirement) for root in best.roots),
        constraints=(*base.constraints, *labelled),
        preferred=_versions(best),
        tactics=base.tactics,
    )
    return make_lock(settled, target, workspace)


def _line(text: str) -> Line:
    return Line(Requirement(text), "the earlier pins")


def _versions(solution: Solution) -> dict[str, Version]:
    return {name: build.version for name, build in solution.builds.items()}


def _any_solution(request: Request, target: Target, workspace: Workspace) -> Solution | None:
    """If need be, one without one of two twins, or with another CUDA's builds."""
    while True:
        try:
            return solve(request, target, workspace)
        except ImpossibleError as error:
            twins = spare_twin(explain(error.cause, error.provider), error.provider.pool)
        lines = request.requirements
        if twins and any(line.name == twins[0] for line in lines):
            request = replace(request, requirements=tuple(x for x in lines if x.name != twins[0]))
        elif twins:
            request = request.with_policy(without=request.policy.without | {twins[0]})
        elif (freed := tuple(_for_any_cuda(line, target) for line in lines)) != lines:
            request = replace(request, requirements=freed)
        else:
            return None


def _for_any_cuda(line: Line, target: Target) -> Line:
    """A framework's bare name, where the line names one of its GPU builds."""
    parts = line.name.split("-")
    for stem in ("-".join(parts[:count]) for count in range(1, len(parts) + 1)):
        builds = rules.rules_for(stem, None, target.host.platform).gpu_builds
        if line.name in (normalize(Requirement(build).name) for build in builds):
            return _line(stem)
    return line


def _improved(best: Solution, workspace: Workspace) -> Solution:
    """The search keeps whatever it decides first, so try holding what it moved instead."""
    tried: set[str] = set()
    while len(tried) < _MAX_TRIES and (name := min(_moved(best) - tried, default=None)):
        tried.add(name)
        request = best.request
        line = _line(f"{name}=={request.preferred[name]}")
        # One that fails by itself is not worth a search.
        if next(best.provider.matches([Need(name, line.requirement.specifier, line=line)]), None):
            held = replace(request, constraints=(*request.constraints, line))
            if other := attempt(held, best.pool.target, workspace):
                best = min(best, other, key=_changes)
    return best


def _moved(solution: Solution) -> set[str]:
    """The roots and main GPU packages that have left their earlier versions."""
    before, roots = solution.request.preferred, {root.line.name for root in solution.roots}
    return {
        name
        for name, build in solution.builds.items()
        if before.get(name, build.version) != build.version
        and (name in roots or build.package.rules.must_hold)
    }


def _changes(solution: Solution) -> int:
    before, after = solution.request.preferred, _versions(solution)
    return sum(before.get(name) != after.get(name) for name in {*before, *after})
