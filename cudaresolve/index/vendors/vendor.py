"""One vendor source: which of its pages list a project, and their files as releases."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from urllib.parse import unquote, urljoin

from cudaresolve.cache import Cache
from cudaresolve.compat.labels import known_variants, variant_cuda
from cudaresolve.index import sources
from cudaresolve.index.files import File, Release
from cudaresolve.index.pages import Pages
from cudaresolve.index.pages import Row as FileRow
from cudaresolve.index.vendors import github
from cudaresolve.index.vendors.network import RoutingClient, VendorClient
from cudaresolve.index.vendors.rows import Row
from cudaresolve.net.http import NetworkError
from cudaresolve.net.workers import in_parallel

Page = tuple[str, list[FileRow]]
_FOLDER = re.compile(r"cu\d+|cpu")


@dataclass(unsafe_hash=True)
class Shelf:
    """The files that a source keeps for one variant. Two shelves can hold one file name."""

    vendor: Vendor
    variant: str
    url: str

    def releases(self, project: str) -> list[Release]:
        return [release for release in self.vendor.releases(project) if release.source == self]


class Vendor:
    """`named` is true where the user gave its address as an index or a page of links."""

    def __init__(
        self,
        row: Row,
        url: str,
        router: RoutingClient,
        cache: Cache,
        report: Callable[[str, str], None],
        *,
        named: bool = False,
    ):
        self.row = row
        self.named = named
        self.client = VendorClient(
            router,
            partial(report, row.name),
            forbids_absent=row.probe is not None,
            is_optional=not (row.own or named),
        )
        url = self.client.adopt(url)
        self.url = url if row.kind == "find-links" else f"{url.rstrip('/')}/"
        self._router = router
        self._cache = cache
        self._pages = Pages(self.client, cache)
        self._read: dict[str, Page] = {}
        self._found: dict[object, list[Release]] = {}
        self._locks: dict[object, threading.Lock] = {}

    def releases(
        self, project: str, versions: Sequence[str] = (), variants: Sequence[str] = ()
    ) -> list[Release]:
        """Empty where it is down. `versions` and `variants` fill the blanks in its paths."""
        key = (project, *versions)
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._found:
                try:
                    self._found[key] = self._list(project, versions, variants)
                except NetworkError as error:
                    self.client.give_up(error.message)
                    self._found[key] = []
        return self._found[key]

    def _list(
        self, project: str, versions: Sequence[str], variants: Sequence[str]
    ) -> list[Release]:
        pages = self._pages_of(project, versions, variants)
        if not self._answers():
            raise NetworkError(self.client.forbidden or f"{self.url} lists no files")
        shelves: dict[str, dict[str, FileRow]] = {}
        for base, rows in pages:
            for row in rows:
                try:
                    url = self._router.redirect(urljoin(base, row[1]))
                except ValueError:
                    continue
                folder = url.rpartition("/")[0].rpartition("/")[2]
                variant = folder if _FOLDER.fullmatch(folder) else ""
                if self._takes(project, row[0], variant):
                    shelves.setdefault(variant, {})[url] = [row[0], url, *row[2:]]
        return [
            replace(release, load=partial(self._claim, release))
            for variant, held in shelves.items()
            for release in sources.group(project, self._shelf(variant), self.url, held.values())
        ]

    def _takes(self, project: str, filename: str, variant: str) -> bool:
        if self.named or self.row.own:
            return True
        if self.row.kind == "variants" and not variant and project not in self.row.shared:
            return False  # Old CPU builds, and the folders for other makers' GPUs.
        return filename.endswith(".whl") and ("+" in filename or not self.row.tagged_only)

    def _shelf(self, variant: str) -> Shelf:
        below = variant and self.row.kind == "variants"
        return Shelf(self, variant, f"{self.url}{variant}/" if below else self.url)

    def _claim(self, release: Release) -> list[File]:
        self._router.owners.update((file.url, self.client) for file in release.files)
        return release.files

    def _answers(self) -> bool:
        """A source that hides absent pages behind 403 is up only if it shows some page."""
        probe = self.row.probe
        if probe is None or any(rows for _, rows in list(self._read.values())):
            return True
        by_variant = self.row.kind == "variants"
        pages = self._variant_pages(probe) if by_variant else [self._page(probe)]
        return any(rows for _, rows in pages)

    def _pages_of(
        self, project: str, versions: Sequence[str], variants: Sequence[str]
    ) -> list[Page]:
        row = self.row
        if row.kind == "github":
            return [(self.url, github.assets(self.url[:-1], self.client, self._cache))]
        if row.kind == "find-links":
            return [self._page("")]
        if row.kind == "variants":
            return self._variant_pages(f"{project}/")
        if row.kind == "pages":
            links = self._page(row.probe or "")[1]
            return self._all(k[1] for k in links if re.fullmatch(row.follow or "", unquote(k[1])))
        return self._all(self._paths(project, versions, variants))

    def _paths(self, project: str, versions: Sequence[str], variants: Sequence[str]) -> list[str]:
        """Its row's paths, with their blanks filled in every way."""
        floor = variant_cuda(self.row.since or "") or (0, 0)
        recent = [name for name in variants if (variant_cuda(name) or (0, 0)) >= floor]
        found = []
        for path in self.row.paths:
            each_version = versions if "{version}" in path else [""]
            each_variant = recent if "{variant}" in path else [""]
            for version, variant in product(each_version, each_variant):
                found.append(path.format(project=project, version=version, variant=variant))
        return found

    def _variant_pages(self, path: str) -> list[Page]:
        """One page mixes all variants. A mirror without such pages is read folder by folder."""
        mixed = self._page(path)
        if mixed[1] or self._page(self.row.probe or "")[1]:
            return [mixed]
        listed = [link[1].rstrip("/").rpartition("/")[2] for link in self._page("")[1]]
        folders = list(filter(_FOLDER.fullmatch, listed)) or known_variants()
        return self._all(f"{folder}/{path}" for folder in folders)

    def _all(self, paths: Iterable[str]) -> list[Page]:
        return in_parallel(self._page, paths, 16)

    def _page(self, path: str) -> Page:
        with self._locks.setdefault(path, threading.Lock()):
            if path not in self._read:
                try:
                    self._read[path] = self._pages.read(self.url + path)
                except NetworkError as error:
                    raise self.client.give_up(error.message) from error
        return self._read[path]
