"""The user's own sources, with the vendors' beside them for those who ask."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from cudaresolve.cache import Cache
from cudaresolve.index.files import Release, Source
from cudaresolve.index.repository import Repository
from cudaresolve.index.vendors.registry import Vendors, vendor_of
from cudaresolve.net.http import Client, NetworkError


class VendorRepository(Repository):
    """A repository that can also ask the vendors."""

    def __init__(
        self,
        sources: Sequence[Source],
        client: Client,
        cache: Cache,
        vendors: Vendors,
        homes: Mapping[str, Source] | None = None,
        first_match: bool = False,
    ):
        super().__init__(sources, client, cache, homes, first_match)
        self.vendors = vendors

    def releases(self, project: str) -> list[Release]:
        """A named PyTorch index's copies of other projects count only where they are the last."""
        found, sole = super().releases(project), self.vendors.sole
        if sole and sole.client.down:
            raise NetworkError(sole.client.down)
        if not self.vendors.named or self.vendors.torch_row.lists(project):
            return found
        plain = [release for release in found if vendor_of(release.source) in (None, sole)]
        marked = (r for r in found if r.version.local or r.version.is_devrelease)
        kept = {*plain, *marked}
        return [release for release in found if release in kept] if plain else found

    def with_vendors(
        self, project: str, *, everywhere: bool, wanted: Callable[[Release], bool] = bool
    ) -> list[Release]:
        """Newest first. Unless `everywhere`, only sources that the user declared add builds.

        `wanted` picks the releases to look up on a source that has an index for each.
        """
        vendors, own = self.vendors, self.releases(project)
        if project in self.homes:
            return own
        sources = [vendor for vendor in vendors.listing(project) if everywhere or vendor.row.own]
        added = vendors.behind_stubs(project, own)
        if sources:
            finals = (r.version.public for r in own if not r.version.is_prerelease and wanted(r))
            added += vendors.releases(sources, project, list(dict.fromkeys(finals)))
        return sorted(own + added, key=lambda r: r.version, reverse=True) if added else own
