"""The order in which a project's releases are tried. Nothing else in the search knows of time."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import date

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cudaresolve.index.files import Release
from cudaresolve.resolve import dates
from cudaresolve.resolve.request import Request
from cudaresolve.resolve.trials import cost_of_move


def ranked(
    name: str,
    newest_first: list[Release],
    request: Request,
    precedence: Callable[[Release], int] | None,
) -> list[Release]:
    """A project's releases, the most wanted first. `precedence` ranks sources, if anything does."""
    day = day_for(name, request)
    releases = newest_first
    if name in request.nearest:
        costs = costs_of_moving(newest_first, request.nearest[name])
        releases = sorted(releases, key=lambda release: costs[release.version.public])
    elif _takes_lowest(name, request):
        releases = sorted(releases, key=lambda release: Version(release.version.public))
    elif day:
        releases = _nearest_in_time(newest_first, day, by_series=dates.is_framework(name))
    if precedence:
        releases = sorted(releases, key=precedence)
    if name in request.preferred:
        releases = sorted(releases, key=lambda release: release.version != request.preferred[name])
    return releases


def day_for(name: str, request: Request) -> str | None:
    """The day whose release a project prefers. None where it takes the newest."""
    dated = request.tactics.date
    if not dated or name in request.first or dates.is_always_newest(name):
        return None
    return dated.day


def is_far_behind(release: Release, best: Release) -> bool:
    """Whether a release is more than a year older than the best one."""
    return bool(release.day and best.day and dates.days_after(release.day, 365) < best.day)


def _takes_lowest(name: str, request: Request) -> bool:
    if request.policy.lowest == "direct":
        return any(line.name == name for line in request.requirements)
    return request.policy.lowest == "all"


def _nearest_in_time(newest_first: list[Release], day: str, by_series: bool) -> list[Release]:
    """The release that was current on a day, and then the others by how near in time they are.

    A series that began later counts as one release, whose last patch has its first faults mended.
    With `by_series` so does the current one, whose last patch is the one that the database knows.
    """
    days = _days(newest_first)
    current = dates.current_on(day, newest_first)
    began = _first_days_of_series(newest_first, days)

    def distance(release: Release) -> int:
        version, series = release.version, release.version.release[:2]
        if current and version.public == current.version.public:
            return -1
        if current and by_series and series == current.version.release[:2]:
            return -1
        is_later = (began.get(series) or day) > day
        own = began[series] if is_later else days[version.public]
        return abs((date.fromisoformat(own or day) - date.fromisoformat(day)).days)

    return sorted(newest_first, key=distance)


def _first_days_of_series(
    newest_first: Sequence[Release], days: Mapping[str, str | None]
) -> dict[tuple[int, ...], str | None]:
    began = {}
    for release in newest_first:
        if not release.version.is_prerelease:
            began[release.version.release[:2]] = days[release.version.public]
    return began


def _days(newest_first: Sequence[Release]) -> dict[str, str | None]:
    """Each version's day. A late patch of an old series counts as no later than its successor."""
    days: dict[str, str | None] = {}
    latest = None
    for release in newest_first:
        version = release.version
        if release.day and not version.is_prerelease:
            latest = min(latest or release.day, release.day)
        days[version.public] = (version.is_prerelease and release.day) or latest
    # A vendor's index lists no days, and may have versions that are newer than any that does.
    newest_known = next(filter(None, days.values()), None)
    return {version: day or newest_known for version, day in days.items()}


def costs_of_moving(newest_first: Sequence[Release], start: Version) -> dict[str, int]:
    """For each version, the cost of changing a line that names `start` so that it names that."""
    days, start = _days(newest_first), Version(start.public)
    steps = distances([Version(version) for version in days], start)
    # A version that was never published is taken to be of the time of the nearest that was.
    nearest = min(steps, key=steps.__getitem__, default=start)
    return {
        version: cost_of_move(days[nearest.public], day, steps[Version(version)])
        for version, day in days.items()
    }


def distances(versions: Collection[Version], start: Version) -> dict[Version, int]:
    """For each version, the number of final releases between it and `start`."""
    place, steps = {}, 0
    for version in sorted({start, *versions}):
        if version == start or not version.is_prerelease:
            steps += 1
        place[version] = steps
    return {version: abs(place[version] - place[start]) for version in versions}


def within_bounds(newest_first: list[Release], ranges: Iterable[SpecifierSet]) -> list[Release]:
    """The stretch of a list outside which no release can be in all the ranges.

    It is found by bisection, as some projects have thousands of releases.
    """
    start, stop = 0, len(newest_first)
    for bound in (bound for specifier in ranges for bound in specifier):
        if bound.operator in ("!=", "===") or "*" in bound.version:
            continue
        place = _place(Version(bound.version))
        if bound.operator in ("<", "<=", "=="):
            start = max(start, bisect_left(newest_first, place, key=lambda r: _place(r.version)))
        if bound.operator in (">", ">=", "==", "~="):
            stop = min(stop, bisect_right(newest_first, place, key=lambda r: _place(r.version)))
    return newest_first[start:stop]


def _place(version: Version) -> tuple[int, ...]:
    """A key that puts newer versions first, and that versions with the same three numbers share."""
    major, minor, patch, *_ = (*version.release, 0, 0)
    return -version.epoch, -major, -minor, -patch
