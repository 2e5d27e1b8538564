"""Where to look for packages: flags first, then requirements files, then pip's configuration."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from cudaresolve.errors import InputError
from cudaresolve.index import _public

if TYPE_CHECKING:
    from cudaresolve.index.corrections import Correction

_LIKE_A_SERVER = re.compile(r"https?:|[^/\\]*@|[\w-]{2,}(\.[\w-]+)*:[^/\\]|[\w-]+(\.[\w-]+)+/")


@dataclass(frozen=True)
class Traits:
    """What is known of one address beyond the address itself."""

    url: str
    is_flat: bool = False
    """Whether it is one page or folder of files, although it is given as an index."""
    ignored_codes: tuple[int, ...] = ()
    """The HTTP statuses that mean, from this index, that it lacks a project."""
    needs_login: bool = False
    """Whether it must not be asked without a login, as it would answer with the public files."""
    is_personal: bool = False
    """Whether it comes from the user's own configuration, and not from files that are shared."""
    origin: str = field(default="an option", repr=False, compare=False)
    """Where it is set, in words."""


@dataclass(frozen=True)
class IndexOptions:
    """Where to look for packages: pip's options, and then what uv and Poetry add to those."""

    index_url: str | None = None
    extra_index_urls: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    trusted_hosts: tuple[str, ...] = ()
    no_index: bool = False
    pre: bool = False
    homes: tuple[tuple[str, str], ...] = ()
    """Pairs of a project and the only source that it may come from."""
    first_match: bool = False
    """Whether each other project comes from the first index that has it, extra ones first."""
    in_order: bool = False
    """Whether every release of one index is tried before any of the next, extra ones first."""
    favourites: tuple[tuple[str, str], ...] = ()
    """Pairs of a project and a source that is its only one, so long as that has the project."""
    traits: tuple[Traits, ...] = ()
    corrections: tuple[Correction, ...] = ()

    def over(self, other: IndexOptions) -> IndexOptions:
        """These options, with `other` supplying what they leave open."""
        return IndexOptions(
            index_url=self.index_url or other.index_url,
            extra_index_urls=_joined(self.extra_index_urls, other.extra_index_urls),
            find_links=_joined(self.find_links, other.find_links),
            trusted_hosts=_joined(self.trusted_hosts, other.trusted_hosts),
            no_index=self.no_index or other.no_index,
            pre=self.pre or other.pre,
            homes=tuple(dict(other.homes + self.homes).items()),
            first_match=self.first_match or other.first_match,
            in_order=self.in_order or other.in_order,
            favourites=tuple(dict(other.favourites + self.favourites).items()),
            traits=_joined(self.traits, other.traits),
            corrections=_joined(self.corrections, other.corrections),
        )

    def with_urls(self, change: Callable[[str], str]) -> IndexOptions:
        """These options, with each address put through `change`."""
        return replace(
            self,
            index_url=self.index_url and change(self.index_url),
            extra_index_urls=tuple(map(change, self.extra_index_urls)),
            find_links=tuple(map(change, self.find_links)),
            homes=tuple((project, change(url)) for project, url in self.homes),
            favourites=tuple((project, change(url)) for project, url in self.favourites),
            traits=tuple(replace(one, url=change(one.url)) for one in self.traits),
        )

    def in_pips_terms(self) -> IndexOptions:
        """These options with each flat index as what pip calls it: a page of links."""
        flat = {one.url for one in self.traits if one.is_flat}
        extra = [url for url in self.extra_index_urls if url not in flat]
        links = [url for url in [*self.extra_index_urls, self.index_url] if url and url in flat]
        main, no_index = self.index_url, self.no_index
        if main in flat:
            main = extra.pop() if extra else None
            no_index = no_index or not main
        return replace(
            self,
            index_url=main,
            extra_index_urls=tuple(extra),
            find_links=_joined(self.find_links, tuple(links)),
            no_index=no_index,
        )

    def traits_of(self, url: str) -> Traits:
        """What the strongest of the places that name an address says of it."""
        return next((one for one in self.traits if one.url == url), Traits(url))

    @property
    def personal(self) -> set[str]:
        """The addresses that only the user's own configuration names."""
        shared = {one.url for one in self.traits if not one.is_personal}
        return {one.url for one in self.traits} - shared

    @property
    def indexes(self) -> list[str]:
        """The indexes to search, in order of preference."""
        if self.no_index:
            return []
        main, extra = (self.index_url or default_index(),), self.extra_index_urls
        extra_first = self.first_match or self.in_order
        return list(_joined(extra, main) if extra_first else _joined(main, extra))

    def set_by(self, origin: str) -> IndexOptions:
        """These options, with `origin` as the place of each address that has none yet."""
        known = {one.url for one in self.traits}
        urls = [self.index_url, *self.extra_index_urls, *self.find_links]
        added = tuple(Traits(url, origin=origin) for url in urls if url and url not in known)
        return replace(self, traits=self.traits + added)


def _joined[Item](first: tuple[Item, ...], second: tuple[Item, ...]) -> tuple[Item, ...]:
    return tuple(dict.fromkeys(first + second))


def default_index() -> str:
    """The address of the public index, with its final slash."""
    return _public.URL


def is_public(url: str) -> bool:
    """Whether this is the address of the public index."""
    return url.rstrip("/") == _public.URL.rstrip("/")


def as_url(location: str) -> str:
    """Return a URL as it is, or a path as a file: URL. One that starts with a variable is a URL."""
    if location.startswith(("https://", "http://", "file:", "${")):
        return location
    if "://" in location:
        scheme = re.split(r"[^\w+.-]", location.partition("://")[0])[-1]
        raise InputError(f"{scheme}: is not a kind of URL that can be read")
    path = Path(os.path.expanduser(location))
    if _LIKE_A_SERVER.match(location) and not os.path.exists(path):
        raise InputError(
            "an address has no scheme, and there is no such path",
            hints=["start a URL with https://"],
        )
    return path.absolute().as_uri()
