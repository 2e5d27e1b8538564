"""Search, read the files that the answer still rests on, and search again until none is left.

Each search starts afresh from a request. A file is downloaded only once it is part of an answer
that holds on all cheaper evidence.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from itertools import product

from packaging.specifiers import SpecifierSet

from cudaresolve.build.backend import BuildError
from cudaresolve.compat import rules
from cudaresolve.index.files import File, Release
from cudaresolve.index.vendors.network import OutageError
from cudaresolve.resolve import amendments, needs, tools, widening
from cudaresolve.resolve.explain import explain
from cudaresolve.resolve.model import Need
from cudaresolve.resolve.pool import Pool
from cudaresolve.resolve.provider import Provider
from cudaresolve.resolve.reading import examined
from cudaresolve.resolve.request import Request
from cudaresolve.resolve.roots import readings
from cudaresolve.resolve.search import ImpossibleError, search
from cudaresolve.resolve.solution import Solution
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace


def provider_for(request: Request, target: Target, workspace: Workspace) -> Provider:
    """A new provider, which knows what the workspace has learned so far."""
    return Provider(Pool(request, target, workspace), partial(lock_tools, request, workspace))


def solve(request: Request, target: Target, workspace: Workspace) -> Solution:
    """The best solution. Raises `ImpossibleError` only where it is established that there is none.

    That is, on the sources that answered: `workspace.vendors` knows which did not.
    """
    request = request.with_tactics(lost=workspace.vendors.lost())
    while True:
        try:
            outcome = _one_round(request, target, workspace)
        except OutageError:
            if workspace.vendors.lost() == request.tactics.lost:
                raise
            outcome = request.with_tactics(lost=workspace.vendors.lost())
        except ImpossibleError as error:
            fewer_wishes = amendments.without_wishes(request, error)
            if not fewer_wishes:
                raise
            outcome = fewer_wishes
        if isinstance(outcome, Solution):
            return outcome
        request = outcome


def _one_round(request: Request, target: Target, workspace: Workspace) -> Solution | Request:
    """A solution that stands, or else the request for the next round. Cheap checks come first."""
    with workspace.progress.doing("resolving"):
        solution = _widest(request, target, workspace)
    amended = amendments.with_stand_ins(solution)
    if not amended and request.imported and not request.tactics.is_trial:
        from cudaresolve.resolve.imported import with_imported_names

        with workspace.progress.doing("looking up the names that your code imports"):
            amended = with_imported_names(solution, workspace)
    if amended:
        return amended
    settled = examined(solution)
    if not settled:
        return solution.request
    return amendments.with_missing_wheels(settled) or settled


def _widest(request: Request, target: Target, workspace: Workspace) -> Solution:
    """The user's own sources first, and the vendors' where those fall short."""
    provider = provider_for(request.with_tactics(favoured=None), target, workspace)
    if not provider.pool.is_open:
        try:
            solution = _best(provider)
            if not widening.falls_short(solution):
                return solution
        except ImpossibleError as error:
            if not widening.could_mend([error.cause], provider.pool):
                raise
        provider = provider_for(request.with_tactics(vendors_open=True), target, workspace)
    return _best_variant(_best(provider), workspace)


def _best_variant(best: Solution, workspace: Workspace) -> Solution:
    """Another variant of the same torch may allow better releases of later lines."""
    request, target, name = best.request, best.pool.target, rules.framework()
    torch, setbacks = best.builds.get(name), best.answer.setbacks
    if not (torch and setbacks) or name in request.preferred:
        return best
    same = Need(name, SpecifierSet(f"=={torch.version.public}"))
    asked = [same, *(demand.need for demand in best.demands(name) if demand.need.line)]
    record, favoured = best, None
    for other in list(best.provider.matches(asked)):
        if other.build is torch or other in setbacks:
            continue
        held = request.with_tactics(held=other.build.release)
        try:
            rival = _best(provider_for(held, target, workspace))
        except ImpossibleError:
            continue
        if rival.beats(record):
            record, favoured = rival, other.build.release
    if not favoured:
        return best
    # Search once more with every release on offer, so that each one passed over has a reason.
    return _best(provider_for(request.with_tactics(favoured=favoured), target, workspace))


def _best(provider: Provider) -> Solution:
    """The best solution over each way of reading the user's lines."""
    best: Solution | None = None
    failures: list[ImpossibleError] = []
    request = provider.pool.request
    applying = filter(provider.pool.applies, request.requirements)
    lines = [line for line in applying if line.name not in request.policy.without]
    for roots in product(*(readings(line, provider.pool) for line in lines)):
        wanted = [need for root in roots for need in needs.written(root.requirement, root.line)]
        try:
            answer = search(provider, wanted)
        except ImpossibleError as error:
            failures.append(error)
            continue
        builds = {pin.build.name: pin.build for pin in answer.pins.values()}
        solution = Solution(roots, builds, answer, provider)
        if not best or solution.beats(best):
            best = solution
        if not best.answer.setbacks:
            break
    if not best:
        raise failures[-1]
    return best


def lock_tools(
    request: Request, workspace: Workspace, source: Release, wanted: Collection[str], python: str
) -> Sequence[File]:
    """The files of the tools that build a source, under the same rules as the lock itself."""
    inner, target = tools.request_for(request, source, wanted, python)
    try:
        solution = _best(provider_for(inner, target, workspace))
    except ImpossibleError as error:
        explanation = explain(error.cause, error.provider)
        raise BuildError(
            f"cannot learn what {source.files[-1].filename} requires: no build tools fit",
            details=[explanation.headline, *explanation.details],
        ) from None
    return [build.file for build in solution.builds.values()]
