"""The one date of a request: the time whose releases its open requirements prefer."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date, timedelta
from typing import Any, NamedTuple

from packaging.specifiers import SpecifierSet

from cudaresolve import data
from cudaresolve.compat import rules
from cudaresolve.dependencies import applicable, applies
from cudaresolve.index.files import Release
from cudaresolve.metadata import Metadata
from cudaresolve.names import normalize
from cudaresolve.net.workers import in_parallel
from cudaresolve.resolve.request import Dated, Line, Policy, Request
from cudaresolve.target.host import Host
from cudaresolve.versions import dotted

_CAPS = ("==", "===", "~=", "<", "<=")
_FLOORS = ("==", "===", "~=", ">", ">=")


def _table() -> Mapping[str, Any]:
    return data.table("dates")


def days_after(day: str, days: int) -> str:
    """The day that comes so many days after another, both in ISO 8601."""
    return (date.fromisoformat(day) + timedelta(days)).isoformat()


def caught_up_with(host: Host) -> str:
    """The day by which most projects had wheels for the host's Python."""
    python = _table()["python"]
    released = python["released"]
    first_day = released.get(dotted(host.python[:2]), max(released.values()))
    return days_after(first_day, python["catching_up"])


def pythons() -> list[int]:
    """The minor version of each Python 3 that is known."""
    return [int(version.partition(".")[2]) for version in _table()["python"]["released"]]


def is_framework(project: str) -> bool:
    """Whether it is one of the GPU frameworks that other packages are written against."""
    return project in _table()["date"]["frameworks"]


def is_always_newest(project: str) -> bool:
    """Whether a project keeps its interface, and is better the newer it is."""
    # A newer one of NVIDIA's libraries knows more GPUs.
    return project in _table()["newest"]["projects"] or rules.rules_for(project, None, "").promised


def current_on(day: str, newest_first: Sequence[Release]) -> Release | None:
    """The newest final release that had been published by a day."""
    for release in newest_first:
        if not release.version.is_prerelease and release.day and release.day <= day:
            return release
    return None


def superseded_on(release: Release, newest_first: Sequence[Release]) -> str | None:
    """The day on which the next final release came. None for a project's last."""
    number = release.version.release
    place = bisect_left(newest_first, True, key=lambda other: other.version.release <= number)
    for other in reversed(newest_first[:place]):
        if other.day and not other.version.is_prerelease:
            return other.day
    return None


def _first_met_on(specifier: SpecifierSet, newest_first: Sequence[Release]) -> str | None:
    """The day on which the least version in a range came out, in any of its builds.

    PyTorch's index dates a file by when it was last rewritten, which may be years later.
    """
    for least in reversed(newest_first):
        if least.version in specifier:
            builds = (one for one in newest_first if one.version.public == least.version.public)
            days = [one.day for one in builds if one.day]
            if days:
                return min(days)
    return None


def _start_of_recent_times(policy: Policy) -> str:
    """The day from which a date is too recent to hold anything back."""
    today = date.today().isoformat()
    today = min((policy.exclude_newer or today)[:10], today)
    return days_after(today, -_table()["date"]["old_after"])


class _Evidence(NamedTuple):
    """What one of the user's lines says about when it was written."""

    line: Line
    newest: Release
    """The newest release that it admits."""
    until: str | None
    """When that stopped being the project's newest, where the line holds the project back."""
    since: str | None
    """When the release that it names as its least came out."""


class Dater:
    """Works out a request's date from the listings of its lines, and a little of their metadata."""

    def __init__(
        self,
        request: Request,
        host: Host,
        releases: Callable[[str], list[Release]],
        metadata: Callable[[Release], Metadata | None],
    ):
        self._request = request
        self._host = host
        self._releases = releases
        self._metadata = metadata
        self._recent = _start_of_recent_times(request.policy)

    def date(self) -> Dated | None:
        """None where the newest releases are to be taken."""
        policy = self._request.policy
        if policy.as_of:
            return Dated(policy.as_of, "as --as-of says")
        if policy.newest or policy.lowest:
            return None
        found = self._of_the_pins() or self._request.written_on
        if not found:
            return None
        found = self._no_older_than_python(found)
        return found if found.day < self._recent else None

    def _no_older_than_python(self, found: Dated) -> Dated:
        caught_up = caught_up_with(self._host)
        if found.day >= caught_up:
            return found
        python = dotted(self._host.python[:2])
        return Dated(caught_up, f"the earliest time with wheels for Python {python}")

    def _of_the_pins(self) -> Dated | None:
        """Requirements are as old as the first pin to be superseded, but no older than any line."""
        evidence = [one for one in map(self._evidence, self._lines()) if one]
        if not any(one.until and one.until < self._recent for one in evidence):
            return None
        evidence = self._tied(evidence)
        ends = [(one.until, one.newest) for one in evidence if one.until]
        if not ends:
            return None
        until, release = min(ends, key=lambda end: end[0])
        latest = max(evidence, key=lambda one: one.since or "")
        if latest.since and latest.since > until:
            asked = f"{latest.line.name}{latest.line.requirement.specifier}"
            return Dated(latest.since, f"when {asked} could first be met")
        return Dated(until, f"when {release.name} {release.version} was last the newest release")

    def _lines(self) -> list[Line]:
        """A file of constraints may pin far more than is used, so only its frameworks count."""
        request = self._request
        frameworks = [line for line in request.constraints if is_framework(line.name)]
        return [
            line
            for line in (*request.requirements, *frameworks)
            if not line.is_fixed and line.name not in request.direct
            if applies(line.requirement.marker, self._host.markers)
        ]

    def _evidence(self, line: Line) -> _Evidence | None:
        specifier, releases = line.requirement.specifier, self._releases(line.name)
        finals = (release for release in releases if not release.version.is_prerelease)
        newest = next((release for release in finals if release.version in specifier), None)
        if not newest:
            return None
        operators = {bound.operator for bound in specifier}
        until = superseded_on(newest, releases) if operators.intersection(_CAPS) else None
        since = _first_met_on(specifier, releases) if operators.intersection(_FLOORS) else None
        return _Evidence(line, newest, until, since)

    def _tied(self, evidence: list[_Evidence]) -> list[_Evidence]:
        """The lines that others are tied to. The pin of a linter says nothing about torch.

        Those are the ones built on NumPy or a framework or, failing these, on anything at all.
        """
        required = in_parallel(self._required, [one.newest for one in evidence], 16)
        numeric, others = [], []
        for one, names in zip(evidence, required, strict=True):
            if "numpy" in names or any(map(is_framework, [one.line.name, *names])):
                numeric.append(one)
            elif names:
                others.append(one)
        return numeric or others

    def _required(self, release: Release) -> set[str]:
        metadata = self._metadata(release)
        with suppress(ValueError):
            requirements = applicable(metadata, self._host.markers) if metadata else []
            return {normalize(requirement.name) for requirement in requirements}
        return set()
