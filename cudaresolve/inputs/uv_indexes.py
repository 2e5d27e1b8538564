"""The indexes that uv's settings name, in the order in which uv searches them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from cudaresolve.errors import InputError
from cudaresolve.index.settings import IndexOptions, Traits
from cudaresolve.inputs.pyproject import Table, part, tables, with_login
from cudaresolve.inputs.uv_config import Layer
from cudaresolve.paths import path_from


class Index(NamedTuple):
    """One [[tool.uv.index]], or an address in one of the older settings."""

    traits: Traits
    name: str = ""
    is_explicit: bool = False
    is_default: bool = False
    exclude_newer: object = None

    @property
    def url(self) -> str:
        """Its address, with any variables that hold its login."""
        return self.traits.url


def named_in(layer: Layer) -> list[Index]:
    """The entries of one layer's `index`, in its order."""
    entries = tables(layer.table.get("index", []), "index", layer.file)
    return [_index(entry, layer) for entry in entries]


def _index(entry: Table, layer: Layer) -> Index:
    name, url = (part(entry, key, str, layer.file) for key in ("name", "url"))
    if not url:
        raise InputError(f"{layer.file}: the index {name!r} has no url")
    codes = part(entry, "ignore-error-codes", list, layer.file)
    if not all(isinstance(code, int) for code in codes):
        raise InputError(f"{layer.file}: ignore-error-codes must be a list of numbers")
    traits = Traits(
        with_login(_address(url, layer), "UV_INDEX", name),
        is_flat=entry.get("format") == "flat",
        ignored_codes=tuple(codes),
        needs_login=entry.get("authenticate") == "always",
        is_personal=layer.is_personal,
        origin=layer.file,
    )
    return Index(
        traits,
        name,
        is_explicit=part(entry, "explicit", bool, layer.file),
        is_default=part(entry, "default", bool, layer.file),
        exclude_newer=entry.get("exclude-newer"),
    )


def _address(text: str, layer: Layer) -> str:
    is_url = "://" in text or text.startswith(("file:", "${"))
    return text if is_url else path_from(layer.folder / text)


def _listed(layers: Sequence[Layer], key: str) -> list[Traits]:
    """The addresses in one of the settings that pip has too."""
    found = []
    for layer in layers:
        if key == "index-url":
            texts = [part(layer.table, key, str, layer.file)]
        else:
            texts = part(layer.table, key, list, layer.file)
        for text in filter(None, texts):
            url = _address(str(text), layer)
            found.append(Traits(url, is_personal=layer.is_personal, origin=layer.file))
    return found


def every_index(layers: Sequence[Layer]) -> list[Index]:
    """All of them in order. Of two with one name, the stronger layer's stands."""
    stated = [index for layer in layers for index in named_in(layer)]
    found: list[Index] = []
    for index in stated:
        # A variable may give just the name of an index that a file defines.
        if meant := [other for other in stated if other.name == index.url]:
            index = meant[0]._replace(is_explicit=False, is_default=index.is_default)
        if not index.name or index.name not in [other.name for other in found]:
            found.append(index)
    found += [Index(traits) for traits in _listed(layers, "extra-index-url")]
    found += [Index(traits, is_default=True) for traits in _listed(layers, "index-url")]
    return found


def search_options(layers: Sequence[Layer], strategy: str) -> IndexOptions:
    """Where uv looks for a project that has no source of its own."""
    every, links = every_index(layers), _listed(layers, "find-links")
    extra = [index.url for index in every if not (index.is_explicit or index.is_default)]
    default = next((index for index in every if index.is_default), None)
    main = default.url if default else None
    is_closed = bool(default and default.is_explicit)
    if is_closed:
        # A default index that is explicit only takes the public one away.
        main = extra.pop() if extra else None
    return IndexOptions(
        index_url=main,
        extra_index_urls=tuple(extra),
        find_links=tuple(traits.url for traits in links),
        no_index=is_closed and not main,
        first_match=bool(extra) and strategy == "first-index",
        in_order=bool(extra) and strategy == "unsafe-first-match",
        traits=(*(index.traits for index in every), *links),
    )
