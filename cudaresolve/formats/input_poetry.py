"""A pyproject.toml as Poetry reads it, without running Poetry's backend."""

from __future__ import annotations

import re
from collections.abc import Iterator

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from cudaresolve.errors import InputError
from cudaresolve.formats import poetry_versions
from cudaresolve.formats.input_project import (
    Project,
    Table,
    both,
    changed,
    location,
    part,
    tables,
    with_login,
)
from cudaresolve.formats.stated import IndexTie, Inputs, Wanted
from cudaresolve.index.settings import IndexOptions, default_index, is_public
from cudaresolve.names import normalize
from cudaresolve.resolve.request import Line

_PRIORITIES = ("default", "primary", "secondary", "supplemental", "explicit")
_EXTRA = re.compile(r"""\bextra\s*(==|!=)\s*["']([^"']*)["']""")


class Poetry:
    """Reads the tables under [tool.poetry]."""

    def __init__(self, project: Project, inputs: Inputs):
        self._project = project
        self._inputs = inputs
        self._file = project.file
        self._extras: set[str] = set()
        self._table = project.tool("poetry")
        self._main: Table = part(self._table, "dependencies", dict, self._file)

    @property
    def states_requirements(self) -> bool:
        """Whether the file itself says what the project requires."""
        is_plain = self._table.get("package-mode") is False or "name" in self._table
        return bool(self._main or self._project.is_static or is_plain)

    def pythons(self) -> tuple[str, ...]:
        """The ranges of Pythons that the project allows."""
        text = str(self._main.get("python", "*"))
        try:
            return tuple(filter(None, map(str, poetry_versions.python_ranges(text))))
        except ValueError:
            raise InputError(f"{self._file}: {text!r} is not a range of Pythons") from None

    def read(self, wanted: Wanted) -> None:
        """Add what `poetry install` would install, given these extras and groups."""
        self._extras = set(map(normalize, wanted.extras))
        lines = list(self._own(wanted)) if wanted.itself else []
        groups = self._groups()
        known = dict.fromkeys([*groups, *self._project.groups])
        defaults = [name for name in known if not groups.get(name, {}).get("optional")]
        chosen = list(
            map(normalize, [*wanted.groups, *(defaults if wanted.default_groups else ())])
        )
        seen = {"main"}
        for name in chosen:
            if name in seen:
                continue
            if name not in known:
                raise self._project.lacks(f"dependency group {name!r}", known)
            seen.add(name)
            group = groups.get(name, {})
            included = part(group, "include-groups", list, self._file)
            chosen += (normalize(str(other)) for other in included)
            lines += self._project.group(name) if name in self._project.groups else ()
            lines += (
                line for line, _ in self._lines(part(group, "dependencies", dict, self._file))
            )
        self._inputs.requirements += lines
        self._add_indexes(lines)

    def _groups(self) -> dict[str, Table]:
        stated = part(self._table, "group", dict, self._file)
        groups = {normalize(name): dict(part(stated, name, dict, self._file)) for name in stated}
        if older := part(self._table, "dev-dependencies", dict, self._file):
            dev = groups.setdefault("dev", {})
            dev["dependencies"] = older | part(dev, "dependencies", dict, self._file)
        return groups

    def _own(self, wanted: Wanted) -> Iterator[Line]:
        project, lines = self._project, list(self._lines(self._main))
        if "dependencies" in project.table:
            # Poetry's table then only adds to the standard one: a source, or a narrower range.
            yield from project.requirements(wanted.extras)
            self._inputs.constraints += (changed(line, extras=set()) for line, _ in lines)
            return
        stated = part(self._table, "extras", dict, self._file)
        extras = {normalize(name): part(stated, name, list, self._file) for name in stated}
        named: set[str] = set()
        for extra in map(normalize, wanted.extras):
            if extra in project.extras:
                yield from map(project.line, project.extras[extra])
            elif extra in extras:
                named.update(project.line(text).name for text in extras[extra])
            else:
                raise project.lacks(f"extra {extra!r}", [*extras, *project.extras])
        yield from (line for line, optional in lines if not optional or line.name in named)

    def _lines(self, dependencies: Table) -> Iterator[tuple[Line, bool]]:
        """Each line, and whether it is optional."""
        for name, stated in dependencies.items():
            if name.lower() != "python":
                entries = {"version": stated} if isinstance(stated, str) else stated
                for entry in tables(entries, name, self._file):
                    yield self._line(name, entry), entry.get("optional") is True

    def _line(self, name: str, entry: Table) -> Line:
        project, inputs = self._project, self._inputs
        extras = ",".join(map(str, part(entry, "extras", list, self._file)))
        line = project.line(f"{name}[{extras}]" if extras else name, project.number_of_key(name))
        try:
            ranges = poetry_versions.ranges(str(entry.get("version", "*")))
            marker = self._marker(entry)
        except ValueError:
            raise InputError(f"{line.origin}: the versions of {name} cannot be read") from None
        if len(ranges) > 1:
            raise InputError(
                f"{line.origin}: alternatives in the versions of {name} are not supported",
                hints=["write one range, with != for what it leaves out"],
            )
        url = location(entry, project.folder, self._file)
        if url and entry.get("develop"):
            inputs.editable.add(url)
        if entry.get("allow-prereleases"):
            inputs.restrict("all-releases", line.name)
        if source := part(entry, "source", str, self._file).lower():
            known = {"pypi": default_index()} | {key: url for key, url, _ in self._sources()}
            if source not in known:
                raise InputError(f"{line.origin}: there is no source named {entry['source']!r}")
            inputs.homes.append(IndexTie(line.name, known[source], marker, self._file))
        return changed(line, specifier=SpecifierSet() if url else ranges[0], url=url, marker=marker)

    def _marker(self, entry: Table) -> Marker | None:
        python = poetry_versions.python_marker(str(entry.get("python", "*")))
        platform = f"sys_platform == '{entry['platform']}'" if "platform" in entry else ""
        # Poetry lets a marker name the extras that are chosen, and a target's markers have none.
        own = _EXTRA.sub(self._settled, str(entry.get("markers", "")))
        first, second, third = map(self._project.marker, (own, python, platform))
        return both(both(first, second), third)

    def _settled(self, test: re.Match[str]) -> str:
        is_true = (normalize(test[2]) in self._extras) == (test[1] == "==")
        return f"python_version {'>' if is_true else '<'} '0'"

    def _sources(self) -> Iterator[tuple[str, str, str]]:
        """The name, URL and priority of each source."""
        for source in tables(self._table.get("source", []), "source", self._file):
            name, url = (part(source, key, str, self._file) for key in ("name", "url"))
            older = next((key for key in ("default", "secondary") if source.get(key)), "primary")
            priority = source.get("priority", older)
            if priority not in _PRIORITIES or not (url or name.lower() == "pypi"):
                raise InputError(
                    f"{self._file}: the source {name!r} needs a url and a known priority"
                )
            url = with_login(url, "POETRY_HTTP_BASIC", name) if url else default_index()
            yield name.lower(), url, priority

    def _add_indexes(self, lines: list[Line]) -> None:
        urls = {p: [url for _, url, own in self._sources() if own == p] for p in _PRIORITIES}
        main = [*urls["default"], *urls["primary"]] or [default_index()]
        searched, last = [*main, *urls["secondary"]], urls["supplemental"]
        options = IndexOptions(
            None if is_public(main[0]) else main[0],
            (*searched, *last) if last else tuple(searched[1:]),
            first_match=bool(last),
        )
        self._inputs.index = self._inputs.index.over(options)
        if len(last) == 1 and all(map(is_public, searched)):
            # The public index takes no local version, so Poetry goes on to the next source.
            tied = {home.name for home in self._inputs.homes}
            self._inputs.homes += (
                IndexTie(line.name, last[0], line.requirement.marker, self._file)
                for line in lines
                if "+" in str(line.requirement.specifier) and line.name not in tied
            )
