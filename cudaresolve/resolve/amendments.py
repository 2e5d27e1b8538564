"""What only a whole answer shows. Each finding amends the request, which is then searched again."""

from __future__ import annotations

from dataclasses import replace

from packaging.requirements import Requirement

from cudaresolve.compat.neighbours import stands_in_for
from cudaresolve.resolve.causes import demands_in
from cudaresolve.resolve.provider import wish_key
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.search import ImpossibleError
from cudaresolve.resolve.solution import Solution


def without_wishes(request: Request, error: ImpossibleError) -> Request | None:
    """Drop the wishes that a failure may rest on. None where it rests on none."""
    keys = set()
    for demand in demands_in(error.cause):
        if demand.need.is_wish:
            keys.add(wish_key(demand.need, demand.parent))
        # A cause does not list the request's own wishes.
        own = error.provider.constraints(demand.need.name)
        keys.update(wish_key(need, None) for need in own if need.is_wish)
    if keys <= request.tactics.dropped:
        return None
    return request.with_tactics(dropped=request.tactics.dropped | keys)


def with_stand_ins(solution: Solution) -> Request | None:
    """Of two projects that install the same module, keep the one that serves for both.

    Where either would, that is the one that the user names, or else the first by name.
    """
    request, builds = solution.request, solution.builds
    named = {root.name for root in solution.roots}
    able = [build for build in builds.values() if stands_in_for(build.name)]
    for build in sorted(able, key=lambda build: (build.name not in named, build.name)):
        for spare in stands_in_for(build.name):
            if spare not in builds or builds[spare].package.is_managed:
                continue
            # The two are numbered alike, so what was asked of one is wished of the other.
            ranges = [d.need.specifier for d in solution.demands(spare) if d.need.specifier]
            wishes = [Line(Requirement(f"{build.name}{one}"), spare) for one in ranges]
            earlier = request.tactics.stand_ins
            stand_ins = {old: build.name if new == spare else new for old, new in earlier.items()}
            request = replace(request, wishes=(*request.wishes, *wishes))
            return request.with_tactics(stand_ins={**stand_ins, spare: build.name})
    return None


def with_missing_wheels(solution: Solution) -> Request | None:
    """Add the requirements that the verdict on the whole answer finds lacking."""
    wanted = set()
    for name, verdict in solution.report.verdicts.items():
        for reason in (*verdict.problems, *verdict.warnings):
            if reason.wheel:
                wanted.add((name, reason.wheel))
    known = solution.request.tactics.wheels_for
    return None if wanted <= known else solution.request.with_tactics(wheels_for=known | wanted)
