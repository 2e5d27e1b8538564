"""The requirements that a pyproject.toml states: its own, its extras' and its groups'."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.requirements import Requirement

from cudaresolve.build.sdists import has_static_requirements
from cudaresolve.dependencies import reach
from cudaresolve.errors import InputError
from cudaresolve.files import read_text
from cudaresolve.inputs import uv_marks
from cudaresolve.inputs.line_syntax import checked
from cudaresolve.inputs.markers import both, settled
from cudaresolve.names import normalize
from cudaresolve.net.credentials import bare
from cudaresolve.resolve.request import Line

Table = dict[str, Any]
_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"' + r"|'([^']*)'")
_KINDS = {dict: "a table", list: "a list", str: "a string", bool: "true or false"}


def changed(line: Line, **fields: Any) -> Line:
    """A copy of a line, with some fields of its requirement changed."""
    requirement = copy(line.requirement)
    for key, value in fields.items():
        setattr(requirement, key, value)
    return line._replace(requirement=requirement)


def part(table: Table, key: str, kind: type, file: str) -> Any:
    """A value of a table in `file`, which has to be of this kind. A missing one is empty."""
    if not isinstance(value := table.get(key, kind()), kind):
        raise InputError(f"{file}: {key} must be {_KINDS[kind]}")
    return value


def tables(value: object, key: str, file: str) -> list[Table]:
    """The value of `key`, which is one table or a list of them."""
    found: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(item, dict) for item in found):
        raise InputError(f"{file}: {key} must be a table, or a list of tables")
    return found


def location(source: Table, folder: Path) -> str | None:
    """The URL of a source that names a repository, a file or a folder, as uv and Poetry do."""
    text = {key: value for key, value in source.items() if isinstance(value, str)}
    inner = f"#subdirectory={text['subdirectory']}" if "subdirectory" in text else ""
    if address := text.get("git"):
        address = re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", address.removeprefix("git+"))
        ref = text.get("rev") or text.get("tag") or text.get("branch")
        return f"git+{address}" + (f"@{ref}" if ref else "") + inner
    if path := text.get("path") or text.get("file"):
        return Path(os.path.abspath(folder / path)).as_uri() + inner
    return text["url"] + inner if "url" in text else None


def with_login(url: str, prefix: str, name: str) -> str:
    """An index's URL, with the variables in which its tool looks for a login, if they are set."""
    stem = f"{prefix}_{re.sub(r'[^A-Z0-9]', '_', name.upper())}"
    user, password = (
        f"${{{key}}}" if os.environ.get(key) else ""
        for key in (f"{stem}_USERNAME", f"{stem}_PASSWORD")
    )
    if not (user or password) or bare(url) != url:
        return url
    return url.replace("://", f"://{user}:{password}@", 1)


