"""The user's own sources, with the vendors' beside them for those who ask."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from cudaresolve.cache import Cache
from cudaresolve.index.files import Release, Source
from cudaresolve.index.lineup import Lineup
from cudaresolve.index.repository import Repository
from cudaresolve.index.vendors.registry import Vendors, vendor_of
from cudaresolve.index.vendors.vendor import Vendor
from cudaresolve.net.http import Client, NetworkError


class VendorRepository(Repository):
    """A repository that can also ask the vendors."""

    def __init__(self, lineup: Lineup, client: Client, cache: Cache, vendors: Vendors):
        super().__init__(lineup, client, cache)
        self.vendors = vendors

    def _listed(self, project: str) -> list[Release]:
        declared = self._declared_for(project)
        found = [release for vendor in declared for release in vendor.releases(project)]
        self._require_up(declared)
        # A wildcard also matches projects that its source was never meant to have.
        if found or any(project in vendor.row.projects for vendor in declared):
            return found
        found = super()._listed(project)
        self._require_up([self.vendors.sole])
        return self._without_stale_copies(project, found)

    def _declared_for(self, project: str) -> list[Vendor]:
        """The user's own [[tool.cudaresolve.sources]] that list a project."""
        if project in self.homes:
            return []
        return [vendor for vendor in self.vendors.declared if vendor.row.lists(project)]

    def _require_up(self, vendors: Sequence[Vendor | None]) -> None:
        """Another source may hold a stranger's project of the same name, so none stands in."""
        for vendor in vendors:
            if vendor and vendor.client.down:
                raise NetworkError(vendor.client.down)

    def _without_stale_copies(self, project: str, found: list[Release]) -> list[Release]:
        """A named PyTorch index's copies of other projects count only where they are the last."""
        vendors = self.vendors
        if not vendors.named or vendors.torch_row.lists(project):
            return found
        plain = {release for release in found if vendor_of(release.source) in (None, vendors.sole)}
        if not plain:
            return found
        return [r for r in found if r in plain or r.version.local or r.version.is_devrelease]

    def _is_from(self, release: Release, source: Source) -> bool:
        return source in (release.source, vendor_of(release.source))

    def searched_for(self, project: str) -> list[str]:
        """The addresses at which a project is looked for."""
        declared = self._declared_for(project)
        if any(project in vendor.row.projects for vendor in declared):
            return [vendor.url for vendor in declared]
        return [*(vendor.url for vendor in declared), *super().searched_for(project)]

    def with_vendors(
        self, project: str, *, everywhere: bool, wanted: Callable[[Release], bool] = bool
    ) -> list[Release]:
        """Newest first. Unless `everywhere`, vendors add only the wheels that stubs stand for.

        `wanted` picks the releases to look up on a source that has an index for each.
        """
        vendors, own = self.vendors, self.releases(project)
        if self._is_tied(project, own):
            return own
        added = vendors.behind_stubs(project, own)
        if everywhere and (sources := vendors.listing(project)):
            finals = (r.version.public for r in own if not r.version.is_prerelease and wanted(r))
            added += vendors.releases(sources, project, list(dict.fromkeys(finals)))
        return sorted(own + added, key=lambda r: r.version, reverse=True) if added else own

    def _is_tied(self, project: str, own: list[Release]) -> bool:
        """Whether the user has given this very project a source, which is then the only one."""
        declared = self._declared_for(project)
        if project in self.homes or any(project in vendor.row.projects for vendor in declared):
            return True
        given = [*declared, self._lineup.favourites.get(project)]
        return bool(own) and any(source and self._is_from(own[0], source) for source in given)
