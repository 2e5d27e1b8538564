"""Runs of releases that fail alike, so that not every one of them has to be downloaded.

A project drops a GPU, or raises its glibc, once. So an unread release between two that were read
and fail for one reason is taken to fail too, and the end of such a run is found by bisection.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.index.files import File, Release, Source
from cudaresolve.resolve.model import Build, Need
from cudaresolve.resolve.offers import Offers

WORTH_SKIPPING = 1_000_000
"""A file up to this size is simply read."""
_LASTING = (Kind.KERNELS, Kind.PTX, Kind.DRIVER, Kind.GLIBC)


class Runs:
    """Looks at what is known of a release's neighbours. `build` judges a file, with no download."""

    def __init__(self, offers: Offers, build: Callable[[Release, File], Build]):
        self._offers = offers
        self._build = build
        self._wheels: dict[tuple[str, Source], list[Release]] = {}

    def _list(self, name: str, source: Source) -> list[Release]:
        """The final releases from one source that have a wheel for the target, newest first."""
        found = []
        for release in self._offers.releases(name):
            if release.source is source and not release.version.local:
                files = self._offers.selection(release).files
                if files and files[0].is_wheel and not release.version.is_prerelease:
                    found.append(release)
        return found

    def _of(self, release: Release) -> Build:
        return self._build(release, self._offers.selection(release).files[0])

    def _sides(self, build: Build, needs: Sequence[Need]) -> tuple[list[Build], list[Build]]:
        """The newer and the older builds, nearest first. Empty where this one has to be read."""
        is_large = build.pending and (build.file.size or 0) > WORTH_SKIPPING
        if not is_large or self._offers.policy.strict or any(need.exact for need in needs):
            return [], []
        key = build.name, build.release.source
        if key not in self._wheels:
            self._wheels[key] = self._list(*key)
        releases = self._wheels[key]
        if build.release not in releases or self._of(build.release).file != build.file:
            return [], []
        place = releases.index(build.release)
        builds = [self._of(release) for release in releases]
        return builds[:place][::-1], builds[place + 1 :]

    def presumed(self, build: Build, needs: Sequence[Need]) -> Reason | None:
        """The reason against an unread build that lies inside a run of failures."""
        newer, older = (_read_ones(side) for side in self._sides(build, needs))
        if not (newer and older and _fail_alike(newer[0], older[0])):
            return None
        reason = newer[0].verdict.problems[0]
        detail = f"it was not read: {older[0].version} and {newer[0].version} both fail in this way"
        return Reason(reason.kind, reason.text, (detail,), reason.gpu, reason.floor, reason.host)

    def worth_reading_first(self, build: Build, needs: Sequence[Need]) -> Build | None:
        """After two failures of one kind: the last release in range, or else the one halfway."""
        newer, older = self._sides(build, needs)
        for behind, ahead in ((newer, older), (older, newer)):
            failed = _read_ones(behind)[:2]
            if len(failed) < 2:
                continue
            if not _fail_alike(*failed):
                continue
            unread: list[Build] = []
            for other in ahead:
                if not other.pending:
                    return unread[(len(unread) - 1) // 2] if unread else None
                if all(need.allows(other.version) for need in needs):
                    unread.append(other)
            return unread[-1] if unread else None
        return None


def _read_ones(builds: list[Build]) -> list[Build]:
    return [build for build in builds if not build.pending]


def _fail_alike(first: Build, second: Build) -> bool:
    if not (first.verdict.problems and second.verdict.problems):
        return False
    one, other = first.verdict.problems[0], second.verdict.problems[0]
    return one.kind in _LASTING and (one.kind, one.gpu) == (other.kind, other.gpu)
