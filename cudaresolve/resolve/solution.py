"""One answer of the search, and the same answer as a `PackageSet`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from packaging.version import Version

from cudaresolve.compat.assess import Closure, PackageSet, assess
from cudaresolve.compat.report import Report
from cudaresolve.resolve.causes import Demand
from cudaresolve.resolve.model import Build
from cudaresolve.resolve.pool import Pool
from cudaresolve.resolve.provider import Provider
from cudaresolve.resolve.request import Request
from cudaresolve.resolve.roots import Root
from cudaresolve.resolve.search import Answer


@dataclass(frozen=True)
class Solution:
    """A build for each project that the user's lines lead to."""

    roots: Sequence[Root]
    builds: dict[str, Build]
    answer: Answer
    provider: Provider

    @property
    def pool(self) -> Pool:
        """The releases that the search chose among."""
        return self.provider.pool

    @property
    def request(self) -> Request:
        """The request as the last search had it."""
        return self.pool.request

    def versions(self) -> list[Version]:
        """Those of the user's lines, in order."""
        return [Version(self.builds[root.name].version.public) for root in self.roots]

    def beats(self, other: Solution) -> bool:
        """Whether the first line on which two solutions differ has its better release here."""
        for root, own, theirs in zip(self.roots, self.versions(), other.versions(), strict=True):
            if own == theirs:
                continue
            ranked = (Version(release.version.public) for release in self.pool.ranked(root.name))
            return next(version for version in ranked if version in (own, theirs)) == own
        return False

    def demands(self, name: str) -> list[Demand]:
        """Everything that asks for a project or limits it, the user's constraints included."""
        return [*self.answer.demands[name], *map(Demand, self.provider.constraints(name))]

    def extras(self, name: str) -> list[str]:
        """The extras of a project that are in the solution."""
        return self._extras.get(name, [])

    @cached_property
    def _extras(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for pin in sorted(self.answer.pins.values(), key=lambda pin: pin.extra):
            if pin.extra:
                found.setdefault(pin.build.name, []).append(pin.extra)
        return found

    @cached_property
    def report(self) -> Report:
        """The verdict on its packages, as `check` would give it for the lock."""
        policy = self.request.policy
        packages = [
            replace(build.package, metadata=self.provider.metadata(build))
            for build in self.builds.values()
        ]
        members = PackageSet(
            packages,
            {root.name for root in self.roots},
            policy.without,
            Closure.CHECKED,
            overridden={line.name for line in self.request.overrides},
            newest=policy.newest,
            adds_loaders=True,
        )
        return assess(members, self.pool.target)
