"""A pyproject.toml as uv reads it: each requirement with the source that uv takes it from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from cudaresolve.errors import InputError
from cudaresolve.index.corrections import amended
from cudaresolve.index.settings import IndexOptions
from cudaresolve.inputs import uv_choices, uv_settings
from cudaresolve.inputs.markers import both, either
from cudaresolve.inputs.pyproject import Project, Table, changed, location, part, tables
from cudaresolve.inputs.stated import IndexTie, Inputs, Wanted
from cudaresolve.inputs.uv_settings import UvSettings
from cudaresolve.inputs.uv_workspace import members, project_in, root_of
from cudaresolve.metadata import Metadata
from cudaresolve.names import normalize
from cudaresolve.net.remote import local_path
from cudaresolve.resolve.request import Line

_KINDS = ("index", "git", "path", "url", "workspace")


class _Source(NamedTuple):
    """One entry of [tool.uv.sources]."""

    table: Table
    owner: Project
    """The project whose file states it."""
    marker: Marker | None = None


class Uv:
    """Reads one project, and the sources of the local projects that it leads to."""

    def __init__(self, project: Project, root: Project, inputs: Inputs):
        self._project = project
        self._root = root
        self._inputs = inputs
        self._settings = UvSettings(root)
        self._members = members(root)
        self._followed: set[tuple[str, Wanted]] = set()
        self._tables: dict[str, dict[str, list[_Source]]] = {}

    def read(self, wanted: Wanted) -> None:
        """Add what `uv sync` would install, given these extras and groups."""
        project, root, inputs = self._project, self._root, self._inputs
        self._settings.apply(inputs)
        defaults = uv_choices.default_groups(project) if wanted.default_groups else []
        given_way = uv_choices.displaced(project, wanted.extras, wanted.groups)
        defaults = [name for name in defaults if name not in given_way]
        groups = tuple(dict.fromkeys(map(normalize, [*wanted.groups, *defaults])))
        wanted = wanted._replace(extras=project.reached(wanted.extras, groups), groups=groups)
        self._check_conflicts(wanted)
        overrides = self._listed("override-dependencies", wanted)
        inputs.overrides += overrides
        inputs.constraints += self._listed("constraint-dependencies", wanted)
        inputs.build_constraints += self._listed("build-constraint-dependencies", wanted)
        inputs.without.update(root.line(name).name for name in self._texts("exclude-dependencies"))
        lines = self._lines(project, wanted)
        if wanted.itself and not project.table:
            for member in self._members.values():
                lines += self._local(root.line(member.name), member.folder.as_uri(), True)
        for line in lines:
            if line.name not in inputs.without:
                inputs.requirements += _overridden(line, overrides)
        self._hold_other_sources(wanted, is_strict=True)

    def read_sources(self, extras: Iterable[str]) -> None:
        """Add just where packages come from, for a folder that a requirements file names."""
        self._hold_other_sources(Wanted(self._project.reached(extras)), is_strict=False)

    def _check_conflicts(self, wanted: Wanted) -> None:
        chosen = uv_choices.selection(wanted.extras, wanted.groups)
        for rivals in uv_choices.conflicts(self._project):
            if len(clash := sorted(rivals & chosen)) > 1:
                names = " and ".join(f"the {kind} {name}" for kind, name in clash)
                raise InputError(f"{self._project.file} declares that {names} conflict")

    def _texts(self, key: str) -> list[object]:
        """The items of one of the root's lists, without the tables that are for one package."""
        items = part(self._root.tool("uv"), key, list, self._root.file)
        return [item for item in items if not isinstance(item, dict)]

    def _listed(self, key: str, wanted: Wanted) -> list[Line]:
        root = self._root
        lines = (root.with_extras(root.line(text), wanted.extras) for text in self._texts(key))
        return list(self._sourced(root, lines, wanted))

    def _lines(self, project: Project, wanted: Wanted) -> list[Line]:
        lines: list[Line] = []
        if project.is_static and wanted.itself:
            lines += self._corrected(project, list(project.requirements(wanted.extras)))
        elif wanted.itself and project.table:
            # Only a build tells what it requires, so each of its sources may be needed.
            named = map(project.line, self._sources(project))
            self._inputs.constraints += self._sourced(project, named, wanted)
        for group in wanted.groups:
            lines += project.group(group)
        return list(self._sourced(project, lines, wanted))

    def _corrected(self, project: Project, lines: list[Line]) -> list[Line]:
        """A project's own lines, under the overrides and exclusions that are for that project."""
        own = {str(line.requirement): line for line in lines}
        version = str(project.table.get("version", "0"))
        metadata = Metadata(project.name, version, None, tuple(own), ())
        texts = amended(self._inputs.index.corrections, project.name, metadata).requires
        return [own.get(text) or project.line(text) for text in texts]

    def _hold_other_sources(self, wanted: Wanted, *, is_strict: bool) -> None:
        """A source holds for its project even where only another package requires that.

        Otherwise a stranger's project of the same name would be taken in its place.
        """
        inputs = self._inputs
        every = [*inputs.requirements, *inputs.constraints, *inputs.overrides]
        placed = {self._project.name, *(line.name for line in every if line.requirement.url)}
        for member in self._members.values():
            if member.name not in placed:
                self._offer(member.line(member.name), member.folder.as_uri(), member)
        placed |= self._members.keys() | {home.name for home in inputs.homes}
        for project in {self._project.name: self._project, **self._members}.values():
            declared = {line.name for line in project.declared()}
            for name in self._sources(project).keys() - placed:
                chosen = self._chosen(project, name, wanted if project is self._project else None)
                for source in chosen:
                    # uv itself passes over the source of a project that no line names.
                    self._hold(project.line(name), source, project, is_strict and name in declared)

    def _hold(self, line: Line, source: _Source, user: Project, is_strict: bool) -> None:
        if "index" in source.table:
            self._tie(line, source, user, is_strict)
        elif url := location(source.table, source.owner.folder):
            inner = project_in(local_path(url)) if url.startswith("file:") else None
            self._offer(changed(line, marker=source.marker), url, inner)

    def _offer(self, line: Line, url: str, project: Project | None) -> None:
        """Make a location the only release of its project, in case that is needed."""
        if project and _is_virtual(project):
            return
        is_free = project and project.is_static and "version" in project.table
        # Any other takes a download or a build to read, which has to wait until it is needed.
        lines = self._inputs.constraints if is_free else self._inputs.spare
        if not any(other.name == line.name and other.requirement.url == url for other in lines):
            lines.append(changed(line, url=url))

    def _sources(self, project: Project) -> dict[str, list[_Source]]:
        """By the name of their package. A member inherits its root's."""
        if project.file not in self._tables:
            found = self._tables[project.file] = {}
            root = self._root if project.name in self._members else root_of(project)
            for owner in (root, project):
                for name, stated in part(owner.tool("uv"), "sources", dict, owner.file).items():
                    entries = tables(stated, f"the source of {name}", owner.file)
                    found[normalize(name)] = [_Source(entry, owner) for entry in entries]
        return self._tables[project.file]

    def _chosen(self, project: Project, name: str, wanted: Wanted | None) -> list[_Source]:
        """The sources of a package that hold with these extras and groups."""
        if self._settings.ignores_source(name):
            return []
        wanted = wanted or Wanted()
        sources = self._sources(project).get(name, [])
        for table, owner, _ in sources:
            if sum(kind in table for kind in _KINDS) != 1:
                text = f"the source of {name} needs exactly one of {', '.join(_KINDS)}"
                raise InputError(f"{owner.file}: {text}")
        selected = uv_choices.selection(wanted.extras, wanted.groups)
        chosen = [source for source in sources if uv_choices.conditions(source.table) <= selected]
        # uv locks one release for all extras and groups that do not conflict.
        if sources and not chosen:
            apart = uv_choices.apart(project)
            chosen = [x for x in sources if apart.isdisjoint(uv_choices.conditions(x.table))]
        found = []
        for table, owner, _ in chosen:
            marker = owner.marker(table.get("marker"), wanted.extras)
            if len(chosen) == 1:
                # It also tests a source's marker with every extra at once.
                marker = either(marker, owner.marker(table.get("marker"), project.extras))
            found.append(_Source(table, owner, marker))
        return found

    def _sourced(self, project: Project, lines: Iterable[Line], wanted: Wanted) -> Iterator[Line]:
        """The lines, each with the location that its source gives it."""
        for line in lines:
            sources = self._chosen(project, line.name, wanted)
            if not sources and line.name in self._members and not line.requirement.url:
                sources = [_Source({"workspace": True}, self._root)]
            is_covered = False
            for source in sources:
                if "index" in source.table:
                    self._tie(line, source, project, is_strict=True)
                    continue
                is_covered |= not source.marker
                narrowed = changed(line, marker=both(line.requirement.marker, source.marker))
                yield from self._located(narrowed, source)
            if not is_covered:
                yield line

    def _tie(self, line: Line, source: _Source, user: Project, is_strict: bool) -> None:
        inputs, name, file = self._inputs, source.table["index"], source.owner.file
        index = self._settings.index_named(name, source.owner, user, self._root)
        if not index and not is_strict:
            return
        if not index:
            text = f"the source of {line.name} is the index {name!r}, which is not there"
            raise InputError(f"{file}: {text}")
        marker = both(line.requirement.marker, source.marker)
        inputs.homes.append(IndexTie(line.name, index.url, marker, file, is_strict))
        inputs.index = inputs.index.over(IndexOptions(traits=(index.traits,)))
        if index.exclude_newer is not None:
            own = uv_settings.cutoff(index.exclude_newer, file)
            inputs.exclude_newer_for.setdefault(line.name, own)

    def _located(self, line: Line, source: _Source) -> list[Line]:
        table, owner, _ = source
        if "workspace" in table:
            member = self._members.get(line.name) or members(root_of(owner)).get(line.name)
            if not member:
                raise InputError(
                    f"{owner.file}: {line.name} is not a member of the workspace",
                    hints=["if it is a git submodule, run `git submodule update --init`"],
                )
            is_editable = table.get("editable") is not False
            return self._local(line, member.folder.as_uri(), is_editable, table.get("package"))
        url = location(table, owner.folder)
        if not url:
            raise InputError(f"{owner.file}: the source of {line.name} must be a string")
        return self._local(line, url, table.get("editable") is True, table.get("package"))

    def _local(
        self, line: Line, url: str, is_editable: bool, is_package: object = None
    ) -> list[Line]:
        """The line at its location, or else the requirements of a project that is no package."""
        if is_editable:
            self._inputs.editable.add(url)
        located = [changed(line, url=url, specifier=SpecifierSet())]
        inner = project_in(local_path(url)) if url.startswith("file:") else None
        if not inner:
            return located
        is_virtual = is_package is False or (is_package is None and _is_virtual(inner))
        lines = self._needs_of(inner, line)
        if is_virtual:
            return lines
        # The package's own metadata gives its requirements, but not where they come from.
        for one in lines:
            if one.file != inner.file:
                text = f"{inner.file} is a package that requires {one.file}, which is none"
                raise InputError(text, hints=["set package = true in the latter's [tool.uv]"])
            if one.requirement.url:
                self._inputs.constraints.append(changed(one, extras=set()))
        return located

    def _needs_of(self, inner: Project, line: Line) -> list[Line]:
        """What a local project requires where `line` asks for it, unless that has been read."""
        marker = line.requirement.marker
        extras = sorted(inner.extras.keys() & set(map(normalize, line.requirement.extras)))
        wanted = Wanted(inner.reached(extras))
        key = (f"{inner.folder} {marker}", wanted)
        if key in self._followed:
            return []
        self._followed.add(key)
        lines = self._lines(inner, wanted)
        return [changed(one, marker=both(one.requirement.marker, marker)) for one in lines]


def _is_virtual(project: Project) -> bool:
    return project.tool("uv").get("package") is False


def _overridden(line: Line, overrides: list[Line]) -> list[Line]:
    """uv's overrides replace the project's own lines too."""
    own = [override for override in overrides if override.name == line.name]
    if line.requirement.url or not own:
        return [line]
    marker = line.requirement.marker
    return [changed(one, marker=both(marker, one.requirement.marker)) for one in own]
