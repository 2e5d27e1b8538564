"""Which releases of a project are on offer, and in which order. No file is read for this."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from cudaresolve.compat import rules
from cudaresolve.compat.labels import read_tag, unlabelled
from cudaresolve.compat.package import Package
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.dependencies import applies
from cudaresolve.index.files import File, Location, Release
from cudaresolve.index.vendors.registry import variant_of, vendor_of
from cudaresolve.index.vendors.repository import VendorRepository
from cudaresolve.resolve import dates, ranking
from cudaresolve.resolve.model import PRESENT, Need
from cudaresolve.resolve.request import Line, Request, chosen
from cudaresolve.resolve.selection import Selection, select
from cudaresolve.target.host import Host

_OLDEST_SOURCE = 3 * 365 + 180
"""Days before packages caught up with the target's Python. Older source is no fallback."""


class Tier(IntEnum):
    """A tier is opened only where the ones before it have no release in the range at all."""

    ANCIENT = 1
    SOURCE = 2
    PRERELEASE = 3
    PINNED = 4
    NEVER = 5


class Obstacle(NamedTuple):
    """Why a release is not among the usual choices."""

    tier: Tier
    reason: Reason


def _as_release(package: Package) -> Release:
    name = f"{package.name.replace('-', '_')}-{package.version}-py3-none-any.whl"
    files = [File(name, f"{PRESENT}{package.name}")]
    return Release(package.name, package.version, Location(PRESENT), lambda: files)


