"""A request and a target to a verified lock, or to a refusal that explains itself."""

from __future__ import annotations

from cudaresolve.compat.reasons import Kind
from cudaresolve.errors import IncompatibleError, UnfinishedError
from cudaresolve.resolve import notes
from cudaresolve.resolve.adjusting import Relaxer
from cudaresolve.resolve.explain import chains, explain
from cudaresolve.resolve.hints import hints
from cudaresolve.resolve.pinning import as_lock
from cudaresolve.resolve.request import Request
from cudaresolve.resolve.result import Change, Lock
from cudaresolve.resolve.search import ImpossibleError
from cudaresolve.resolve.solution import Solution
from cudaresolve.resolve.solver import solve
from cudaresolve.resolve.widening import could_mend
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace


def make_lock(request: Request, target: Target, workspace: Workspace) -> Lock:
    """The best lock for a request. Raises `IncompatibleError` where none exists."""
    solution, relaxed = solve_or_refuse(request, target, workspace)
    for warning in notes.warnings(solution):
        workspace.progress.warn(warning)
    return as_lock(solution, workspace, relaxed)


def solve_or_refuse(
    request: Request, target: Target, workspace: Workspace
) -> tuple[Solution, tuple[Change, ...]]:
    """The best solution, with the lines that were relaxed to get it."""
    try:
        if request.policy.relax:
            return Relaxer(request, target, workspace).solve()
        return solve(request, target, workspace), ()
    except ImpossibleError as error:
        failure = error
    explanation = explain(failure.cause, failure.provider)
    vendors = workspace.vendors
    is_open_question = could_mend([failure.cause], failure.provider.pool) or bool(vendors.named)
    kinds = {found.reason.kind for found in explanation.objections}
    # A rule about the GPU holds for every build, so no missing source could change the answer.
    if vendors.faults and kinds != {Kind.GPU_RULE} and (is_open_question or Kind.FILE in kinds):
        raise UnfinishedError(
            "could not check every source, and nothing fits on those that answered",
            details=[*vendors.outages(), explanation.headline, *explanation.details],
            hints=["try again, name a copy with --mirror NAME=URL, or pass --no-vendor-indexes"],
        )
    required_by = (f"required by {text}" for text in chains(explanation.demands)[:4])
    refusal = IncompatibleError(explanation.headline, details=[*explanation.details, *required_by])
    workspace.progress.refusing(refusal)
    with workspace.progress.doing("looking for what would work"):
        refusal.hints = tuple(hints(request, explanation, failure.provider.pool, workspace))
    raise refusal
