"""When the user's own sources cannot give the best answer, and the vendors are worth asking."""

from __future__ import annotations

from collections.abc import Sequence

from packaging.version import Version

from cudaresolve.resolve.causes import Cause, Clash, Defect, Demand, NoMatch, within
from cudaresolve.resolve.model import Build, Need
from cudaresolve.resolve.pool import Pool, Rejected
from cudaresolve.resolve.solution import Solution


def falls_short(solution: Solution) -> bool:
    """Whether a vendor's build could make a better solution than this one."""
    pool = solution.pool
    listed = (build for build in solution.builds.values() if pool.vendor_could_supply(build.name))
    if any(_held_back(build, solution) for build in listed):
        return True
    return could_mend(list(solution.answer.setbacks.values()), pool)


def _held_back(build: Build, solution: Solution) -> bool:
    pool, name = solution.pool, build.name
    kept = pool.request.preferred.get(name)
    if kept == build.version:
        return False
    if build.verdict.jit or not build.file.is_wheel or (kept and kept.local):
        return True
    needs = [demand.need for demand in solution.demands(name)]
    for release in pool.in_range(name, needs):
        if Version(release.version.public) == Version(build.version.public):
            break
        is_out = all(file.yanked for file in pool.selection(release).published)
        if is_out or (release.version.is_prerelease and not pool.policy.pre):
            continue
        # One that was tried has its setback to speak for it.
        if _turned_down(pool.against(release, needs), needs):
            return True
    return False


def _turned_down(option: Build | Rejected, needs: Sequence[Need]) -> bool:
    return isinstance(option, Rejected) or not all(need.accepts(option) for need in needs)


def could_mend(causes: list[Cause], pool: Pool) -> bool:
    """Whether any of these failures rests on a project that a vendor has other builds of.

    Ranges that exclude each other do not count: another build has the same version.
    """

    def touches(demands: Sequence[Demand]) -> bool:
        steps = (step for demand in demands for step in demand.chain()[-2:])
        return any(pool.vendor_could_supply(step.need.name) for step in steps)

    for cause in within(causes):
        if isinstance(cause, Defect):
            found = touches(cause.demands)
        elif isinstance(cause, Clash):
            in_range = cause.demand.need.allows(cause.chosen.build.version)
            found = touches([cause.demand]) and (
                in_range or cause.chosen.build.package.rules.promised
            )
        elif isinstance(cause, NoMatch):
            found = touches(cause.demands) and not _ranges_conflict(cause.demands, pool)
        else:
            needs = [demand.need for demand in cause.demands]
            found = pool.vendor_could_supply(needs[0].name) and any(
                _turned_down(option, needs) for option in pool.options(needs[0].name, needs)
            )
        if found:
            return True
    return False


def _ranges_conflict(demands: Sequence[Demand], pool: Pool) -> bool:
    needs = [demand.need for demand in demands]
    name = needs[0].name
    if not pool.vendor_could_supply(name) or any(pool.in_range(name, needs)):
        return False  # Another variant pins other versions of NVIDIA's libraries.
    return all(any(pool.in_range(name, [need])) for need in needs)
