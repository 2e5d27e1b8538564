"""The time to which an old pin belongs, whose releases are preferred for what it leaves open."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from datetime import date, timedelta
from functools import cached_property
from typing import Any

from cudaresolve import data
from cudaresolve.compat import rules
from cudaresolve.dependencies import applies
from cudaresolve.index.files import Release
from cudaresolve.resolve.model import Era, Need
from cudaresolve.resolve.request import Request
from cudaresolve.target.host import Host
from cudaresolve.versions import dotted


def _table() -> Mapping[str, Any]:
    return data.table("eras")


def days_after(day: str, days: int) -> str:
    """The day that comes so many days after another, both in ISO 8601."""
    return (date.fromisoformat(day) + timedelta(days)).isoformat()


def python_day(host: Host, days: int) -> str:
    """The day that comes so many days after the first release of the host's Python."""
    released = _table()["python"]["released"]
    return days_after(released.get(dotted(host.python[:2]), max(released.values())), days)


def is_long_before(release: Release, other: Release) -> bool:
    """Whether a search that has come down from `other` to `release` has sunk too far."""
    days = _table()["eras"]["sinking"]
    return bool(release.day and other.day and days_after(release.day, days) < other.day)


def earliest(name: str, needs: Sequence[Need]) -> Era | None:
    """The era that decides a project's version, among those that its needs carry."""
    era = min((need.era for need in needs if need.era), default=None)
    if not era or name in _table()["eras"]["current"]:
        return None
    # NVIDIA's libraries keep their interfaces, and a newer one knows more GPUs.
    return None if rules.rules_for(name, None, "").promised else era


class Eras:
    """The eras of one request. Without an old pin of the user's, there are none."""

    def __init__(self, request: Request, host: Host, releases: Callable[[str], list[Release]]):
        self._request = request
        self._host = host
        self._releases = releases
        today = (request.policy.exclude_newer or date.today().isoformat())[:10]
        today = min(today, date.today().isoformat())
        self._recent = days_after(today, -_table()["eras"]["old_after"])

    @cached_property
    def _pins(self) -> dict[str, Release]:
        """For each line of the user's that holds its project back, the newest release it allows."""
        if self._request.policy.newest:
            return {}
        pins = {}
        for line in (*self._request.requirements, *self._request.constraints):
            specifier = line.requirement.specifier
            is_capped = any(bound.operator in ("==", "===", "~=", "<", "<=") for bound in specifier)
            is_wanted = line in self._request.requirements or line.name in _table()["eras"]["hosts"]
            if is_capped and is_wanted and applies(line.requirement.marker, self._host.markers):
                releases = self._releases(line.name)
                allowed = (r for r in releases if specifier.contains(r.version, prereleases=True))
                if release := next(allowed, None):
                    pins[line.name] = release
        return pins

    @cached_property
    def _floor(self) -> str | None:
        """Requirements are no older than their newest exact pin, nor than their Python."""
        lines = self._request.requirements
        exact = {line.name for line in lines if Need(line.name, line.requirement.specifier).exact}
        days = [pin.day for name, pin in self._pins.items() if name in exact and pin.day]
        floor = max([python_day(self._host, _table()["python"]["catching_up"]), *days])
        if floor >= self._recent:
            return None
        ends = map(self._superseded, self._pins.values())
        return floor if any(day and day < self._recent for day in ends) else None

    def _superseded(self, release: Release) -> str | None:
        """The day on which the next final release came."""
        others = self._releases(release.name)
        number = release.version.release
        place = bisect_left(others, True, key=lambda other: other.version.release <= number)
        finals = (other for other in reversed(others[:place]) if not other.version.is_prerelease)
        return next((other.day for other in finals), None)

    def of(self, release: Release) -> Era | None:
        """The era of a release that is old. The last release of a project never is."""
        if not (self._floor and (day := self._superseded(release))) or day >= self._recent:
            return None
        return Era(max(day, self._floor), f"{release.name} {release.version}")

    def beside(self, names: set[str]) -> Era | None:
        """The era for a package that names these projects, where one is an old framework's pin."""
        hosts = names.intersection(_table()["eras"]["hosts"], self._pins)
        era = min(filter(None, (self.of(self._pins[name]) for name in hosts)), default=None)
        day = era and days_after(era.day, _table()["eras"]["support"])
        return era._replace(day=day) if era and day and day < self._recent else None

    @cached_property
    def has_old_framework(self) -> bool:
        """Whether `beside` can give an era at all."""
        return bool(self.beside(set(self._pins)))
