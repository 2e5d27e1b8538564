"""Which releases of a project have a name, and where it came or went."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cudaresolve.cache import Cache
from cudaresolve.errors import UnfinishedError
from cudaresolve.exports.archives import Modules, file_to_read, top_modules
from cudaresolve.exports.lookup import READER, Answer, Lookup
from cudaresolve.exports.namespaces import Namespace
from cudaresolve.index.files import Release
from cudaresolve.index.repository import Repository
from cudaresolve.net.workers import in_parallel

_STRIDES = 8
"""A search takes at least this many steps through a history, so as not to leap over a name."""


class Gap(NamedTuple):
    """A run of releases without a name, between the nearest ones that have it."""

    before: Release | None
    lacking: Sequence[Release]
    """Oldest first."""
    after: Release | None

    @property
    def is_closed(self) -> bool:
        """Whether any release was found that has the name."""
        return bool(self.before or self.after)

    @property
    def specifier(self) -> SpecifierSet:
        """The range that leaves the gap out."""
        if self.before and self.after:
            return SpecifierSet(",".join(f"!={one.version.public}" for one in self.lacking))
        if self.after:
            return SpecifierSet(f">={self.after.version.public}")
        first = self.lacking[0].version
        # No range of the form <1.0.post1 leaves out that release and keeps 1.0 for every installer.
        if first.is_postrelease and self.before:
            return SpecifierSet(f"<={self.before.version.public}")
        return SpecifierSet(f"<{first.public}")


def history(releases: Sequence[Release]) -> list[Release]:
    """One release for each final version that can be had, oldest first."""
    by_version: dict[Version, Release] = {}
    for release in releases:
        if not release.version.is_prerelease:
            by_version.setdefault(Version(release.version.public), release)
    ordered = (by_version[version] for version in sorted(by_version))
    return [release for release in ordered if not all(file.yanked for file in release.files)]


class Exports:
    """Answers questions about names from the cache, or else by range reads."""

    def __init__(self, repository: Repository, cache: Cache):
        self._repository = repository
        self._cache = cache
        self._lookups: dict[str, Lookup] = {}
        self._namespaces: dict[str, Namespace] = {}

    def lookup(self, release: Release) -> Lookup | None:
        """The reader of one release, where it has an archive."""
        file = file_to_read(release)
        if not file:
            return None
        if file.url not in self._lookups:
            modules = Modules(file, self._repository)
            lookup = Lookup(release.name, modules, self._cache, self._namespaces)
            self._lookups.setdefault(file.url, lookup)
        return self._lookups[file.url]

    def forget(self) -> None:
        """Free the memory that the releases read so far take up."""
        self._lookups.clear()

    def modules(self, release: Release) -> list[str]:
        """The modules by which a release is imported. Empty where it cannot be read."""
        lookup = self.lookup(release)
        try:
            return top_modules(lookup.modules.stamps) if lookup else []
        except UnfinishedError:
            return []

    def look(self, release: Release, module: str, name: str = "", thorough: bool = True) -> Answer:
        """Whether a release has a module, or a name in it. One that cannot be read cannot tell."""
        lookup = self.lookup(release)
        if not lookup:
            return Answer.UNKNOWN
        try:
            answer = lookup.look(module, name, thorough=False)
            if answer is Answer.UNKNOWN and thorough:
                kind, file = f"name {READER} {module}:{name}", lookup.modules.file
                stored = self._repository.remembered(
                    kind, file, lambda: lookup.look(module, name).value
                )
                return Answer(stored)
        except UnfinishedError:
            return Answer.UNKNOWN
        return answer

    def gap(self, releases: Sequence[Release], at: Version, module: str, name: str = "") -> Gap:
        """The gap around the version `at`, which is taken to lack the name."""
        known = history(releases)
        at = Version(at.public)
        older = [one for one in reversed(known) if Version(one.version.public) < at]
        newer = [one for one in known if Version(one.version.public) > at]
        own = [one for one in releases if Version(one.version.public) == at][:1]

        def has(release: Release) -> bool:
            return self.look(release, module, name, thorough=False) is Answer.HAS

        back, forth = in_parallel(lambda side: _first_where(has, side), [older, newer], 2)
        return Gap(
            before=older[back] if back < len(older) else None,
            lacking=[*reversed(older[:back]), *own, *newer[:forth]],
            after=newer[forth] if forth < len(newer) else None,
        )

    def latest_gap(self, releases: Sequence[Release], module: str, name: str = "") -> Gap | None:
        """The gap nearest to the present. None where every release seems to have the name."""
        newest_first = history(releases)[::-1]

        def lacks(release: Release) -> bool:
            return self.look(release, module, name, thorough=False) is not Answer.HAS

        place = _first_where(lacks, newest_first)
        if place == len(newest_first):
            return None
        return self.gap(releases, newest_first[place].version, module, name)


def _first_where(holds: Callable[[Release], bool], releases: list[Release]) -> int:
    """The place of the first release for which something holds, or else the length of the list.

    It takes growing strides until it finds one, and then bisects the last stride.
    """
    longest = max(len(releases) // _STRIDES, 1)
    failed, stride = -1, 1
    while True:
        if failed == len(releases) - 1:
            return len(releases)
        found = min(failed + stride, len(releases) - 1)
        if holds(releases[found]):
            break
        failed, stride = found, min(stride * 4, longest)
    while found - failed > 1:
        middle = (found + failed) // 2
        if holds(releases[middle]):
            found = middle
        else:
            failed = middle
    return found
