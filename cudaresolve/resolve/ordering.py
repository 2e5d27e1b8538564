"""A project's releases in other orders than newest first, and the stretch that a range spans."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cudaresolve import data
from cudaresolve.index.files import Release
from cudaresolve.resolve.eras import days_after, is_long_before

_FEW = 4
_NEXT = 8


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


def distances(versions: Collection[Version], start: Version) -> dict[Version, tuple[int, int]]:
    """For each version, a key that sorts the nearest to `start` first, and the newer of two.

    Distance is counted in final releases.
    """
    public = {version: Version(version.public) for version in versions}
    start = Version(start.public)
    place, steps = {}, 0
    for version in sorted({start, *public.values()}):
        steps += version == start or not version.is_prerelease
        place[version] = steps
    return {v: (abs(place[p] - place[start]), -place[p]) for v, p in public.items()}


def nearest_first(releases: list[Release], start: Version) -> list[Release]:
    """Sort releases by their distance from a version, with those from long before it last."""
    keys = distances([release.version for release in releases], start)
    by_distance = sorted(releases, key=lambda release: keys[release.version])
    return sorted(by_distance, key=lambda release: is_long_before(release, by_distance[0]))


def era_first(
    newest_first: Iterable[Release], day: str, by_series: bool = False
) -> Iterator[Release]:
    """The last few releases up to a day, and then the others, those of about that time first.

    A search that cannot use the era's releases thus moves on, and does not sink into the past.
    With `by_series`, the later patches of the era's last series count as part of the era.
    """
    later: list[Release] = []
    seen: set[str] = set()
    shortly_before = days_after(day, -data.table("eras")["eras"]["shortly_before"])
    for release in newest_first:
        # A release of an old series may be published late. It belongs with its series.
        if not seen and (release.day or day) > day:
            later.append(release)
            continue
        if by_series and not seen:
            patches = [r for r in later if r.version.release[:2] == release.version.release[:2]]
            later = [r for r in later if r not in patches]
            yield from patches
        if not release.version.is_prerelease and release.version.public not in seen:
            seen.add(release.version.public)
            if len(seen) == _FEW + 1:
                yield from reversed(later[-_NEXT:])
                later = later[:-_NEXT]
        if len(seen) > _FEW and later and (release.day or day) < shortly_before:
            yield from reversed(later)
            later = []
        yield release
    yield from reversed(later)
