"""The smallest change to a whole set of versions that makes it run on a target."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.version import Version

from cudaresolve.compat import rules
from cudaresolve.resolve.adjusting import RELAXING, Adjuster, Move
from cudaresolve.resolve.locking import make_lock
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.result import Lock
from cudaresolve.resolve.search import GaveUpError, ImpossibleError
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace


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
    lines = [x for x in lines if x.name in base.direct or workspace.repository.releases(x.name)]
    named = {line.name for line in lines}
    # The roots and the main GPU packages are held, and each is freed only where it has to be.
    held = [
        _line(f"{name}=={version}")
        for name, version in versions.items()
        if name in named or rules.rules_for(name, version, target.host.platform).must_hold
        if name not in base.direct
    ]
    fixed = tuple(line._replace(is_fixed=True) for line in base.constraints)
    request = replace(
        base,
        requirements=tuple(lines),
        constraints=(*fixed, *held),
        preferred=versions,
        nearest=versions,
    )
    try:
        adjusted = Adjuster(request, target, workspace, [*RELAXING, Move.ANY_CUDA]).solve()
    except ImpossibleError, GaveUpError:
        return None
    best = adjusted.solution
    chosen = {name: build.version for name, build in best.builds.items()}
    labelled = [_line(f"{name}=={version}") for name, version in chosen.items() if version.local]
    # A spare root is simply gone. Only one that another package requires has to be left out.
    without = best.request.policy.without - (adjusted.names(Move.LEAVE_OUT) & named)
    settled = replace(
        best.request.with_policy(without=without, relax=False),
        requirements=tuple(root.line._replace(requirement=root.requirement) for root in best.roots),
        constraints=(*base.constraints, *labelled),
        preferred=chosen,
        tactics=base.tactics,
    )
    return make_lock(settled, target, workspace)


def _line(text: str) -> Line:
    return Line(Requirement(text), "the earlier pins")
