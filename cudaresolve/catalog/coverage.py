"""Which files the database should hold, worked out from index_data/coverage.toml."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from packaging.requirements import Requirement

from cudaresolve.dependencies import applicable
from cudaresolve.index.files import File, Release
from cudaresolve.index.vendors.registry import variant_of
from cudaresolve.index.vendors.repository import VendorRepository
from cudaresolve.names import normalize
from cudaresolve.target.host import PLATFORMS, Host, glibc_of, platform_of

_PYTHON = 11  # The minor version whose wheel stands for its release, or else the nearest.


class Item(NamedTuple):
    """One release on one platform."""

    release: Release
    platform: str
    file: File


def _distance(file: File) -> tuple[bool, int, int, str]:
    python, abi, _ = file.tag.split("-")
    minor = python[3:]
    gap = abs(int(minor) - _PYTHON) if python == abi.rstrip("mt") and minor.isdigit() else 0
    glibc = glibc_of(file.tag) or (2, 0)  # Of two that fit, pip takes the one for the newer glibc.
    return python.startswith("pp") or abi.endswith("t"), gap, -glibc[1], file.filename


def _series(release: Release) -> tuple[int, ...]:
    """Major and minor, or for a version that starts with 0.0 the number after those too."""
    numbers = release.version.release
    return numbers[:2] if any(numbers[:2]) else numbers[:3]


def _chosen(newest_first: list[Item], choice: str | int | list[str]) -> list[Item]:
    """The releases that one value of a group asks for."""
    if isinstance(choice, int):
        return newest_first[:choice]
    if isinstance(choice, list):
        return [item for item in newest_first if str(item.release.version) in choice]
    if choice == "series":
        last = {item.release.version.release[:2]: item for item in reversed(newest_first)}
        return list(last.values())
    return newest_first


@dataclass
class Coverage:
    """The coverage table, applied to a repository to choose the files to measure."""

    table: Mapping[str, Any]
    repository: VendorRepository

    def available(self, project: str, platform: str) -> list[Item]:
        """Every final release with a wheel for `platform`, newest first."""
        return self._items(self.repository.releases(project), platform)

    def nightlies(self, project: str, platform: str) -> list[Item]:
        """The same for a project that has only pre-releases."""
        releases = self.repository.releases(project)
        is_nightly = all(release.version.is_prerelease for release in releases)
        return self._items(releases, platform, pre=True) if is_nightly else []

    def _items(self, releases: Iterable[Release], platform: str, pre: bool = False) -> list[Item]:
        items = []
        for release in releases:
            wheels = [f for f in release.files if f.is_wheel and not (f.yanked or f.is_variant)]
            fitting = [f for f in wheels if platform_of(f.tag) == platform]
            if platform == PLATFORMS[0]:
                fitting = fitting or [f for f in wheels if f.is_pure]
            if fitting and (pre or not release.version.is_prerelease):
                items.append(Item(release, platform, min(fitting, key=_distance)))
        return items

    def items(self, only: Collection[str] = ()) -> list[Item]:
        """The listed projects' files, then those of the libraries that they pin.

        A project in `only` that the table does not list is taken whole.
        """
        groups = list(self.table["group"])
        unlisted = set(only).difference(*(group["projects"] for group in groups))
        groups.append({"projects": sorted(unlisted), **dict.fromkeys(PLATFORMS, "every")})
        chosen = [item for group in groups for item in self._group(group, only)]
        chosen += self._from_vendors(only)
        pinned = [
            library
            for item in chosen
            if item.release.name in self.table["libraries"]["pinned_by"]
            for library in self._pins(item, "")
        ]
        for wanted in map(Requirement, self.table["libraries"].get("extras", ())):
            for item in chosen:
                if item.release.name == wanted.name and item.release.version in wanted.specifier:
                    pinned += self._pins(item, min(wanted.extras))
        return list({item.file.url: item for item in chosen + pinned}.values())

    def _from_vendors(self, only: Collection[str]) -> Iterator[Item]:
        """The last release of each series in each variant. A file needs a hash to be found by."""
        vendors = self.repository.vendors
        for vendor in vendors.sources:
            names = [name for name in vendor.row.measure if not only or name in only]
            for project, platform in product(names, PLATFORMS):
                releases = sorted(vendors.releases([vendor], project), key=lambda r: r.version)
                since = self.table["since"][platform]
                yield from {
                    (_series(item.release), variant_of(item.release)): item
                    for item in self._items(filter(variant_of, releases), platform)
                    if item.file.sha256 and (item.file.uploaded or since) >= since
                }.values()

    def _group(self, group: Mapping[str, Any], only: Collection[str]) -> Iterator[Item]:
        for project, platform in product(group["projects"], PLATFORMS):
            if platform in group and (not only or project in only):
                since = group.get("since", self.table["since"][platform])
                items = self.available(project, platform)
                recent = [item for item in items if (item.file.uploaded or since) >= since]
                yield from _chosen(recent, group[platform])

    def _pins(self, item: Item, extra: str, platform: str | None = None) -> Iterator[Item]:
        """The newest release that each requirement on a library allows, through metapackages."""
        platform = platform or item.platform
        markers = Host((3, _PYTHON), platform).markers
        libraries = self.table["libraries"]
        for requirement in applicable(self.repository.metadata(item.file), markers, extra):
            name = normalize(requirement.name)
            if name in libraries["metapackages"]:
                for meta in self._newest(requirement, PLATFORMS[0]):
                    for wanted in sorted(requirement.extras):
                        yield from self._pins(meta, wanted, platform)
            elif name.startswith(libraries["prefix"]):
                yield from self._newest(requirement, platform)

    def _newest(self, requirement: Requirement, platform: str) -> list[Item]:
        items = self.available(normalize(requirement.name), platform)
        return [item for item in items if item.release.version in requirement.specifier][:1]
