"""Those of uv's settings that hold for a whole project: its indexes, and which files count."""

from __future__ import annotations

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from packaging.version import InvalidVersion, Version

from cudaresolve.errors import InputError
from cudaresolve.index.corrections import Correction
from cudaresolve.inputs import uv_config, uv_indexes
from cudaresolve.inputs.pyproject import Project, Table, part, tables
from cudaresolve.inputs.stated import Inputs
from cudaresolve.inputs.uv_indexes import Index
from cudaresolve.metadata import Metadata
from cudaresolve.names import normalize

_STRATEGIES = ("first-index", "unsafe-first-match", "unsafe-best-match")
_LOWEST = {"highest": None, "lowest": "all", "lowest-direct": "direct"}
_PRERELEASES = {"allow": "all-releases", "disallow": "only-final"}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_UNITS = "s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?|rs?)?|d(?:ays?)?|w(?:(?:ee)?ks?)?"
_SPAN = re.compile(rf"(\d{{1,9}}) ?({_UNITS})(?:[ ,]+|(?=\d)|$)", re.IGNORECASE)


class UvSettings:
    """What uv's variables and files say for one workspace."""

    def __init__(self, root: Project):
        self._root = root
        self._layers = uv_config.layers(root)

    def _values(self, key: str, kind: type) -> list[Any]:
        return [part(x.table, key, kind, x.file) for x in self._layers if key in x.table]

    def _value(self, key: str, kind: type) -> Any:
        """A setting. Lists and tables are joined, and otherwise the strongest layer decides."""
        values = self._values(key, kind)
        if kind is list:
            return [item for items in values for item in items]
        if kind is dict:
            return {name: item for table in reversed(values) for name, item in table.items()}
        return values[0] if values else kind()

    def _choice(self, key: str, known: tuple[str, ...]) -> str:
        """A setting that is one of some words. The first of them is the usual one."""
        word: str = self._value(key, str) or known[0]
        if word not in known:
            raise InputError(f"uv's {key} is one of {', '.join(known)}, and not {word!r}")
        return word

    def apply(self, inputs: Inputs) -> None:
        """Add them to `inputs`."""
        options = uv_indexes.search_options(
            self._layers, self._choice("index-strategy", _STRATEGIES)
        )
        options = replace(
            options,
            trusted_hosts=tuple(map(str, self._value("allow-insecure-host", list))),
            no_index=options.no_index or self._value("no-index", bool),
            corrections=self.corrections(),
        )
        inputs.index = inputs.index.over(options)
        inputs.lowest = _LOWEST[self._choice("resolution", tuple(_LOWEST))]
        self._apply_cutoffs(inputs)
        self._apply_kinds_of_file(inputs)

    def _apply_cutoffs(self, inputs: Inputs) -> None:
        stated = [layer for layer in self._layers if "exclude-newer" in layer.table]
        if stated and not inputs.exclude_newer:
            inputs.exclude_newer = cutoff(stated[0].table["exclude-newer"], stated[0].file)
        for name, value in self._value("exclude-newer-package", dict).items():
            inputs.exclude_newer_for[normalize(name)] = cutoff(value, self._root.file)

    def _apply_kinds_of_file(self, inputs: Inputs) -> None:
        for key, option in (("no-binary", "no-binary"), ("no-build", "only-binary")):
            names = [":all:"] if self._value(key, bool) else self._value(f"{key}-package", list)
            inputs.restrict(option, " ".join(map(str, names)))
        modes = {":all:": self._value("prerelease", str), **self._value("prerelease-package", dict)}
        for name, mode in modes.items():
            if str(mode) in _PRERELEASES:
                inputs.restrict(_PRERELEASES[mode], name)

    def corrections(self) -> tuple[Correction, ...]:
        """What the settings say that certain packages require."""
        root = self._root
        entries = tables(self._value("dependency-metadata", list), "dependency-metadata", root.file)
        found = [_stated_metadata(entry, root) for entry in entries]
        for key, excludes in (("override-dependencies", False), ("exclude-dependencies", True)):
            for item in part(root.tool("uv"), key, list, root.file):
                if isinstance(item, dict):
                    found.append(_scoped(item, root, excludes=excludes))
        return tuple(found)

    def ignores_source(self, name: str) -> bool:
        """Whether uv is told to pass over a project's entry in [tool.uv.sources]."""
        named = (normalize(str(one)) for one in self._value("no-sources-package", list))
        return self._value("no-sources", bool) or name in named

    def index_named(self, name: object, *projects: Project) -> Index | None:
        """The index that a source means: a variable's of that name, or else these projects'."""
        variables = [layer for layer in self._layers if layer.file.startswith("the variable")]
        for layer in (*variables, *map(uv_config.project_layer, projects)):
            for index in uv_indexes.named_in(layer):
                if index.name == name:
                    return index
        return None


def _stated_metadata(entry: Table, project: Project) -> Correction:
    """One entry of `dependency-metadata`."""
    file = project.file
    name, version = _release(entry, file)
    requires = [project.line(text) for text in part(entry, "requires-dist", list, file)]
    extras = part(entry, "provides-extra", list, file) or part(entry, "provides-extras", list, file)
    metadata = Metadata(
        name=name,
        version=version or "",
        requires_python=part(entry, "requires-python", str, file) or None,
        requires=tuple(str(line.requirement) for line in requires),
        extras=tuple(map(str, extras)),
    )
    return Correction(name, version, whole=metadata)


def _scoped(entry: Table, project: Project, *, excludes: bool) -> Correction:
    """A table in `override-dependencies` or `exclude-dependencies`, which is for one package."""
    name, version = _release(part(entry, "package", dict, project.file), project.file)
    lines = [project.line(text) for text in part(entry, "dependencies", list, project.file)]
    if excludes:
        return Correction(name, version, dropped=tuple(line.name for line in lines))
    return Correction(name, version, replaced=tuple(str(line.requirement) for line in lines))


def _release(entry: Table, file: str) -> tuple[str, str | None]:
    name, version = (part(entry, key, str, file) for key in ("name", "version"))
    if not name:
        raise InputError(f"{file}: a table about a package in [tool.uv] needs that package's name")
    try:
        return normalize(name), str(Version(version)) if version else None
    except InvalidVersion:
        raise InputError(f"{file}: {version!r} is not a version of {name}") from None


def cutoff(value: object, file: str) -> str | None:
    """uv takes false, a date, a time, or a span before now such as ``3 days`` or ``P1W``."""
    if value is False:
        return None
    text = str(value)
    if re.match(r"\d{4}-\d\d-\d\d", text):
        return text
    span = text.lstrip("+-").removesuffix(" ago").removeprefix("P").replace("T", "")
    if not span or _SPAN.sub("", span):
        raise InputError(f"{file}: exclude-newer takes a date, or hours, days or weeks: {text!r}")
    seconds = sum(int(count) * _SECONDS[unit[0].lower()] for count, unit in _SPAN.findall(span))
    return (datetime.now(UTC) - timedelta(seconds=min(seconds, 10**9))).isoformat()
