"""Why a solution holds the release that it does, and not each newer one."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum
from itertools import groupby
from typing import NamedTuple

from packaging.version import Version

from cudaresolve.compat.reasons import Kind
from cudaresolve.index.files import Release
from cudaresolve.index.vendors.registry import variant_of
from cudaresolve.resolve import eras
from cudaresolve.resolve.causes import Demand
from cudaresolve.resolve.explain import explain, refusal, rejections
from cudaresolve.resolve.model import Build, Candidate
from cudaresolve.resolve.pool import Pool, Rejected
from cudaresolve.resolve.solution import Solution


class Ground(Enum):
    """The kind of fact that ruled a release out."""

    CHOICE = "choice"
    """The user's own range, the cut-off date, an earlier pin, or a withdrawal."""
    RANGE = "range"
    """A range that another package states."""
    HOST = "host"
    """It has no file for the target's Python or platform."""
    ERA = "era"
    FAULT = "fault"
    """It would not run on the target, or beside another package."""


class Passed(NamedTuple):
    """A newer release, and the one fact that ruled it out."""

    version: Version
    text: str
    ground: Ground


def newer_releases(solution: Solution, name: str) -> Iterator[Passed]:
    """Newest first. Pre-releases count only where one was chosen or asked for."""
    pool, chosen = solution.pool, solution.builds[name]
    pre = pool.policy.pre & {name, ":all:"} or chosen.version.is_prerelease
    demands, floor = solution.demands(name), Version(chosen.version.public)
    for public, group in groupby(pool.releases(name), key=lambda r: Version(r.version.public)):
        if public <= floor:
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
    return next((r for r in allowed if isinstance(pool.against(r, needs), Build)), variants[0])


def _passed(solution: Solution, release: Release, demands: list[Demand]) -> Passed:
    pool, version, name = solution.pool, release.version, release.name
    needs = [demand.need for demand in demands]

    def outside(demand: Demand, ground: Ground) -> Passed:
        need = demand.need
        asker = demand.parent or (need.line and need.line.origin)
        why = f" ({need.why})" if need.why else ""
        return Passed(
            version, f"{name} {version} is ruled out: {asker} requires {need}{why}", ground
        )

    excluding = [demand for demand in demands if not demand.need.allows(version)]
    if by_user := [demand for demand in excluding if demand.need.line]:
        return outside(by_user[0], Ground.CHOICE)
    stated = [demand for demand in excluding if not demand.need.why]
    if stated and not solution.builds[name].package.uses_gpu:
        return outside(stated[0], Ground.RANGE)  # Its files need not be looked at.
    option = pool.against(release, needs)
    if isinstance(option, Rejected):
        ground = Ground.FAULT if option.build else Ground.HOST
        if all(file.yanked for file in pool.selection(release).published):
            ground = Ground.CHOICE
        return Passed(version, str(rejections(option)[0]), ground)
    if text := _setback(solution, option):
        return Passed(version, text, Ground.FAULT)
    if stated:
        return outside(stated[0], Ground.RANGE)
    if excluding:
        return outside(excluding[0], Ground.FAULT)
    for found in filter(None, (refusal(demand, option) for demand in demands)):
        is_range = found.reason.kind is Kind.REQUIREMENT
        return Passed(version, str(found), Ground.RANGE if is_range else Ground.FAULT)
    if name in pool.request.preferred:
        return Passed(
            version, f"{option} was not tried: the existing pin still fits", Ground.CHOICE
        )
    if name in pool.request.nearest:
        return Passed(version, f"{option} is further from the version asked for", Ground.CHOICE)
    if obstacle := pool.obstacle(release, needs):
        return Passed(version, f"{option} {obstacle.reason.text}", Ground.HOST)
    if era := eras.earliest(name, solution.provider.with_all_that_bears(needs)):
        text = f"{option} is from after the time of {era.of}, which ended on {era.day}"
        return Passed(version, text, Ground.ERA)
    if not option.file.is_wheel:
        return Passed(version, f"{option} is published only as source", Ground.HOST)
    text = f"{option} would need an older release of an earlier requirement"
    return Passed(version, text, Ground.FAULT)


def _setback(solution: Solution, build: Build) -> str | None:
    for extra in ["", *solution.extras(build.name)]:
        if cause := solution.answer.setbacks.get(Candidate(build, extra)):
            headline = explain(cause, solution.provider).headline
            return headline if headline.startswith(f"{build} ") else f"with {build}, {headline}"
    return None
