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
from cudaresolve.resolve.causes import Demand
from cudaresolve.resolve.explain import Objection, explain, refusal, rejections
from cudaresolve.resolve.model import Build, Candidate, Need
from cudaresolve.resolve.pool import Pool, Rejected
from cudaresolve.resolve.ranking import day_for
from cudaresolve.resolve.solution import Solution
from cudaresolve.target.model import Target


class Ground(Enum):
    """The kind of fact that ruled a release out."""

    CHOICE = "choice"
    """The user's own range, the cut-off date, an earlier pin, or a withdrawal."""
    RANGE = "range"
    """A range that another package states."""
    HOST = "host"
    """It has no file for the target's Python or platform."""
    DATE = "date"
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
    text, ground = _by_demands(solution, release, demands)
    return Passed(release.version, text, ground)


def _by_demands(solution: Solution, release: Release, demands: list[Demand]) -> tuple[str, Ground]:
    """The user's own range comes first, then a fault of the release, and then others' ranges."""
    pool, needs = solution.pool, [demand.need for demand in demands]
    excluding = [demand for demand in demands if not demand.need.allows(release.version)]
    stated = [demand for demand in excluding if not demand.need.why]
    by_user = [demand for demand in stated if demand.need.line]
    if by_user:
        return _outside(release, by_user[0]), Ground.CHOICE
    if stated and not solution.builds[release.name].package.uses_gpu:
        return _outside(release, stated[0]), Ground.RANGE  # Its files need not be looked at.
    option = pool.against(release, needs)
    if isinstance(option, Rejected):
        return _by_itself(option, pool)
    setback = _setback(solution, option)
    if setback:
        return setback, Ground.FAULT
    if stated:
        return _outside(release, stated[0]), Ground.RANGE
    if excluding:
        return _outside(release, excluding[0]), Ground.FAULT
    return _by_tests(option, demands) or _by_rank(option, needs, pool)


def _by_tests(build: Build, demands: list[Demand]) -> tuple[str, Ground] | None:
    """What a demand has against a build that is in its range."""
    for demand in demands:
        found = refusal(demand, build)
        if found and found.reason.kind is Kind.REQUIREMENT:
            return str(found), Ground.RANGE
        if found:
            return str(found), Ground.FAULT
    return None


def _outside(release: Release, demand: Demand) -> str:
    need = demand.need
    asker = demand.parent or (need.line and need.line.origin)
    why = f" ({need.why})" if need.why else ""
    return f"{release.name} {release.version} is ruled out: {asker} requires {need}{why}"


def _by_itself(rejected: Rejected, pool: Pool) -> tuple[str, Ground]:
    found = rejections(rejected)[0]
    text = f"{found}{_machines_behind(found, pool.target)}"
    if all(file.yanked for file in pool.selection(rejected.release).published):
        return text, Ground.CHOICE
    return text, Ground.FAULT if rejected.build else Ground.HOST


def _by_rank(build: Build, needs: list[Need], pool: Pool) -> tuple[str, Ground]:
    """Nothing is against the release, but another came before it."""
    request, name = pool.request, build.name
    if name in request.preferred:
        return f"{build} was not tried: the existing pin still fits", Ground.CHOICE
    if name in request.nearest:
        return f"{build} is further from the version asked for", Ground.CHOICE
    if request.policy.lowest:
        return f"{build} is not the lowest version that fits", Ground.CHOICE
    obstacle = pool.obstacle(build.release, needs)
    if obstacle:
        return f"{build} {obstacle.reason.text}", Ground.HOST
    dated = request.tactics.date
    if dated and day_for(name, request) and (build.release.day or "") > dated.day:
        return f"{build} came after {dated.day}, {dated.reason}", Ground.DATE
    if not build.file.is_wheel:
        return f"{build} is published only as source", Ground.HOST
    return f"{build} would need an older release of an earlier requirement", Ground.FAULT


def _setback(solution: Solution, build: Build) -> str | None:
    for extra in ["", *solution.extras(build.name)]:
        cause = solution.answer.setbacks.get(Candidate(build, extra))
        if cause:
            explanation = explain(cause, solution.provider)
            text = explanation.headline + _machines_behind(explanation.first, solution.pool.target)
            return text if text.startswith(f"{build} ") else f"with {build}, {text}"
    return None


def _machines_behind(found: Objection | None, target: Target) -> str:
    """Where the machines have different drivers: those whose driver is too old for something."""
    floor = found.reason.floor if found and not found.reason.gpu else None
    if not (floor and target.newer_drivers):
        return ""
    text = ""
    for gpu in target.gpus:
        driver = target.driver_for(gpu)
        if not driver.meets(floor, target.host.is_windows):
            text += f"; {gpu} is on driver {driver.version}"
    return text