class Offers:
    """The releases that one request may choose among."""

    def __init__(self, request: Request, host: Host, repository: VendorRepository):
        self.request = request
        self.policy = request.policy
        self.host = host
        self.repository = repository
        self.vendors = repository.vendors
        self._asked: dict[str, list[SpecifierSet]] = {}
        for line in (*request.requirements, *request.constraints):
            self._asked.setdefault(line.name, []).append(line.requirement.specifier)
        labelled = (self._labels(name) for name in self._asked if self.vendors.listing(name))
        self.is_open = request.tactics.vendors_open or any(labelled)
        """Whether the vendors' builds are on offer. A pin such as ``==2.1.0+cu118`` starts so."""
        self._releases: dict[str, list[Release]] = {}
        self._ranks: dict[str, dict[Release, int]] = {}
        self._in_range: dict[object, list[Release]] = {}
        self._selections: dict[Release, Selection] = {}
        self.no_wheel = cache(lambda release: self.selection(release).no_wheel(host))
        """Why none of a release's wheels fits the target."""

    def applies(self, line: Line) -> bool:
        """Whether a line's marker holds on the target."""
        return applies(line.requirement.marker, self.host.markers)

    def releases(self, name: str) -> list[Release]:
        """Every release of a project that is on offer, newest first."""
        if name not in self._releases:
            self._releases.setdefault(name, self._list(name))
        return self._releases[name]

    def _list(self, name: str) -> list[Release]:
        if direct := self.request.direct.get(name):
            return [direct]
        present = self.request.present.get(name)
        if present and present.is_managed:
            return [_as_release(present)]
        found = self.repository.with_vendors(name, everywhere=self.is_open, wanted=self.is_asked)
        found = list(filter(self._is_offered, found))
        if present:
            return sorted([_as_release(present), *found], key=lambda r: r.version, reverse=True)
        return found

    def _labels(self, name: str) -> set[str]:
        """The local versions that the user's own lines name."""
        bounds = (bound.version for ranges in self._asked.get(name, ()) for bound in ranges)
        return {bound.partition("+")[2].lower() for bound in bounds if "+" in bound}

    def is_asked(self, release: Release) -> bool:
        """Whether the user's own lines allow its version, in whichever variant."""
        ranges = map(unlabelled, self._asked.get(release.name, ()))
        return all(SpecifierSet(text).contains(release.version) for text in ranges)

    def _is_offered(self, release: Release) -> bool:
        vendor, local = vendor_of(release.source), release.version.local or ""
        if not vendor:
            return True
        if vendor in self.request.tactics.lost:
            return False
        if vendor.row.behind_stubs and release.version.is_prerelease:
            # NVIDIA's libraries have many such stubs, and a look at one is a request to its index.
            return self.is_pinned(release.name)
        is_wanted = vendor.named or local in self._labels(release.name)
        return is_wanted or not rules.other_hardware(local)

    def is_pinned(self, name: str) -> bool:
        """Whether one of the user's own lines names one version of this project."""
        return any(Need(name, specifier).exact for specifier in self._asked.get(name, ()))

    def vendor_could_supply(self, name: str) -> bool:
        """Whether a vendor may have builds of this project that the user's sources lack."""
        is_tied = name in self.request.direct or name in self.repository.homes
        return not is_tied and bool(self.vendors.listing(name))

    def selection(self, release: Release) -> Selection:
        """The files of a release that the target could install."""
        if release not in self._selections:
            if release.source.url == PRESENT:
                return Selection(release.files, release.files)
            self._selections[release] = select(release, self.policy, self.host)
        return self._selections[release]

    def ranked(self, name: str) -> list[Release]:
        """Every release of a project, the most wanted first."""
        precedence = self.repository.precedence if self.repository.ranks_sources else None
        return ranking.ranked(name, self.releases(name), self.request, precedence)

    def in_range(self, name: str, needs: Sequence[Need]) -> Iterator[Release]:
        """The releases that the version ranges allow, the most wanted first."""
        limits = {str(need.specifier): need for need in needs if need.specifier}
        key = (name, *limits)
        if key in self._in_range:
            return iter(self._in_range[key])
        ranges = [need.specifier for need in limits.values()]
        releases = ranking.within_bounds(self.releases(name), ranges)
        if len(releases) > 1:
            releases.sort(key=self._rank_of(name))
        found = (r for r in releases if all(need.allows(r.version) for need in limits.values()))
        if not rules.is_curated(name):
            return found
        # The search comes back to GPU projects again and again.
        return iter(self._in_range.setdefault(key, list(found)))

    def _rank_of(self, name: str) -> Callable[[Release], int]:
        if name not in self._ranks:
            self._ranks[name] = {release: rank for rank, release in enumerate(self.ranked(name))}
        return self._ranks[name].__getitem__

    def obstacle(self, release: Release, needs: Sequence[Need]) -> Obstacle | None:
        """What keeps a release in range from being a usual choice, going by its listing alone."""
        name, version = release.name, release.version
        if version.is_prerelease and chosen(name, self.policy.only_final, self.policy.pre):
            return _obstacle(Tier.NEVER, "is a pre-release, which only-final rules out")
        of_files = self._obstacle_of_files(release, needs)
        if of_files:
            return of_files
        if version in (self.request.preferred.get(name), self.request.nearest.get(name)):
            return None
        if version.is_prerelease and not self._takes_prereleases(name, needs):
            return _obstacle(Tier.PRERELEASE, "is a pre-release")
        if self._is_ancient(release):
            text = "is so old that it is taken only where nothing newer fits"
            return _obstacle(Tier.ANCIENT, text)
        return None

    def _is_ancient(self, release: Release) -> bool:
        """A pin that has to move may go to any release after it, however old that is."""
        name, version = release.name, release.version
        if not rules.is_curated(name):
            return False
        if name in self.request.nearest and version > self.request.nearest[name]:
            return False
        return rules.rules_for(name, version, self.host.platform).ancient

    def _obstacle_of_files(self, release: Release, needs: Sequence[Need]) -> Obstacle | None:
        selection, cutoff = self.selection(release), self.policy.cutoff(release.name)
        if cutoff and not (selection.published or selection.has_variants):
            return _obstacle(Tier.NEVER, f"was published after {cutoff[:10]}")
        if not selection.files:
            return Obstacle(Tier.NEVER, self.no_wheel(release))
        if selection.only_if_pinned:
            is_pinned = any(need.exact and need.line for need in needs)
            detail = f"only your own pin, {release.name}=={release.version}, takes it"
            host = self.no_wheel(release).host
            reason = Reason(Kind.FILE, selection.only_if_pinned, (detail,), host=host)
            return Obstacle(Tier.PINNED if is_pinned else Tier.NEVER, reason)
        is_source = not selection.files[0].is_wheel
        if is_source and (selection.wheels_for_others or selection.has_variants):
            return Obstacle(Tier.SOURCE, self.no_wheel(release))
        return None

    def _takes_prereleases(self, name: str, needs: Sequence[Need]) -> bool:
        named = any(need.specifier.prereleases for need in needs if need.adds)
        return named or chosen(name, self.policy.pre, self.policy.only_final)

    def eligible(self, name: str, needs: Sequence[Need]) -> Iterator[Release]:
        """Those in range that have a file for the target, in order of preference."""
        wheels_first = self._takes_wheels_first(name)
        later: dict[Tier, list[Release]] = {}
        sources: list[Release] = []
        newer_wheel: File | None = None
        has_usual = False
        for release in self.in_range(name, needs):
            if obstacle := self.obstacle(release, needs):
                later.setdefault(obstacle.tier, []).append(release)
                continue
            file = self.selection(release).files[0]
            if not file.is_wheel and newer_wheel and not self._may_fall_back(release, newer_wheel):
                continue
            if not file.is_wheel and Tier.SOURCE in later and not self._is_recent(release):
                continue  # It only predates the wheels that its successors have for other targets.
            has_usual = True
            # A vendor's wheel fits one torch, so it does not stand in for the source.
            if file.is_wheel and not read_tag(release.version.local).torch:
                newer_wheel = newer_wheel or file
            if (
                wheels_first
                and not file.is_wheel
                and release.version != self.request.preferred.get(name)
            ):
                sources.append(release)
            else:
                yield release
        yield from sources
        later.pop(Tier.NEVER, None)
        if self._would_rather_relax(needs):
            later.pop(Tier.SOURCE, None)
        if later and not has_usual:
            yield from later[min(later)]

    def _takes_wheels_first(self, name: str) -> bool:
        """Old source seldom builds with today's tools."""
        return bool(self.policy.prefer_binary or ranking.day_for(name, self.request))

    def _would_rather_relax(self, needs: Sequence[Need]) -> bool:
        """Once a line has moved, another move is better than a release that needs a compiler."""
        is_relaxing = bool(self.request.nearest) and self.policy.relax
        return is_relaxing and not any(need.exact for need in needs)

    def _may_fall_back(self, source: Release, newer_wheel: File) -> bool:
        """The source of a compiled project, or source from long ago, would only fail to build."""
        if not newer_wheel.is_pure or rules.is_curated(source.name):
            return False
        return self._is_recent(source)

    def _is_recent(self, source: Release) -> bool:
        return not source.day or source.day >= dates.days_after(
            dates.caught_up_with(self.host), -_OLDEST_SOURCE
        )

    def variant_order(self, release: Release, jit: bool) -> tuple[object, ...]:
        """Among builds of one version: an earlier pin, native code, own index, newer CUDA.

        On the user's own sources a labelled build beats a plain one, as it does for pip.
        """
        local = release.version.local or ""
        vendor, variant = vendor_of(release.source), variant_of(release)
        favoured = self.request.tactics.favoured
        distance = 0
        if vendor and not vendor.named:
            distance = 1 if vendor.row.own else 3 if vendor.row.third_party else 2
        return (
            release.version != self.request.preferred.get(release.name),
            not (favoured and is_same(release, favoured)),
            not any(file.is_wheel for file in self.selection(release).files),
            jit,
            distance,
            not (variant or local),
            [-number for number in variant],
            [-int(digits) for digits in re.findall(r"\d+", local)],
        )


def is_same(first: Release, second: Release) -> bool:
    """Whether two objects, perhaps from different searches, stand for one release."""
    return (first.name, first.version, first.source) == (second.name, second.version, second.source)


def _obstacle(tier: Tier, text: str) -> Obstacle:
    return Obstacle(tier, Reason(Kind.FILE, text))
