"""A uv project's extras and groups: which come unasked, and which are locked together."""

from __future__ import annotations

from collections.abc import Iterable

from cudaresolve.inputs.pyproject import Project, Table, changed, part, tables
from cudaresolve.inputs.stated import Inputs
from cudaresolve.names import normalize
from cudaresolve.resolve.request import Line

Choice = tuple[str, str]
"""``extra`` or ``group``, and a name."""


def conflicts(project: Project) -> list[set[Choice]]:
    """Each set of a project's extras and groups of which uv installs only one."""
    found = []
    for items in part(project.tool("uv"), "conflicts", list, project.file):
        rivals: set[Choice] = set()
        for item in tables(items, "conflicts", project.file):
            if normalize(str(item.get("package", project.name))) == project.name:
                rivals |= conditions(item)
        found.append(rivals)
    return found


def default_groups(project: Project) -> list[str]:
    """The groups that uv installs unasked."""
    stated = project.tool("uv").get("default-groups")
    if stated is None or stated == "all":
        return [name for name in project.groups if stated or name == "dev"]
    names = part(project.tool("uv"), "default-groups", list, project.file)
    return [normalize(str(name)) for name in names]


def displaced(project: Project, extras: Iterable[str], groups: Iterable[str]) -> list[str]:
    """The default groups that conflict with what has been asked for, and so give way to it."""
    asked = selection(extras, groups)
    rivals = set[Choice]().union(*(one for one in conflicts(project) if one & asked)) - asked
    return [name for name in default_groups(project) if ("group", name) in rivals]


def selection(extras: Iterable[str], groups: Iterable[str]) -> set[Choice]:
    return {("extra", normalize(e)) for e in extras} | {("group", normalize(g)) for g in groups}


def conditions(table: Table) -> set[Choice]:
    """The extra or the group that a table names."""
    return {(kind, normalize(str(table[kind]))) for kind in table.keys() & {"extra", "group"}}


def apart(project: Project) -> set[Choice]:
    """The extras and groups that uv locks apart from the rest. A target's own extra is one."""
    targets = part(project.tool("cudaresolve"), "targets", dict, project.file)
    return selection(targets, ()).union(*conflicts(project))


def shared_bounds(project: Project, inputs: Inputs) -> list[Line]:
    """The ranges in a project's other extras and groups, which uv locks together with the rest."""
    lists = {("extra", name): texts for name, texts in project.extras.items()}
    lists |= {("group", name): texts for name, texts in project.groups.items()}
    decided = {project.name, *(line.name for line in inputs.overrides), *inputs.without}
    known = {(line.name, line.requirement.specifier) for line in inputs.requirements}
    found = []
    for key in sorted(lists.keys() - apart(project)):
        for line in (project.line(text) for text in lists[key] if isinstance(text, str)):
            ranges = line.requirement.specifier
            if ranges and line.name not in decided and (line.name, ranges) not in known:
                found.append(changed(line, extras=set()))
    return found
