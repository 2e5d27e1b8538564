"""The services that one run shares: cache, network, sources and catalog."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from cudaresolve.build.sources import Sources
from cudaresolve.cache import Cache, default_cache_dir
from cudaresolve.catalog.catalog import Catalog
from cudaresolve.catalog.database import active_database, set_aside
from cudaresolve.index import opening
from cudaresolve.index.pages import Pages
from cudaresolve.index.settings import IndexOptions, Traits
from cudaresolve.index.vendors.network import RoutingClient
from cudaresolve.index.vendors.registry import Vendors
from cudaresolve.net.budget import Budget
from cudaresolve.progress import Attempting, Progress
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
        pip = settings.pip()
        stated = settings.index.over(from_files or IndexOptions()).set_by(Traits.origin)
        self.client = RoutingClient(pip.network(stated, settings.offline))
        credentials = self.client.credentials
        searched = opening.without_retired(stated.over(pip.options()), self.progress)
        searched = opening.with_paths_hidden(searched, credentials)
        self.options = searched.in_pips_terms()
        """Every source of this run, as an installer has to be told."""
        self.stated = opening.for_a_lock(stated, searched)
        """The options given for this run, without those of the user's own configuration."""
        # Build tools are kept in the cache, and are started from other folders.
        folder = (settings.cache_dir or default_cache_dir()).absolute()
        self.cache = Cache(folder, credentials.identity)
        self.pages = Pages(self.client, self.cache)
        self.budget = Budget(settings.max_download)
        self.vendors = Vendors(
            self.client,
            self.cache,
            self.progress,
            enabled=settings.vendor_indexes and not searched.no_index,
            own=() if searched.no_index else settings.sources,
            mirrors=settings.mirrors,
            third_parties=settings.third_parties,
        )
        self.repository = opening.open_repository(searched, self.pages, self.cache, self.vendors)
        self.sources = Sources(
            self.repository, self.budget, self.progress, self.cache.folder, settings.python
        )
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

    @contextmanager
    def quietly(self, passes_warnings: bool = False) -> Iterator[None]:
        """Last while a lock is attempted whose refusal the user need not hear of."""
        outer, self.progress = self.progress, Attempting(self.progress, passes_warnings)
        try:
            yield
        finally:
            self.progress = outer

    def __enter__(self) -> Workspace:
        return self

    def __exit__(self, *error: object) -> None:
        # What a thread that still runs finds in a deleted source must not be kept.
        self.cache.close()
        self.repository.close()
        self.sources.close()
        self.vendors.close()
        self.client.close()
