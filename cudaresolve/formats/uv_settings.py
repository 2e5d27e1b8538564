"""Those of uv's settings that hold for a whole project: its indexes, and which files count."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any, NamedTuple

from cudaresolve.errors import InputError
from cudaresolve.files import read_toml
from cudaresolve.formats.input_project import Project, Table, part, tables, with_login
from cudaresolve.formats.stated import Inputs
from cudaresolve.index.settings import IndexOptions
from cudaresolve.names import normalize

_SUPPORTED: dict[str, list[object]] = {
    "resolution": ["highest"],
    "index-strategy": ["first-index", "unsafe-best-match"],
    "dependency-metadata": [[]],
}
_HOURS = {"h": 1, "d": 24, "w": 168}
_SPAN = re.compile(r"(\d{1,5}) ?(h|d|w)(?:ours?|rs?|ays?|eeks?)?[ ,]*", re.IGNORECASE)


class Layer(NamedTuple):
    """The settings in one file."""

    table: Table
    file: str


class Index(NamedTuple):
    """One [[tool.uv.index]]."""

    name: str
    url: str
    is_explicit: bool = False
    is_default: bool = False
    is_flat: bool = False


def _address(text: str, layer: Layer) -> str:
    is_url = "://" in text or text.startswith(("file:", "${"))
    return text if is_url else os.path.relpath(Path(layer.file).parent / text)


def indexes(layer: Layer) -> Iterator[Index]:
    """The indexes that one file names, in its order."""
    for entry in tables(layer.table.get("index", []), "index", layer.file):
        name, url = (part(entry, key, str, layer.file) for key in ("name", "url"))
        if not url:
            raise InputError(f"{layer.file}: the index {name!r} has no url")
        explicit, default = (part(entry, key, bool, layer.file) for key in ("explicit", "default"))
        url = with_login(_address(url, layer), "UV_INDEX", name)
        yield Index(name, url, explicit, default, entry.get("format") == "flat")
    for url in part(layer.table, "extra-index-url", list, layer.file):
        yield Index("", _address(str(url), layer))
    if url := part(layer.table, "index-url", str, layer.file):
        yield Index("", _address(url, layer), is_default=True)


def _from_variables() -> Layer:
    """A lock then names each variable, and not its value, which may hold a token."""
    entries = []
    for key in ("UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL"):
        if value := os.environ.get(key):
            if not re.fullmatch(r"(https?|file)://\S+", value):
                hint = "put the indexes in [[tool.uv.index]], or in uv.toml"
                raise InputError(f"{key} can be read only where it is one URL", hints=[hint])
            is_default = key in ("UV_DEFAULT_INDEX", "UV_INDEX_URL")
            entries.append({"url": f"${{{key}}}", "default": is_default})
    return Layer({"index": entries}, "the environment")


class UvSettings:
    """The settings of a workspace's root, of its uv.toml, and of the user's own uv.toml."""

    def __init__(self, root: Project):
        config = os.environ.get("APPDATA" if os.name == "nt" else "XDG_CONFIG_HOME")
        own, users = root.folder / "uv.toml", Path(config or Path.home() / ".config", "uv/uv.toml")
        # As in uv, a uv.toml takes the place of the settings in the pyproject.toml beside it.
        self._layers = [_from_variables(), Layer(root.tool("uv"), root.file)]
        if os.path.isfile(own):
            self._layers[1] = Layer(read_toml(own), os.path.relpath(own))
        if os.path.isfile(users):
            self._layers.append(Layer(read_toml(users), str(users)))

    def value(self, key: str, kind: type) -> Any:
        """A setting. Lists are joined, and otherwise the nearest file decides."""
        found = [part(t, key, kind, file) for t, file in self._layers if key in t]
        return [item for items in found for item in items] if kind is list else [*found, kind()][0]

    def apply(self, inputs: Inputs) -> None:
        """Add them to `inputs`, or refuse one that changes the result and cannot be followed."""
        for table, file in self._layers:
            for key in (k for k in _SUPPORTED if k in table and table[k] not in _SUPPORTED[k]):
                value = f' = "{table[key]}"' if isinstance(table[key], str) else ""
                raise InputError(f"{file}: uv's setting {key}{value} is not supported")
            for name, cutoff in part(table, "exclude-newer-package", dict, file).items():
                if cutoff is not False:
                    raise InputError(f"{file}: exclude-newer-package for {name} is not supported")
                inputs.warnings.append(f"{file}: exclude-newer holds for {name} too, unlike in uv")
            if table.get("exclude-newer"):
                inputs.exclude_newer = inputs.exclude_newer or _moment(table["exclude-newer"], file)
        inputs.index = inputs.index.over(self._index_options())
        for key, option in (("no-binary", "no-binary"), ("no-build", "only-binary")):
            names = [":all:"] if self.value(key, bool) else self.value(f"{key}-package", list)
            inputs.restrict(option, " ".join(map(str, names)))
        if self.value("prerelease", str) == "disallow":
            inputs.restrict("only-final", ":all:")

    def ignores_source(self, name: str) -> bool:
        """Whether uv is told to pass over a project's entry in [tool.uv.sources]."""
        named = (normalize(str(one)) for one in self.value("no-sources-package", list))
        return self.value("no-sources", bool) or name in named

    def _index_options(self) -> IndexOptions:
        every = [index for layer in self._layers for index in indexes(layer)]
        searched = [index for index in every if not (index.is_explicit or index.is_flat)]
        default = next((index.url for index in searched if index.is_default), None)
        extra = [index.url for index in searched if not index.is_default]
        is_closed = not default and any(index.is_default for index in every)
        links = [index.url for index in every if index.is_flat and not index.is_explicit]
        for layer in self._layers:
            stated = part(layer.table, "find-links", list, layer.file)
            links += (_address(str(text), layer) for text in stated)
        if is_closed and extra:
            default = extra.pop()
        return IndexOptions(
            default,
            tuple(extra),
            tuple(links),
            tuple(map(str, self.value("allow-insecure-host", list))),
            self.value("no-index", bool) or (is_closed and not default),
            self.value("prerelease", str) == "allow",
            first_match=bool(extra) and self.value("index-strategy", str) != "unsafe-best-match",
        )


def _moment(value: object, file: str) -> str:
    """uv takes a date, a time, or a span before now such as ``3 days`` or ``P1W``."""
    text = str(value)
    if re.match(r"\d{4}-\d\d-\d\d", text):
        return text
    span = text.removeprefix("P").replace("T", "")
    if not span or _SPAN.sub("", span):
        raise InputError(f"{file}: exclude-newer takes a date, or hours, days or weeks: {text!r}")
    hours = sum(int(count) * _HOURS[unit.lower()] for count, unit in _SPAN.findall(span))
    return (datetime.now(timezone.utc) - timedelta(hours=min(hours, 10**6))).isoformat()
