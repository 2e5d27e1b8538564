"""The requirements that a pyproject.toml states: its own, its extras' and its groups'."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.requirements import Requirement

from cudaresolve.build.sdists import has_static_requirements
from cudaresolve.dependencies import reach
from cudaresolve.errors import InputError
from cudaresolve.files import read_text, read_toml
from cudaresolve.formats.input_lines import checked
from cudaresolve.names import normalize
from cudaresolve.net.credentials import bare
from cudaresolve.resolve.request import Line


def _narrow(requirement: Requirement, marker: Marker | None) -> None:
    """Make it apply only where `marker` holds too."""
    if marker:
        own = requirement.marker
        requirement.marker = Marker(f"({own}) and ({marker})") if own else marker


class Project:
    def __init__(self, name: str):
        self._file = name
        self._document = read_toml(Path(name))
        self._rows = read_text(name).splitlines()
        self._table = self._part(self._document, "project", dict)
        extras = self._part(self._table, "optional-dependencies", dict)
        self._extras = {normalize(extra): self._part(extras, extra, list) for extra in extras}
        self.is_static = has_static_requirements(self._document)
        self.is_package = bool(self._document.keys() & {"project", "build-system"})

    def _part(self, table: dict[str, Any], key: str, kind: type) -> Any:
        if not isinstance(value := table.get(key, kind()), kind):
            raise InputError(f"{self._file}: {key} must be a {'table' if kind is dict else 'list'}")
        return value

    def requirements(self, extras: Iterable[str]) -> Iterator[Line]:
        yield from self._lines(self._part(self._table, "dependencies", list), ())
        for extra in extras:
            yield from self._extra(extra, ())

    def group(self, name: str) -> Iterator[Line]:
        """The lines of a dependency group. Each group that it includes is read once."""
        stated = self._part(self._document, "dependency-groups", dict)
        groups = {normalize(key): self._part(stated, key, list) for key in stated}
        if normalize(name) not in groups:
            raise self._lacks(f"dependency group {name!r}", stated)

        def included(group: str) -> Iterator[str]:
            for item in (item for item in groups[group] if not isinstance(item, str)):
                other = normalize(str(item.get("include-group"))) if isinstance(item, dict) else ""
                if other not in groups or other == normalize(name):
                    cause = f"it includes {other}, which is itself or is not a group"
                    raise InputError(
                        f"{self._file}: the group {name!r} is not valid", details=[cause]
                    )
                yield other

        items = (item for group in reach([normalize(name)], included) for item in groups[group])
        return self._lines((item for item in items if isinstance(item, str)), ())

    def redirected(self) -> list[str]:
        """The projects that uv would take from a repository or folder, and pip from an index."""
        sources = self._part(
            self._part(self._part(self._document, "tool", dict), "uv", dict), "sources", dict
        )
        kinds = {"git", "path", "workspace"}
        return [
            n for n, source in sources.items() if isinstance(source, dict) and kinds & set(source)
        ]

    def _lacks(self, what: str, known: Iterable[str]) -> InputError:
        details = [f"it has: {', '.join(known) or 'none'}"]
        return InputError(f"{self._file} has no {what}", details=details)

    def _extra(self, extra: str, seen: tuple[str, ...]) -> Iterator[Line]:
        if (name := normalize(extra)) not in self._extras:
            raise self._lacks(f"extra {extra!r}", self._extras)
        if name not in seen:
            yield from self._lines(self._extras[name], (*seen, name))

    def _lines(self, texts: Iterable[Any], seen: tuple[str, ...]) -> Iterator[Line]:
        for text in texts:
            number = self._number(str(text))
            try:
                line = Line(checked(Requirement(str(text))), self._file, number)
            except ValueError as error:
                where = f"{self._file}:{number}" if number else self._file
                details = str(error).splitlines()[:1]
                raise InputError(
                    f"{where}: {bare(repr(text))} is not a requirement", details=details
                ) from None
            if line.name != normalize(str(self._table.get("name", ""))) or not self.is_static:
                yield line
                continue
            # The project names itself in order to gather its own extras.
            own = [] if seen else self._part(self._table, "dependencies", list)
            gathered = list(self._lines(own, ("",)))
            for extra in sorted(line.requirement.extras):
                gathered += self._extra(extra, seen)
            for inner in gathered:
                _narrow(inner.requirement, line.requirement.marker)
                yield inner

    def _number(self, text: str) -> int | None:
        """TOML's parser keeps no positions, so look for the text."""
        quoted = (f'"{text}"', f"'{text}'")
        return next(
            (n for n, row in enumerate(self._rows, 1) if any(q in row for q in quoted)), None
        )
