"""All of a run's vendor sources, with their mirrors and their outages."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial

from cudaresolve import data
from cudaresolve.cache import Cache
from cudaresolve.compat.labels import known_variants, read_tag, variant_cuda
from cudaresolve.errors import InputError
from cudaresolve.index.files import File, Release, Source
from cudaresolve.index.settings import as_url
from cudaresolve.index.vendors import rows, stubs
from cudaresolve.index.vendors.network import RoutingClient
from cudaresolve.index.vendors.rows import EVERY_SOURCE, Row
from cudaresolve.index.vendors.vendor import Shelf, Vendor
from cudaresolve.net.credentials import without_credentials
from cudaresolve.net.remote import archive_at
from cudaresolve.net.workers import in_parallel
from cudaresolve.progress import Progress

_MAX_VERSIONS = 6
"""How many releases are looked up on a source that has an index for each."""


def vendor_of(source: Source) -> Vendor | None:
    """Return the vendor that a source belongs to, or None if it is not a vendor's."""
    return source.vendor if isinstance(source, Shelf) else None


def variant_of(release: Release) -> tuple[int, ...]:
    """The CUDA version that a release is labelled with, or else the one of its folder."""
    folder = release.source.variant if isinstance(release.source, Shelf) else ""
    return read_tag(release.version.local).cuda or variant_cuda(folder) or ()


