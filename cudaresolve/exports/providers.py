"""Which project provides a module, by index_data/modules.txt.

A module's name is never taken for a project's: a stranger may own that.
"""

from __future__ import annotations

import sys
from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

from cudaresolve import data
from cudaresolve.versions import major_minor


class Row(NamedTuple):
    """One project of the table."""

    project: str
    listed: int
    """How many of the surveyed projects list it themselves."""
    locked: int
    """How many of their locks hold it."""
    modules: tuple[str, ...]


@cache
def rows() -> dict[str, Row]:
    """Every project of the table, the most listed first."""
    found = []
    for line in (data.ROOT / "modules.txt").read_text("utf-8").splitlines():
        if not line.startswith("#"):
            project, listed, locked, *modules = line.split()
            found.append(Row(project, int(listed), int(locked), tuple(modules)))
    found.sort(key=lambda row: (-row.listed, -row.locked))
    return {row.project: row for row in found}


@cache
def _by_module() -> dict[str, list[str]]:
    table = data.table("modules")
    found = {row["module"]: [row["project"]] for row in table["first"]}
    for row in rows().values():
        for module in row.modules:
            found.setdefault(module, []).append(row.project)
    return {module: list(dict.fromkeys(projects)) for module, projects in found.items()}


def providers_of(path: str) -> list[str]:
    """The projects that provide a module, or a dotted name in one. The best to add comes first."""
    while path and path not in _by_module():
        path = path.rpartition(".")[0]
    return _by_module().get(path, [])


def provider_of(path: str, among: Collection[str] = ()) -> str | None:
    """The one project for a module. One of `among`, which are there already, beats any other."""
    projects = providers_of(path)
    for project in projects:
        if project in among:
            return project
    return projects[0] if projects else None


def modules_of(project: str) -> tuple[str, ...]:
    """The modules that a project's releases have been seen to hold."""
    row = rows().get(project)
    return row.modules if row else ()


def is_standard(path: str, python: Sequence[int]) -> bool:
    """Whether a module is part of a version of Python, which need not be the one that runs."""
    top, table = path.partition(".")[0], data.table("modules")["standard"]
    for version, names in table["removed_in"].items():
        if top in names:
            return tuple(python[:2]) < major_minor(version)
    for version, names in table["added_in"].items():
        if top in names:
            return tuple(python[:2]) >= major_minor(version)
    return top in sys.stdlib_module_names or top == "__main__"
