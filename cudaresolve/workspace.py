"""The services that one run shares: cache, network, sources and catalog."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from cudaresolve.build.sources import Sources
from cudaresolve.cache import Cache, default_cache_dir
from cudaresolve.catalog.catalog import Catalog
from cudaresolve.catalog.database import active_database, set_aside
from cudaresolve.index import settings as index_settings
from cudaresolve.index.files import Source
from cudaresolve.index.pages import Pages
from cudaresolve.index.settings import IndexOptions, as_url
from cudaresolve.index.sources import FindLinks, SimpleIndex
from cudaresolve.index.vendors.network import RoutingClient
from cudaresolve.index.vendors.registry import Vendors
from cudaresolve.index.vendors.repository import VendorRepository
from cudaresolve.net.budget import Budget
from cudaresolve.progress import Progress
from cudaresolve.settings import Settings

if TYPE_CHECKING:
    from cudaresolve.exports.releases import Exports


class Workspace:
    """The services of one run, as a context manager.

    `from_files` are the index options that the input files state.
    """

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
        configured = index_settings.pip_options(pip)
        network = index_settings.pip_network(pip, self.stated.over(configured), settings.offline)
        self.client = RoutingClient(network)
        credentials = self.client.credentials
        self.options = self.stated.over(configured.with_urls(credentials.hide_path))
        self.cache = Cache(settings.cache_dir or default_cache_dir(), credentials.identity)
        self.pages = Pages(self.client, self.cache)
        self.budget = Budget(settings.max_download)
        self.vendors = Vendors(
            self.client,
            self.cache,
            self.progress,
            enabled=settings.vendor_indexes and not self.options.no_index,
            own=settings.sources,
            mirrors=settings.mirrors,
            third_parties=settings.third_parties,
        )
        self.repository = self._repository()
        self.sources = Sources(self.repository, self.budget, self.progress, self.cache.folder)
        for folder in set_aside(self.cache.folder):
            self.progress.warn(
                f"the database that `db update` installed is of an older format, so it was set"
                f" aside in {folder}; the shipped one is used"
            )
        database = active_database(self.cache.folder)
        self.catalog = Catalog(
            database, self.cache, self.repository, self.sources, self.progress, self.budget
        )

    @cached_property
    def exports(self) -> Exports:
        """The reader of releases' modules and names, which most runs never need."""
        from cudaresolve.exports.releases import Exports

        return Exports(self.repository, self.cache)

    def _repository(self) -> VendorRepository:
        options, vendors = self.options, self.vendors
        indexes = {url: self._source(url, is_index=True) for url in options.indexes}
        sources = list(indexes.values())
        if vendors.named and sources[0] is vendors.named[0] and not options.first_match:
            vendors.sole = vendors.named[0]
        sources += [self._source(url, is_index=False) for url in options.find_links]
        for url in {url for _, url in options.homes} - indexes.keys():
            indexes[url] = self._source(url, is_index=True)
        homes = {project: indexes[url] for project, url in options.homes}
        return VendorRepository(
            sources, self.client, self.cache, vendors, homes, options.first_match
        )

    def _source(self, location: str, *, is_index: bool) -> Source:
        url = self.client.adopt(as_url(location))
        if self.vendors.recognises(self.client.credentials.expand(url)):
            return self.vendors.adopt(url, is_index=is_index)
        return SimpleIndex(url, self.pages) if is_index else FindLinks(url, self.pages)

    def __enter__(self) -> Workspace:
        return self

    def __exit__(self, *error: object) -> None:
        # What a thread that still runs finds in a deleted source must not be kept.
        self.cache.close()
        self.repository.close()
        self.sources.close()
        self.vendors.close()
        self.client.close()
