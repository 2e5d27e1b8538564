"""A pyproject.toml as uv reads it: each requirement with the source that uv takes it from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from packaging.specifiers import SpecifierSet

from cudaresolve.errors import InputError
from cudaresolve.formats.input_project import Project, Table, both, changed, location, part, tables
from cudaresolve.formats.stated import IndexTie, Inputs, Wanted
from cudaresolve.formats.uv_settings import Layer, UvSettings, indexes
from cudaresolve.formats.uv_workspace import members, project_in, root_of
from cudaresolve.names import normalize
from cudaresolve.net.remote import local_path
from cudaresolve.resolve.request import Line

_KINDS = ("index", "git", "path", "url", "workspace")


def conflicts(project: Project) -> list[set[tuple[str, str]]]:
    """Each set of a project's extras and groups of which uv installs only one."""
    return [
        {
            (kind, normalize(str(item[kind])))
            for item in tables(items, "conflicts", project.file)
            for kind in ("extra", "group")
            if kind in item and normalize(str(item.get("package", project.name))) == project.name
        }
        for items in part(project.tool("uv"), "conflicts", list, project.file)
    ]


class Uv:
    """Reads one project, and the sources of the local projects that it leads to."""

    def __init__(self, project: Project, root: Project, inputs: Inputs):
        self._project = project
        self._root = root
        self._inputs = inputs
        self._settings = UvSettings(root)
        self._members = members(root)
        self._followed: set[tuple[str, Wanted]] = set()

    def read(self, wanted: Wanted) -> None:
        """Add what `uv sync` would install, given these extras and groups."""
        project, root, inputs = self._project, self._root, self._inputs
        self._settings.apply(inputs)
        defaults = self._default_groups() if wanted.default_groups else []
        groups = tuple(dict.fromkeys(map(normalize, [*wanted.groups, *defaults])))
        wanted = wanted._replace(extras=tuple(map(normalize, wanted.extras)), groups=groups)
        self._check_conflicts(wanted)
        overrides = self._listed("override-dependencies")
        inputs.overrides += overrides
        inputs.constraints += self._listed("constraint-dependencies")
        inputs.build_constraints += self._listed("build-constraint-dependencies")
        inputs.without.update(line.name for line in self._listed("exclude-dependencies"))
        lines = self._lines(project, wanted)
        if wanted.itself and not project.table:
            for member in self._members.values():
                lines += self._local(root.line(member.name), member.folder.as_uri(), True)
        for line in (line for line in lines if line.name not in inputs.without):
            # uv's overrides replace the project's own lines too.
            if not line.requirement.url and any(line.name == other.name for other in overrides):
                own = (other for other in overrides if other.name == line.name)
                inputs.requirements += (_overridden(line, other) for other in own)
            else:
                inputs.requirements.append(line)
        self._keep_local()

    def _default_groups(self) -> list[str]:
        project = self._project
        stated = project.tool("uv").get("default-groups")
        if stated is None or stated == "all":
            return [name for name in project.groups if stated or name == "dev"]
        return list(map(str, part(project.tool("uv"), "default-groups", list, project.file)))

    def _check_conflicts(self, wanted: Wanted) -> None:
        chosen = {*(("extra", e) for e in wanted.extras), *(("group", g) for g in wanted.groups)}
        for rivals in conflicts(self._project):
            if len(clash := sorted(rivals & chosen)) > 1:
                names = " and ".join(f"the {kind} {name}" for kind, name in clash)
                raise InputError(f"{self._project.file} declares that {names} conflict")

    def _listed(self, key: str) -> list[Line]:
        root = self._root
        texts = part(root.tool("uv"), key, list, root.file)
        if not all(isinstance(text, str) for text in texts):
            raise InputError(f"{root.file}: a table in {key} is not supported")
        return list(self._sourced(root, map(root.line, texts), Wanted()))

    def _lines(self, project: Project, wanted: Wanted) -> list[Line]:
        lines: list[Line] = []
        if project.is_static and wanted.itself:
            lines += project.requirements(wanted.extras)
        elif wanted.itself and project.table:
            # Only a build tells what it requires, so each of its sources may be needed.
            named = map(project.line, self._sources(project))
            self._inputs.constraints += self._sourced(project, named, wanted)
        for group in wanted.groups:
            lines += project.group(group)
        return list(self._sourced(project, lines, wanted))

    def _keep_local(self) -> None:
        """uv locks a workspace as a whole, so a source also holds where others need its project."""
        placed = {
            line.name
            for line in self._inputs.requirements + self._inputs.constraints
            if line.requirement.url
        }
        tied = {home.name for home in self._inputs.homes}
        for project in {self._project.name: self._project, **self._members}.values():
            for line in (line for line in project.declared() if line.name not in tied | placed):
                for source, owner in self._chosen(project, line.name, Wanted()):
                    if "index" in source:
                        self._tie(line._replace(file=project.file), source, owner, project, False)
                    elif "path" in source and (owner.folder / str(source["path"])).is_dir():
                        self._offer(project_in(owner.folder / source["path"]), placed)
        for member in self._members.values():
            self._offer(member, placed)

    def _offer(self, project: Project | None, placed: set[str]) -> None:
        """Make a folder the only release of its project, where that takes no build."""
        if not project or project.name in {*placed, self._project.name}:
            return
        if project.is_static and "version" in project.table and not _is_virtual(project):
            placed.add(project.name)
            line = changed(project.line(project.name), url=project.folder.as_uri())
            self._inputs.constraints.append(line)

    def _sources(self, project: Project) -> dict[str, tuple[list[Table], Project]]:
        """By project: its sources and the file that states them. A member inherits its root's."""
        return {
            normalize(name): (tables(stated, f"the source of {name}", owner.file), owner)
            for owner in (
                self._root if project.name in self._members else root_of(project),
                project,
            )
            for name, stated in part(owner.tool("uv"), "sources", dict, owner.file).items()
        }

    def _chosen(self, project: Project, name: str, wanted: Wanted) -> list[tuple[Table, Project]]:
        sources, owner = self._sources(project).get(name, ([], project))
        for source in sources:
            if sum(kind in source for kind in _KINDS) != 1:
                text = f"the source of {name} needs exactly one of {', '.join(_KINDS)}"
                raise InputError(f"{owner.file}: {text}")
        return [
            (source, owner)
            for source in sources
            if not self._settings.ignores_source(name)
            and ("extra" not in source or normalize(str(source["extra"])) in wanted.extras)
            and ("group" not in source or normalize(str(source["group"])) in wanted.groups)
        ]

    def _sourced(self, project: Project, lines: Iterable[Line], wanted: Wanted) -> Iterator[Line]:
        """The lines, each with the location that its source gives it."""
        for line in lines:
            sources = self._chosen(project, line.name, wanted)
            if not sources and line.name in self._members and not line.requirement.url:
                sources = [({"workspace": True}, self._root)]
            is_covered = False
            for source, owner in sources:
                if "index" in source:
                    self._tie(line, source, owner, project, True)
                    continue
                marker = owner.marker(source.get("marker"))
                is_covered |= not marker
                narrowed = changed(line, marker=both(line.requirement.marker, marker))
                yield from self._located(narrowed, source, owner)
            if not is_covered:
                yield line

    def _tie(
        self, line: Line, source: Table, owner: Project, user: Project, is_needed: bool
    ) -> None:
        layers = (Layer(one.tool("uv"), one.file) for one in (owner, user, self._root))
        named = (index for layer in layers for index in indexes(layer))
        if not (index := next((i for i in named if i.name == source["index"]), None)):
            text = f"the source of {line.name} is the index {source['index']!r}, which is not there"
            raise InputError(f"{owner.file}: {text}")
        if not index.is_flat:
            marker = both(line.requirement.marker, owner.marker(source.get("marker")))
            self._inputs.homes.append(IndexTie(line.name, index.url, marker, owner.file))
        elif is_needed:
            raise InputError(
                f"{owner.file}: tying {line.name} to the flat index {index.name} is not supported",
                hints=["give the wheel's address as its source: { url = ... }"],
            )

    def _located(self, line: Line, source: Table, owner: Project) -> list[Line]:
        if "workspace" not in source:
            if not (url := location(source, owner.folder, owner.file)):
                raise InputError(f"{owner.file}: the source of {line.name} must be a string")
            is_editable = source.get("editable") is True
        elif member := self._members.get(line.name) or members(root_of(owner)).get(line.name):
            url, is_editable = member.folder.as_uri(), source.get("editable") is not False
        else:
            raise InputError(f"{owner.file}: {line.name} is not a member of the workspace")
        return self._local(line, url, is_editable, source.get("package"))

    def _local(
        self, line: Line, url: str, is_editable: bool, is_package: object = None
    ) -> list[Line]:
        """The line at its location, or else the requirements of a project that is no package."""
        if is_editable:
            self._inputs.editable.add(url)
        located = [changed(line, url=url, specifier=SpecifierSet())]
        if not (url.startswith("file:") and (inner := project_in(local_path(url)))):
            return located
        is_virtual = is_package is False or (is_package is None and _is_virtual(inner))
        extras = sorted(inner.extras.keys() & set(map(normalize, line.requirement.extras)))
        key = (f"{url} {line.requirement.marker}", Wanted(tuple(extras)))
        if key in self._followed:
            return [] if is_virtual else located
        self._followed.add(key)
        lines = [
            changed(one, marker=both(one.requirement.marker, line.requirement.marker))
            for one in self._lines(inner, key[1])
        ]
        if is_virtual:
            return lines
        if virtual := next((one for one in lines if one.file != inner.file), None):
            text = f"{inner.file} is a package that requires {virtual.file}, which is none"
            raise InputError(text, hints=["set package = true in the latter's [tool.uv]"])
        self._inputs.constraints += (changed(x, extras=set()) for x in lines if x.requirement.url)
        return located


def _is_virtual(project: Project) -> bool:
    return project.tool("uv").get("package") is False


def _overridden(line: Line, override: Line) -> Line:
    marker = both(line.requirement.marker, override.requirement.marker)
    return changed(override, marker=marker)