class Project:
    """A pyproject.toml as its authors wrote it, without the lines that a lock has added."""

    def __init__(self, name: str):
        self._gathered: dict[str, list[Line]] = {}
        self._rings = 0
        self.file = name
        self.folder = Path(os.path.abspath(name)).parent
        text = read_text(name)
        self.document = uv_marks.users_own(text, name)
        self._rows = text.splitlines()
        self.table: Table = self._part(self.document, "project", dict)
        self.name = normalize(str(self.table.get("name", "")))
        extras = self._part(self.table, "optional-dependencies", dict)
        self.extras = {normalize(extra): self._part(extras, extra, list) for extra in extras}
        stated = self._part(self.document, "dependency-groups", dict)
        self.groups = {normalize(key): self._part(stated, key, list) for key in stated}
        if older := self._part(self.tool("uv"), "dev-dependencies", list):
            self.groups["dev"] = [*self.groups.get("dev", ()), *older]
        self.is_static = has_static_requirements(self.document)
        self.is_package = bool(self.document.keys() & {"project", "build-system"})

    def _part(self, table: Table, key: str, kind: type) -> Any:
        return part(table, key, kind, self.file)

    def tool(self, name: str) -> Table:
        """The table [tool.NAME], which may be empty."""
        return dict(self._part(self._part(self.document, "tool", dict), name, dict))

    def declared(self) -> list[Line]:
        """Every line, in any extra or group."""
        lists = [
            self._part(self.table, "dependencies", list),
            *self.extras.values(),
            *self.groups.values(),
        ]
        return [self.line(text) for texts in lists for text in texts if isinstance(text, str)]

    def only_pinned(self) -> set[str]:
        """The projects that a lock's lines name, and that none of the user's own does."""
        added = filter(None, map(uv_marks.PINNED.match, self._rows))
        return {normalize(found[1]) for found in added} - {line.name for line in self.declared()}

    def requirements(self, extras: Iterable[str]) -> Iterator[Line]:
        """The project's own lines, and those of these extras."""
        extras = list(extras)
        lines = list(self._lines(self._part(self.table, "dependencies", list), ()))
        for extra in extras:
            lines += self._extra(extra, ())
        reached = self.reached(extras)
        return (self.with_extras(line, reached) for line in lines)

    def with_extras(self, line: Line, extras: Iterable[str]) -> Line:
        """A line as it stands where these extras of the project are chosen."""
        marker = line.requirement.marker and settled(line.requirement.marker, extras)
        return line if marker is line.requirement.marker else changed(line, marker=marker)

    def reached(self, extras: Iterable[str], groups: Iterable[str] = ()) -> tuple[str, ...]:
        """These extras, with those that they or these groups gather by naming the project."""

        def gathered(items: Iterable[object]) -> Iterator[str]:
            for line in (self.line(item) for item in items if isinstance(item, str)):
                if line.name == self.name and not line.requirement.marker:
                    yield from sorted(map(normalize, line.requirement.extras))

        starts = list(map(normalize, extras))
        for group in groups:
            starts += gathered(self.groups.get(group, ()))
        return tuple(reach(starts, lambda extra: gathered(self.extras.get(extra, ()))))

    def group(self, name: str) -> Iterator[Line]:
        """The lines of a dependency group. Each group that it includes is read once."""
        groups = self.groups
        if normalize(name) not in groups:
            raise self.lacks(f"dependency group {name!r}", groups)

        def included(group: str) -> Iterator[str]:
            for item in (item for item in groups[group] if not isinstance(item, str)):
                other = normalize(str(item.get("include-group"))) if isinstance(item, dict) else ""
                if other not in groups or other == normalize(name):
                    cause = f"it includes {other}, which is itself or is not a group"
                    raise InputError(
                        f"{self.file}: the group {name!r} is not valid", details=[cause]
                    )
                yield other

        items = (item for group in reach([normalize(name)], included) for item in groups[group])
        return self._lines((item for item in items if isinstance(item, str)), ())

    def lacks(self, what: str, known: Iterable[str]) -> InputError:
        """The error for an extra or a group that it does not have."""
        details = [f"it has: {', '.join(known) or 'none'}"]
        return InputError(f"{self.file} has no {what}", details=details)

    def _extra(self, extra: str, seen: tuple[str, ...]) -> Iterator[Line]:
        if (name := normalize(extra)) not in self.extras:
            raise self.lacks(f"extra {extra!r}", self.extras)
        if name in seen:
            self._rings += 1
            return
        if (lines := self._gathered.get(name)) is None:
            rings, every = self._rings, self._lines(self.extras[name], (*seen, name))
            lines = list({str(line.requirement): line for line in every}.values())
            if rings == self._rings:  # Inside a ring, what it gathers depends on the way in.
                self._gathered[name] = lines
        yield from lines

    def line(self, text: object, number: int | None = None) -> Line:
        """One of its requirements, with the place where it stands."""
        number = number or self._number(str(text))
        try:
            # Unlike the standard, uv takes a marker straight after a URL, with no space between.
            spaced = re.sub(r"(@\s*\S+);\s", r"\1 ; ", str(text))
            return Line(checked(Requirement(spaced)), self.file, number)
        except ValueError as error:
            where = f"{self.file}:{number}" if number else self.file
            details = str(error).splitlines()[:1]
            raise InputError(
                f"{where}: {bare(repr(text))} is not a requirement", details=details
            ) from None

    def marker(self, text: object, extras: Iterable[str] = ()) -> Marker | None:
        """One of its markers, which may be missing, where these extras are chosen."""
        try:
            marker = checked(Requirement(f"any; {text}")).marker if text else None
        except ValueError:
            raise InputError(f"{self.file}: {text!r} is not a marker") from None
        return marker and settled(marker, extras)

    def number_of_key(self, key: str) -> int | None:
        """The first line that sets a key of this name."""
        start = re.compile(rf"""\s*["']?{re.escape(key)}["']?\s*=""")
        return next((n for n, row in enumerate(self._rows, 1) if start.match(row)), None)

    def _lines(self, texts: Iterable[Any], seen: tuple[str, ...]) -> Iterator[Line]:
        for line in map(self.line, texts):
            if line.name != self.name or not self.is_static:
                yield line
                continue
            # The project names itself in order to gather its own extras.
            own = [] if seen else self._part(self.table, "dependencies", list)
            gathered = list(self._lines(own, ("",)))
            for extra in sorted(line.requirement.extras):
                gathered += self._extra(extra, seen)
            for inner in gathered:
                yield changed(inner, marker=both(inner.requirement.marker, line.requirement.marker))

    def _number(self, text: str) -> int | None:
        """TOML's parser keeps no positions, so look for the text."""
        return self._first_rows.get(text)

    @cached_property
    def _first_rows(self) -> dict[str, int]:
        """For each string in the file, the first line that holds it."""
        found: dict[str, int] = {}
        for number, row in enumerate(self._rows, 1):
            for double, single in _STRING.findall(row):
                found.setdefault(double.replace('\\"', '"') or single, number)
        return found
