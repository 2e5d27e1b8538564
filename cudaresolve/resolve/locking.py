"""A request and a target to a verified lock, or to a refusal that explains itself."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING

from cudaresolve.compat.reasons import Kind
from cudaresolve.errors import IncompatibleError, UnfinishedError
from cudaresolve.resolve import advice, notes
from cudaresolve.resolve.adjusting import RELAXING, Adjuster, line_change
from cudaresolve.resolve.explain import Explanation, chains, explain
from cudaresolve.resolve.library_pins import library_pins
from cudaresolve.resolve.pinning import as_lock
from cudaresolve.resolve.preparing import prepared
from cudaresolve.resolve.request import Request
from cudaresolve.resolve.result import Change, Lock
from cudaresolve.resolve.search import ImpossibleError
from cudaresolve.resolve.solution import Solution
from cudaresolve.resolve.widening import could_mend
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace

if TYPE_CHECKING:
    from cudaresolve.resolve.remedies import Remedy

_MAX_HINTS = 3


class NoLockError(IncompatibleError):
    """No lock exists for the request as it stands."""

    remedies: tuple[Remedy, ...] = ()
    """The changes with which one is proved to exist, cheapest first."""


def make_lock(request: Request, target: Target, workspace: Workspace) -> Lock:
    """The best lock for a request. Raises `NoLockError` where none exists."""
    solution, relaxed = solve_or_refuse(request, target, workspace)
    for warning in notes.warnings(solution, workspace):
        workspace.progress.warn(warning)
    return as_lock(solution, workspace, relaxed)


def solve_or_refuse(
    request: Request, target: Target, workspace: Workspace
) -> tuple[Solution, tuple[Change, ...]]:
    """The best solution, with the lines that were changed to get it."""
    libraries = library_pins(request)
    request, unlabelled = prepared(request, target, workspace)
    moves = RELAXING if request.policy.relax else ()
    try:
        adjusted = Adjuster(request, target, workspace, moves).solve()
    except ImpossibleError as error:
        raise _refusal(request, error, workspace) from None
    builds = adjusted.solution.builds
    changes = {(change.origin, change.name): change for change in adjusted.changes}
    for line in unlabelled:
        if line.name in builds:
            changes[line.origin, line.name] = line_change(line, builds[line.name].version)
    for line in filter(adjusted.solution.pool.applies, libraries):
        version = builds[line.name].version if line.name in builds else None
        if not (version and line.requirement.specifier.contains(version, prereleases=True)):
            changes[line.origin, line.name] = line_change(line, version)
    return adjusted.solution, tuple(changes.values())


def _refusal(request: Request, failure: ImpossibleError, workspace: Workspace) -> Exception:
    from cudaresolve.resolve.remedies import remedies

    pool = failure.provider.pool
    explanation = explain(failure.cause, failure.provider)
    if _rests_on_an_outage(failure, explanation, workspace):
        return UnfinishedError(
            "could not check every source, and nothing fits on those that answered",
            details=[*workspace.vendors.outages(), explanation.headline, *explanation.details],
            hints=["try again, name a copy with --mirror NAME=URL, or pass --no-vendor-indexes"],
        )
    required_by = [f"required by {text}" for text in chains(explanation.demands)[:4]]
    refusal = NoLockError(explanation.headline, details=[*explanation.details, *required_by])
    workspace.progress.refusing(refusal)
    with workspace.progress.doing("looking for what would work"):
        refusal.remedies = tuple(remedies(request, explanation, pool.target, workspace))
    proved = refusal.remedies[:_MAX_HINTS]
    # A build that a setting has hidden is better than none.
    hints = [
        *(remedy.text for remedy in proved if not remedy.cpu_ok),
        *advice.about_sources(explanation, pool),
        *(remedy.text for remedy in proved if remedy.cpu_ok),
    ]
    refusal.hints = tuple(hints or islice(advice.about_lines(explanation, pool), _MAX_HINTS))
    return refusal


def _rests_on_an_outage(
    failure: ImpossibleError, explanation: Explanation, workspace: Workspace
) -> bool:
    """Whether a source that did not answer might have had what is missing."""
    vendors = workspace.vendors
    kinds = {found.reason.kind for found in explanation.objections}
    # A rule about the GPU holds for every build, so no missing source could change the answer.
    if not vendors.faults or kinds == {Kind.GPU_RULE}:
        return False
    if Kind.FILE in kinds or vendors.named:
        return True
    return could_mend([failure.cause], failure.provider.pool)
