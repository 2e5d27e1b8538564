"""Which releases of a project are on offer, and in which order. No file is read for this."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from enum import IntEnum

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cudaresolve.compat import rules
from cudaresolve.index.files import Release
from cudaresolve.resolve.model import Need
from cudaresolve.resolve.request import Request
from cudaresolve.resolve.selection import Selection, select
from cudaresolve.target.host import Host
from cudaresolve.vendors.registry import variant_of, vendor_of
from cudaresolve.vendors.repository import VendorRepository
from cudaresolve.vendors.tags import read_tag, unlabelled


class _Tier(IntEnum):
    """A tier is opened only where the ones before it have no release in the range at all."""

    ANCIENT = 1
    PRERELEASE = 2
    SOURCE = 3
    PINNED = 4


def _number(version: Version) -> tuple[int, ...]:
    return (*version.release, 0, 0)[:3]


class Offers:
    def __init__(self, request: Request, host: Host, repository: VendorRepository):
        self.request = request
        self.host = host
        self.repository = repository
        self.vendors = repository.vendors
        self.favoured: Release | None = None
        """The variant to try before the others of its version."""
        self._asked: dict[str, list[SpecifierSet]] = {}
        for line in (*request.requirements, *request.constraints):
            self._asked.setdefault(line.name, []).append(line.requirement.specifier)
        self.is_open = any(self._labels(name) for name in self._asked if self.vendors.listing(name))
        """Whether the vendors' builds are on offer. A pin such as ``==2.1.0+cu118`` starts so."""
        self._lost = self.vendors.lost()
        self._releases: dict[tuple[str, bool, int], list[Release]] = {}
        self._in_range: dict[object, list[Release]] = {}
        self._by_number: dict[object, dict[tuple[int, ...], list[Release]]] = {}
        self._selections: dict[Release, Selection] = {}

    def releases(self, name: str) -> list[Release]:
        if direct := self.request.direct.get(name):
            return [direct]
        key = (name, self.is_open, len(self._lost))
        if key not in self._releases:
            found = self.repository.with_vendors(name, everywhere=key[1], wanted=self.is_asked)
            self._releases.setdefault(key, list(filter(self._is_offered, found)))
        return self._releases[key]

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
        if vendor.row.stub_backends and release.version.is_prerelease:
            # NVIDIA's libraries have many such stubs, and a look at one is a request to its index.
            return vendor not in self._lost and self.is_pinned(release.name)
        unasked = not vendor.named and local not in self._labels(release.name)
        return vendor not in self._lost and not (unasked and rules.other_hardware(local))

    def is_pinned(self, name: str) -> bool:
        return any(Need(name, specifier).exact for specifier in self._asked.get(name, ()))

    def vendor_could_supply(self, name: str) -> bool:
        return name not in self.request.direct and bool(self.vendors.listing(name))

    def drop_lost(self) -> bool:
        """Stop offering what a vendor has failed to serve. False if there is nothing new."""
        before, self._lost = self._lost, self.vendors.lost()
        return before != self._lost

    def selection(self, release: Release) -> Selection:
        if release not in self._selections:
            self._selections[release] = select(release, self.request, self.host)
        return self._selections[release]

    def in_range(self, name: str, needs: Sequence[Need]) -> Iterator[Release]:
        """The releases that the version ranges allow, newest first."""
        ranges = {str(need.specifier): need for need in needs if need.specifier}
        limits = list(ranges.values())
        pinned = next((need.pinned for need in limits if need.pinned), None)
        releases = self._numbered(name).get(_number(pinned), []) if pinned else self.releases(name)
        found = (r for r in releases if all(need.allows(r.version) for need in limits))
        if pinned or not rules.is_curated(name):
            return found
        # The search comes back to GPU projects again and again.
        key = (name, self.is_open, len(self._lost), *ranges)
        if key not in self._in_range:
            self._in_range[key] = list(found)
        return iter(self._in_range[key])

    def _numbered(self, name: str) -> dict[tuple[int, ...], list[Release]]:
        """A project's releases by number, so that a pin does not cost a pass over them all."""
        key = (name, self.is_open, len(self._lost))
        if key not in self._by_number:
            numbered: dict[tuple[int, ...], list[Release]] = {}
            for release in self.releases(name):
                numbered.setdefault(_number(release.version), []).append(release)
            self._by_number[key] = numbered
        return self._by_number[key]

    def eligible(self, name: str, needs: Sequence[Need]) -> Iterator[Release]:
        """Those in range that have a file for the target, in order of preference."""
        pre = self.request.pre or any(need.specifier.prereleases for need in needs)
        pinned = any(need.exact and need.line for need in needs)
        kept = self.request.preferred.get(name)
        releases = self.in_range(name, needs)
        if kept:
            releases = iter(sorted(releases, key=lambda release: release.version != kept))
        later: dict[_Tier, list[Release]] = {}
        seen_wheel = seen_usual = False
        for release in releases:
            selection = self.selection(release)
            if not selection.files or (selection.only_if_pinned and not pinned):
                continue
            is_source = not selection.files[0].is_wheel
            if selection.only_if_pinned:
                tier = _Tier.PINNED
            elif is_source and (seen_wheel or selection.wheels_elsewhere):
                tier = _Tier.SOURCE
            elif release.version.is_prerelease and not pre and release.version != kept:
                tier = _Tier.PRERELEASE
            elif rules.is_curated(name) and self._is_ancient(release):
                tier = _Tier.ANCIENT
            else:
                # A vendor's wheel fits one torch, so it does not stand in for the source.
                own_wheel = not (is_source or read_tag(release.version.local).torch)
                seen_wheel, seen_usual = seen_wheel or own_wheel, True
                yield release
                continue
            later.setdefault(tier, []).append(release)
        if later and not seen_usual:
            yield from later[min(later)]

    def _is_ancient(self, release: Release) -> bool:
        return rules.rules_for(release.name, release.version, self.host.platform).ancient

    def variant_order(self, release: Release, jit: bool) -> tuple[object, ...]:
        """Among builds of one version: an earlier pin, native code, own index, newer CUDA.

        On the user's own sources a labelled build beats a plain one, as it does for pip.
        """
        local = release.version.local or ""
        vendor, variant = vendor_of(release.source), variant_of(release)
        return (
            release.version != self.request.preferred.get(release.name),
            release is not self.favoured,
            not any(file.is_wheel for file in self.selection(release).files),
            jit,
            (not vendor.row.own) + 1 if vendor and not vendor.named else 0,
            not (variant or local),
            [-number for number in variant],
            [-int(digits) for digits in re.findall(r"\d+", local)],
        )
