"""From index options to the sources that a run searches."""

from __future__ import annotations

from dataclasses import replace
from urllib.parse import urlsplit

from cudaresolve import data
from cudaresolve.cache import Cache
from cudaresolve.index.files import Source
from cudaresolve.index.lineup import Lineup
from cudaresolve.index.pages import Pages
from cudaresolve.index.settings import IndexOptions, as_url
from cudaresolve.index.sources import FindLinks, SimpleIndex
from cudaresolve.index.vendors.registry import Vendors
from cudaresolve.index.vendors.repository import VendorRepository
from cudaresolve.net.credentials import HIDDEN, Credentials, bare
from cudaresolve.progress import Progress


def without_retired(options: IndexOptions, progress: Progress) -> IndexOptions:
    """The options without the extra indexes that are known to have closed for good."""
    retired = {row["server"]: row["why"] for row in data.table("sources")["retired"]}
    kept = []
    for url in options.extra_index_urls:
        server = urlsplit(bare(url)).netloc if url.startswith("http") else ""
        if server in retired:
            origin = options.traits_of(url).origin
            progress.warn(f"skipping {server}, which {origin} names: {retired[server]}")
        else:
            kept.append(url)
    return replace(options, extra_index_urls=tuple(kept))


def with_paths_hidden(options: IndexOptions, credentials: Credentials) -> IndexOptions:
    """An address from the user's own configuration may have a token in its path."""
    personal = options.personal
    return options.with_urls(lambda url: credentials.hide_path(url) if url in personal else url)


def for_a_lock(stated: IndexOptions, searched: IndexOptions) -> IndexOptions:
    """Those of the `stated` options that were searched, and that a lock may repeat."""
    shown = {searched.index_url, *searched.extra_index_urls, *searched.find_links}
    shown = {url for url in shown if url and not HIDDEN.search(url)}
    return replace(
        stated,
        index_url=stated.index_url if stated.index_url in shown else None,
        extra_index_urls=tuple(url for url in stated.extra_index_urls if url in shown),
        find_links=tuple(url for url in stated.find_links if url in shown),
    ).in_pips_terms()


def open_repository(
    options: IndexOptions, pages: Pages, cache: Cache, vendors: Vendors
) -> VendorRepository:
    """The repository that searches these options' sources. Nothing is fetched yet."""
    client = pages.client

    def source(location: str, *, is_flat: bool = False) -> Source:
        traits, url = options.traits_of(location), client.adopt(as_url(location))
        is_flat = is_flat or traits.is_flat
        if vendors.recognises(client.credentials.expand(url)):
            return vendors.adopt(url, is_index=not is_flat)
        return FindLinks(url, pages, traits) if is_flat else SimpleIndex(url, pages, traits)

    lineup = Lineup(
        first_match=options.first_match,
        in_order=options.in_order,
        corrections=options.corrections,
    )
    searched = {url: source(url) for url in options.indexes}
    lineup.indexes = list(searched.values())
    is_ordered = options.first_match or options.in_order
    if vendors.named and lineup.indexes[0] is vendors.named[0] and not is_ordered:
        vendors.sole = vendors.named[0]
    links = {url: source(url, is_flat=True) for url in options.find_links}
    lineup.links = list(links.values())
    known = links | searched
    for project, url in (*options.homes, *options.favourites):
        if url not in known:
            known[url] = source(url)
        if (project, url) in options.homes:
            lineup.homes[project] = known[url]
        elif known[url] not in vendors.named:
            # PyTorch's pages hold the maker's own builds, so no stranger's is set against them.
            lineup.favourites[project] = known[url]
    return VendorRepository(lineup, client, cache, vendors)
