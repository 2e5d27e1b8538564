"""The smallest change to a set of versions that makes it run on a target."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from packaging.requirements import Requirement
from packaging.version import Version

from cudaresolve.compat import rules
from cudaresolve.compat.reasons import Kind
from cudaresolve.errors import UnfinishedError
from cudaresolve.index.files import Release, normalize
from cudaresolve.resolve.explain import explain
from cudaresolve.resolve.locking import make_lock
from cudaresolve.resolve.model import Need
from cudaresolve.resolve.next_steps import by_distance
from cudaresolve.resolve.pool import Pool
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.result import Lock
from cudaresolve.resolve.search import ImpossibleError
from cudaresolve.resolve.solver import Solution, Solver
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace

_MAX_TRIES = 8


def smallest_fix(
    versions: Mapping[str, Version],
    roots: Collection[str],
    target: Target,
    workspace: Workspace,
    policy: Request | None = None,
) -> Lock | None:
    """A lock of `roots` that keeps as many of `versions` as it can. None where there is none.

    A root is a name, with or without extras; one that no source has is left out. What has to
    move goes to its nearest release that runs. `policy` supplies the rest of the request.
    """
    base = replace(policy or Request(()), preferred=dict(versions))
    lines = [_line(root) for root in sorted(roots)]
    known = [x for x in lines if x.name in base.direct or workspace.repository.releases(x.name)]
    repair = _Repair(target, workspace)
    first = repair.first(replace(base, requirements=tuple(known)))
    if not first:
        return None
    best = repair.improved(first)
    labelled = (_line(f"{b.name}=={b.version}") for b in best.builds if b.version.local)
    settled = replace(
        _request(best),
        requirements=tuple(root.line._replace(requirement=root.requirement) for root in best.roots),
        constraints=(*base.constraints, *labelled),
        preferred=_versions(best),
    )
    return make_lock(settled, target, workspace)


def _line(text: str) -> Line:
    return Line(Requirement(text), "the earlier pins")


def _request(solution: Solution) -> Request:
    return solution.search.provider.pool.request


def _versions(solution: Solution) -> dict[str, Version]:
    return {build.name: build.version for build in solution.builds}


class _NearestPool(Pool):
    """Offers releases by their distance from the earlier pin, and the newer of two first."""

    def eligible(self, name: str, needs: Sequence[Need]) -> Iterator[Release]:
        releases, kept = super().eligible(name, needs), self.request.preferred.get(name)
        if not kept:
            yield from releases
            return
        for first in releases:
            if first.version != kept:
                releases = chain([first], releases)
                break
            yield first
        rest = list(releases)
        versions = {Version(release.version.public) for release in rest}
        order = {v: n for n, v in enumerate(by_distance(versions, Version(kept.public), ()))}
        yield from sorted(rest, key=lambda release: order[Version(release.version.public)])


class _Repair:
    def __init__(self, target: Target, workspace: Workspace):
        self.target = target
        self.workspace = workspace

    def _solver(self, request: Request, frugal: bool = False) -> Solver:
        solver = Solver(request, self.target, self.workspace, frugal=frugal)
        solver.pool = solver.provider.pool = _NearestPool(
            request, self.target, self.workspace.repository, self.workspace.catalog
        )
        return solver

    def first(self, request: Request) -> Solution | None:
        """Any solution, if need be without one of two twins, or with another CUDA's builds."""
        solver = self._solver(request)
        try:
            return solver.solve()
        except ImpossibleError as error:
            findings = explain(error.cause, solver.provider).findings
        if twins := next((f for f in findings if f.reason.kind is Kind.TWIN), None):
            spare = min(twins.name, twins.reason.other or "", key=solver.pool.is_gpu_project)
            rest = tuple(line for line in request.requirements if line.name != spare)
            if len(rest) < len(request.requirements):
                return self.first(replace(request, requirements=rest))
            if spare not in request.without:
                return self.first(replace(request, without=request.without | {spare}))
        freed = tuple(map(self._for_any_cuda, request.requirements))
        if freed == request.requirements:
            return None
        return self.first(replace(request, requirements=freed))

    def _for_any_cuda(self, line: Line) -> Line:
        """A framework's bare name, where the line names one of its GPU builds."""
        parts = line.name.split("-")
        for stem in ("-".join(parts[:count]) for count in range(1, len(parts) + 1)):
            builds = rules.rules_for(stem, None, self.target.host.platform).gpu_builds
            if line.name in (normalize(Requirement(build).name) for build in builds):
                return _line(stem)
        return line

    def improved(self, best: Solution) -> Solution:
        """The search keeps whatever it decides first, so try holding what it moved instead."""
        tried: set[str] = set()
        while len(tried) < _MAX_TRIES and (name := min(_moved(best) - tried, default=None)):
            tried.add(name)
            request = _request(best)
            line = _line(f"{name}=={request.preferred[name]}")
            solver = self._solver(replace(request, constraints=(*request.constraints, line)), True)
            with suppress(ImpossibleError, UnfinishedError):
                # One that fails by itself is not worth a search.
                if next(solver.provider.matches([Need(name)]), None):
                    best = min(best, solver.solve(), key=_changes)
        return best


def _moved(solution: Solution) -> set[str]:
    """The roots and main GPU packages that have left their earlier versions."""
    before, roots = _request(solution).preferred, {root.line.name for root in solution.roots}
    return {
        build.name
        for build in solution.builds
        if before.get(build.name, build.version) != build.version
        and (build.name in roots or build.package.rules.must_hold)
    }


def _changes(solution: Solution) -> int:
    before, after = _request(solution).preferred, _versions(solution)
    return sum(before.get(name) != after.get(name) for name in {*before, *after})
