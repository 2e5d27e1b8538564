"""Why a solution holds the release that it does, and not each newer one."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from packaging.version import Version

from cudaresolve.compat.reasons import Kind
from cudaresolve.index.files import Release
from cudaresolve.resolve.causes import Demand
from cudaresolve.resolve.explain import against, explain, refusal, rejections
from cudaresolve.resolve.model import Build, Candidate
from cudaresolve.resolve.pool import Pool, Rejected
from cudaresolve.resolve.solver import Solution
from cudaresolve.vendors.registry import variant_of


class Passed(NamedTuple):
    """A newer release, and the one fact that ruled it out."""

    version: Version
    text: str
    by_choice: bool
    """True where a version range, the cut-off date or an earlier pin did, and no fault."""


def demands_on(solution: Solution, name: str) -> list[Demand]:
    constraints = solution.search.provider.constraints(name)
    return [*solution.search.demands(name), *map(Demand, constraints)]


def newer_releases(solution: Solution, name: str) -> Iterator[Passed]:
    """Newest first. Pre-releases count only where one was chosen or asked for."""
    pool, chosen = solution.search.provider.pool, solution.pins[name].build
    pre = pool.request.pre or chosen.version.is_prerelease
    demands = demands_on(solution, name)
    for public, group in groupby(pool.releases(name), key=lambda r: Version(r.version.public)):
        if public <= Version(chosen.version.public):
            break
        if pre or not public.is_prerelease:
            yield _passed(solution, _telling(list(group), pool, demands), demands)


def _telling(variants: list[Release], pool: Pool, demands: list[Demand]) -> Release:
    """Of one version's builds, the one that came nearest: any that runs, or else the user's own."""
    if not any(map(variant_of, variants)):
        return variants[0]
    needs = [demand.need for demand in demands if demand.need.line]
    variants.sort(key=lambda release: pool.repository.is_vendor(release.source))
    allowed = (r for r in variants if all(need.allows(r.version) for need in needs))
    return next((r for r in allowed if isinstance(against(pool, r, needs), Build)), variants[0])


def _passed(solution: Solution, release: Release, demands: list[Demand]) -> Passed:
    provider, version = solution.search.provider, release.version
    pool = provider.pool

    def outside(demand: Demand) -> Passed:
        asker = demand.parent or (demand.need.line and demand.need.line.origin)
        text = f"{release.name} {version} is ruled out: {asker} requires {demand.need}"
        return Passed(version, text, True)

    excluding = [demand for demand in demands if not demand.need.allows(version)]
    if by_user := [demand for demand in excluding if demand.need.line]:
        return outside(by_user[0])
    option = against(pool, release, [demand.need for demand in demands])
    if isinstance(option, Rejected):
        withdrawn = all(file.yanked for file in pool.selection(release).published)
        return Passed(version, str(rejections(option)[0]), withdrawn)
    if text := _setback(solution, option):
        return Passed(version, text, False)
    if excluding:
        return outside(excluding[0])
    for found in filter(None, (refusal(demand, option) for demand in demands)):
        return Passed(version, str(found), found.reason.kind is Kind.REQUIREMENT)
    if release.name in pool.request.preferred:
        return Passed(version, f"{option} was not tried: the existing pin still fits", True)
    if not option.file.is_wheel:
        return Passed(
            version, f"{option} {pool.selection(release).no_wheel(pool.target.host).text}", False
        )
    return Passed(version, f"{option} would need an older release of an earlier requirement", False)


def _setback(solution: Solution, build: Build) -> str | None:
    search = solution.search
    extras = [pin.extra for pin in solution.pins.values() if pin.build.name == build.name]
    for extra in sorted(extras):
        if cause := search.setbacks.get(Candidate(build, extra)):
            headline = explain(cause, search.provider).headline
            return headline if headline.startswith(f"{build} ") else f"with {build}, {headline}"
    return None
