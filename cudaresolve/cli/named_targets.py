"""The tables [tool.cudaresolve.targets.NAME], whose keys are the flags of `lock`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from cudaresolve.cli import options
from cudaresolve.cli.options import MANY, Option
from cudaresolve.errors import InputError
from cudaresolve.paths import path_from

OWN = [
    Option("files", "FILE", "this target's requirements", MANY, is_path=True),
    Option("output", "PATH", "this target's lock", is_path=True),
]
SETTINGS = OWN + options.SOURCES + options.POLICY
"""What a table may hold beside its target."""


def _tables() -> tuple[Path, dict[str, dict[str, Any]]]:
    path, project = options.project_table(Path.cwd())
    tables = project.get("targets", {})
    if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
        raise InputError(f"{path}: each target needs a table, [tool.cudaresolve.targets.NAME]")
    known = [option.name for option in options.TARGET + SETTINGS]
    for name, table in tables.items():
        if not re.fullmatch(r"\w[\w-]*", name, re.ASCII):
            raise InputError(f"{path}: a target's name takes letters, digits, - and _: {name!r}")
        if unknown := [key for key in table if key not in known]:
            raise InputError(
                f"{path}: unknown key {unknown[0]!r} in [tool.cudaresolve.targets.{name}]",
                details=[f"known: {', '.join(known)}"],
            )
    return path, tables


def names() -> list[str]:
    """Return the names of the targets that the project's settings declare."""
    return list(_tables()[1])


def find(word: str) -> str | None:
    """The name that a --target value means. From pyproject.toml, it arrives as a path."""
    path, tables = _tables()
    return next((n for n in tables if word in (n, path_from(path.parent / n))), None)


def values(name: str, wanted: list[Option]) -> dict[str, Any]:
    """By destination, with None for what the table leaves out."""
    path, tables = _tables()
    prefix = f"targets.{name}."
    return {o.dest: options.from_table(o, tables[name], path, prefix) for o in wanted}
