"""The services that one run shares: cache, network, sources and catalog."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

from cudaresolve.cache import Cache, default_cache_dir
from cudaresolve.catalog.catalog import DEFAULT_BUDGET, Catalog
from cudaresolve.catalog.database import active_database
from cudaresolve.index import settings as index_settings
from cudaresolve.index.files import Source
from cudaresolve.index.pages import Pages
from cudaresolve.index.settings import IndexOptions, as_url
from cudaresolve.index.sources import FindLinks, SimpleIndex
from cudaresolve.progress import Progress
from cudaresolve.text import is_true
from cudaresolve.vendors.network import RoutingClient
from cudaresolve.vendors.registry import Vendors
from cudaresolve.vendors.repository import VendorRepository
from cudaresolve.vendors.rows import Row


def _vendors_allowed() -> bool:
    """The variable speaks for a whole machine, so it binds callers of the API too."""
    return not is_true(os.environ.get("CUDARESOLVE_NO_VENDOR_INDEXES", ""))


@dataclass(frozen=True)
class Settings:
    """Where packages come from, and what a run may fetch."""

    index: IndexOptions = field(default_factory=IndexOptions)
    offline: bool = False
    cache_dir: Path | None = None
    max_download: int = DEFAULT_BUDGET
    """How many bytes of wheels may be downloaded in order to measure them."""
    vendor_indexes: bool = field(default_factory=_vendors_allowed)
    mirrors: tuple[tuple[str, str], ...] = ()
    """Pairs of a vendor source's name and the URL to use for it. ``all`` names every source."""
    sources: tuple[Row, ...] = ()
    """The user's own vendor sources."""


class Workspace:
    """Use it as a context manager. `from_files` are the index options in requirements files."""

    def __init__(
        self,
        settings: Settings,
        from_files: IndexOptions | None = None,
        progress: Progress | None = None,
    ):
        self.settings = settings
        self.progress = progress or Progress()
        self.commits: dict[str, str] = {}
        """For each git URL that names no commit: the one that is, or is to be, used."""
        pip = index_settings.pip_configuration()
        self.stated = settings.index.over(from_files or IndexOptions())
        """The options given for this run, without those of pip's configuration."""
        self.options = self.stated.over(index_settings.pip_options(pip))
        self.cache = Cache(settings.cache_dir or default_cache_dir())
        self.client = RoutingClient(index_settings.pip_network(pip, self.options, settings.offline))
        self.pages = Pages(self.client, self.cache)
        self.vendors = Vendors(
            self.client,
            self.cache,
            self.progress,
            enabled=settings.vendor_indexes and not self.options.no_index,
            own=settings.sources,
            mirrors=settings.mirrors,
        )
        sources = [self._source(as_url(url), is_index=True) for url in self.options.indexes]
        if self.vendors.named and sources[0] is self.vendors.named[0]:
            self.vendors.sole = self.vendors.named[0]
        sources += [self._source(as_url(url), is_index=False) for url in self.options.find_links]
        self.repository = VendorRepository(sources, self.client, self.cache, self.vendors)
        self.catalog = Catalog(
            active_database(self.cache.folder),
            self.cache,
            self.repository,
            self.progress,
            settings.max_download,
        )

    def _source(self, url: str, *, is_index: bool) -> Source:
        if self.vendors.recognises(url):
            return self.vendors.adopt(url, is_index=is_index)
        return SimpleIndex(url, self.pages) if is_index else FindLinks(url, self.pages)

    def __enter__(self) -> Workspace:
        return self

    def __exit__(self, *error: object) -> None:
        self.repository.close()
        self.vendors.close()
        self.client.close()
        self.cache.close()
