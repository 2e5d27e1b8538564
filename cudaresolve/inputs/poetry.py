"""A pyproject.toml as Poetry reads it, without running Poetry's backend."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from packaging.markers import Marker

from cudaresolve.dependencies import reach
from cudaresolve.errors import InputError
from cudaresolve.index.settings import IndexOptions, default_index, is_public
from cudaresolve.inputs import poetry_versions
from cudaresolve.inputs.markers import both
from cudaresolve.inputs.pyproject import (
    Project,
    Table,
    changed,
    location,
    part,
    tables,
    with_login,
)
from cudaresolve.inputs.stated import Alternatives, IndexTie, Inputs, Wanted
from cudaresolve.names import normalize
from cudaresolve.resolve.request import Line

_PRIORITIES = ("default", "primary", "secondary", "supplemental", "explicit")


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
        for name in self._chosen_groups(groups, wanted):
            if name in self._project.groups:
                lines += self._project.group(name)
            stated = part(groups.get(name, {}), "dependencies", dict, self._file)
            lines += [line for line, _ in self._lines(stated)]
        self._inputs.requirements += lines
        self._add_indexes(lines)
        self._hold_other_sources(is_strict=True)

    def read_sources(self, extras: Iterable[str]) -> None:
        """Add just where packages come from, for a folder that a requirements file names."""
        self._extras = set(map(normalize, extras))
        self._hold_other_sources(is_strict=False)

    def _chosen_groups(self, groups: dict[str, Table], wanted: Wanted) -> list[str]:
        known = [*dict.fromkeys([*groups, *self._project.groups])]
        named = list(map(normalize, wanted.groups))
        if wanted.default_groups:
            named += [name for name in known if not groups.get(name, {}).get("optional")]

        def included(name: str) -> list[str]:
            if name not in (*known, "main"):
                raise self._project.lacks(f"dependency group {name!r}", known)
            others = part(groups.get(name, {}), "include-groups", list, self._file)
            return [normalize(str(other)) for other in others]

        return [name for name in reach(named, included) if name != "main"]

    def _hold_other_sources(self, *, is_strict: bool) -> None:
        """Poetry locks every group together, so a source holds for whoever requires its project."""
        inputs = self._inputs
        placed = {home.name for home in inputs.homes}
        placed |= {x.name for x in inputs.requirements + inputs.constraints if x.requirement.url}
        groups = [part(one, "dependencies", dict, self._file) for one in self._groups().values()]
        for dependencies in (self._main, *groups):
            entries = [pair for pair in self._entries(dependencies) if pair[0].name not in placed]
            for line, entry in entries:
                line = changed(line, marker=self._marker(entry), extras=set())
                self._tie(line, entry, is_strict=is_strict)
                if url := location(entry, self._project.folder):
                    inputs.spare.append(changed(line, url=url))
                if url or "source" in entry:
                    placed.add(line.name)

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

    def _entries(self, dependencies: Table) -> Iterator[tuple[Line, Table]]:
        """Each entry, with a line that has just its name and its extras."""
        for name, stated in dependencies.items():
            if name.lower() == "python":
                continue
            entries = {"version": stated} if isinstance(stated, str) else stated
            for entry in tables(entries, name, self._file):
                extras = ",".join(map(str, part(entry, "extras", list, self._file)))
                text = f"{name}[{extras}]" if extras else name
                yield self._project.line(text, self._project.number_of_key(name)), entry

    def _lines(self, dependencies: Table) -> Iterator[tuple[Line, bool]]:
        """Each line, and whether it is optional."""
        for line, entry in self._entries(dependencies):
            yield self._completed(line, entry), entry.get("optional") is True

    def _completed(self, line: Line, entry: Table) -> Line:
        inputs, url = self._inputs, location(entry, self._project.folder)
        try:
            ranges = poetry_versions.ranges("*" if url else str(entry.get("version", "*")))
            specifier = poetry_versions.span(ranges)
        except ValueError:
            raise InputError(f"{line.origin}: the versions of {line.name} cannot be read") from None
        line = changed(line, specifier=specifier, url=url, marker=self._marker(entry))
        if len(ranges) > 1:
            inputs.alternatives.append(Alternatives(line, tuple(map(str, ranges))))
        if url and entry.get("develop"):
            inputs.editable.add(url)
        if entry.get("allow-prereleases"):
            inputs.restrict("all-releases", line.name)
        self._tie(line, entry, is_strict=True)
        return line

    def _tie(self, line: Line, entry: Table, *, is_strict: bool) -> None:
        source = part(entry, "source", str, self._file).lower()
        if not source:
            return
        known = {"pypi": default_index()} | {key: url for key, url, _ in self._sources()}
        if source not in known:
            raise InputError(f"{line.origin}: there is no source named {entry['source']!r}")
        tie = IndexTie(line.name, known[source], line.requirement.marker, self._file, is_strict)
        self._inputs.homes.append(tie)

    def _marker(self, entry: Table) -> Marker | None:
        try:
            python = poetry_versions.python_marker(str(entry.get("python", "*")))
        except ValueError:
            text = f"{self._file}: {entry['python']!r} is not a range of Pythons"
            raise InputError(text) from None
        platform = poetry_versions.platform_marker(str(entry.get("platform", "*")))
        marker = None
        for condition in (entry.get("markers"), python, platform):
            marker = both(marker, self._project.marker(condition, self._extras))
        return marker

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

    def _urls(self, *priorities: str) -> list[str]:
        sources = list(self._sources())
        return [url for wanted in priorities for _, url, priority in sources if priority == wanted]

    def _add_indexes(self, lines: list[Line]) -> None:
        main = self._urls("default", "primary") or [default_index()]
        searched, last = [*main, *self._urls("secondary")], self._urls("supplemental")
        options = IndexOptions(
            index_url=None if is_public(main[0]) else main[0],
            # A supplemental source has only what the others lack, so the first match counts.
            extra_index_urls=(*searched, *last) if last else tuple(searched[1:]),
            first_match=bool(last),
        )
        self._inputs.index = self._inputs.index.over(options.set_by(self._file))
        if len(last) == 1 and all(map(is_public, searched)):
            self._tie_local_versions(lines, last[0])

    def _tie_local_versions(self, lines: list[Line], url: str) -> None:
        """The public index takes no local version, so Poetry goes on to the next source."""
        tied = {home.name for home in self._inputs.homes}
        for line in lines:
            if "+" in str(line.requirement.specifier) and line.name not in tied:
                tie = IndexTie(line.name, url, line.requirement.marker, self._file)
                self._inputs.homes.append(tie)