class Vendors:
    """The vendor sources of one run.

    With `enabled` false, only those that the user names or declares are read. One that serves a
    third party's rebuilds is read only if it is among `third_parties`.
    """

    def __init__(
        self,
        client: RoutingClient,
        cache: Cache,
        progress: Progress,
        *,
        enabled: bool = True,
        own: Sequence[Row] = (),
        mirrors: Iterable[tuple[str, str]] = (),
        third_parties: Collection[str] = (),
    ):
        self._client, self._cache, self._progress = client, cache, progress
        replaced = {row.name for row in own}
        self.rows = [*own, *(row for row in rows.shipped() if row.name not in replaced)]
        self._mirrors = self._use_mirrors(dict(mirrors))
        self.faults: dict[str, str] = {}
        """The first thing that went wrong with each source."""
        self.named: list[Vendor] = []
        self.sole: Vendor | None = None
        """The one of `named` that is the user's main index."""
        torch_vendor = data.table("declared")["vendor"]
        self.torch_row = next(row for row in rows.shipped() if row.name == torch_vendor)
        self.declared = [self._at_its_address(row) for row in own]
        """The user's own [[tool.cudaresolve.sources]]."""
        shipped = _admitted(self.rows[len(own) :], third_parties)
        self.sources = [self._at_its_address(row) for row in shipped] if enabled else []
        """The built-in sources, which a lock can do without."""
        self._stubs: dict[str, bool] = {}
        self._listing: dict[str, list[Vendor]] = {}

    def _use_mirrors(self, mirrors: dict[str, str]) -> dict[str, str]:
        """Send the requests for each mirrored source to its mirror. Return those by name."""
        found = {}
        addresses = _addresses(self.rows, mirrors)
        for row in self.rows:
            if row.name in addresses:
                found[row.name] = self._client.adopt(addresses[row.name]).rstrip("/")
                for root in (row.url, *row.aliases):
                    self._client.mirrors[root.rstrip("/")] = found[row.name]
        return found

    def _at_its_address(self, row: Row) -> Vendor:
        return self._vendor(row, self._mirrors.get(row.name, row.url))

    def _vendor(self, row: Row, url: str, named: bool = False) -> Vendor:
        return Vendor(row, url, self._client, self._cache, self._report, named=named)

    def _report(self, name: str, why: str) -> None:
        is_declared = any(vendor.row.name == name for vendor in self.declared)
        if name not in self.faults and not is_declared:
            self.faults[name] = why
            self._progress.warn(
                f"the {name} index is unavailable, so the search goes on without it"
            )

    def outages(self) -> list[str]:
        """Return a sentence for each vendor's index that was unavailable, with the reason."""
        return [f"the {n} index was unavailable: {why}" for n, why in sorted(self.faults.items())]

    def _below_torch_index(self, url: str) -> str | None:
        row = self.torch_row
        roots = [row.url, *row.aliases, *filter(None, [self._mirrors.get(row.name)])]
        for root in roots:
            if f"{url}/".startswith(f"{root}/"):
                return url[len(root) + 1 :]
        return None

    def recognises(self, url: str) -> bool:
        """Whether a user's index or page of links is part of PyTorch's index, or a copy of one."""
        inside = self._below_torch_index(without_credentials(url)) is not None
        return url.startswith("http") and (
            inside or bool(re.search(self.torch_row.named or "", url))
        )

    def adopt(self, url: str, *, is_index: bool) -> Vendor:
        """A source for an address that it recognises."""
        kind, probe = ("index", self.torch_row.probe) if is_index else ("find-links", "")
        row = replace(self.torch_row, kind=kind, probe=probe)
        self.named.append(self._vendor(row, self._client.redirect(url), named=True))
        return self.named[-1]

    def declared_variant(self, project: str, file: File) -> str | None:
        """For a file in a release folder of PyTorch's index: not test/, not nightly/."""
        path = (
            self._below_torch_index(file.url)
            if project == data.table("declared")["project"]
            else None
        )
        folder = (path or "").rpartition("/")[0]
        return folder if variant_cuda(folder) else None

    def listing(self, project: str) -> list[Vendor]:
        """The sources that may add builds of a project."""
        if project not in self._listing:
            found = (v for v in self.sources if v.row.lists(project) and not v.row.behind_stubs)
            barred = self.torch_row if self.sole else None
            self._listing[project] = [vendor for vendor in found if vendor.row is not barred]
        return self._listing[project]

    def releases(
        self, sources: Sequence[Vendor], project: str, versions: Sequence[str] = ()
    ) -> list[Release]:
        """`versions` are those of interest, newest first."""

        def ask(vendor: Vendor) -> list[Release]:
            paths = "".join(vendor.row.paths)
            variants = self._variants() if "{variant}" in paths else ()
            wanted = versions[:_MAX_VERSIONS] if "{version}" in paths else ()
            return vendor.releases(project, wanted, variants)

        return [release for found in in_parallel(ask, sources, len(sources)) for release in found]

    def _variants(self) -> list[str]:
        """Other vendors build for the variants that PyTorch does."""
        indexes = (vendor for vendor in self.sources if vendor.row is self.torch_row)
        shelves = (r.source for v in indexes for r in v.releases(data.table("declared")["project"]))
        found = {shelf.variant for shelf in shelves if isinstance(shelf, Shelf)}
        return sorted(filter(variant_cuda, found.union(known_variants())))

    def is_stub(self, project: str, file: File) -> bool:
        """Whether this is a stub for a wheel on one of the vendors' indexes."""
        listed = any(row.behind_stubs and row.lists(project) for row in self.rows)
        if not listed or not file.filename.endswith(".tar.gz"):
            return False
        if file.url not in self._stubs:
            found = self._cache.get("stub", file.sha256 or "")
            if found is None:
                small = (file.size or 0) <= stubs.MAX_STUB
                found = small and stubs.is_stub(archive_at(self._client, file.url))
                if file.sha256:
                    self._cache.put("stub", file.sha256, found)
            self._stubs[file.url] = found
        return self._stubs[file.url]

    def behind_stubs(self, project: str, own: Sequence[Release]) -> list[Release]:
        """For each release that may be a stub, its real wheels. Nothing is fetched until needed."""

        def wheels(vendor: Vendor, release: Release) -> list[File]:
            if not any(self.is_stub(project, file) for file in release.files):
                return []
            same = (r for r in vendor.releases(project) if r.version == release.version)
            return [file for real in same for file in real.files]

        return [
            Release(project, r.version, Shelf(vendor, "", vendor.url), partial(wheels, vendor, r))
            for vendor in self.sources
            if vendor.row.behind_stubs and vendor.row.lists(project)
            for r in own
            if not any(file.is_wheel for file in r.files)
        ]

    def lost(self) -> frozenset[object]:
        """The sources that are down, and the URLs of the files that are gone."""
        vendors = [*self.named, *self.declared, *self.sources]
        down = frozenset[object](vendor for vendor in vendors if vendor.client.down)
        return down.union(*(vendor.client.gone for vendor in vendors))

    def close(self) -> None:
        """Close every vendor's client."""
        for vendor in [*self.named, *self.declared, *self.sources]:
            vendor.client.close()


def _admitted(shipped: Sequence[Row], third_parties: Collection[str]) -> list[Row]:
    offered = [row.name for row in shipped if row.third_party]
    if unknown := sorted(set(third_parties) - set(offered)):
        details = [f"known: {', '.join(offered)}"]
        raise InputError(f"no third party's index is named {unknown[0]}", details=details)
    return [row for row in shipped if not row.third_party or row.name in third_parties]


def _addresses(known: Sequence[Row], mirrors: dict[str, str]) -> dict[str, str]:
    names = [row.name for row in known]
    if unknown := sorted(mirrors.keys() - {*names, EVERY_SOURCE}):
        details = [f"known: {', '.join(names)}; or {EVERY_SOURCE}"]
        raise InputError(f"--mirror: no source is named {unknown[0]}", details=details)
    given = {name: as_url(url) for name, url in mirrors.items()}
    root = given.pop(EVERY_SOURCE, "").rstrip("/")
    return {name: f"{root}/{name}" for name in names if root} | given
