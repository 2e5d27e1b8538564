"""A vendor source as data: a row of index_data/sources.toml, or one of the user's own."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from cudaresolve import data
from cudaresolve.errors import InputError
from cudaresolve.names import normalize

EVERY_SOURCE = "all"
"""The name under which one mirror stands in for every source."""

_USER_KINDS = ("index", "find-links", "github")
_USER_KEYS = ("name", "url", "projects", "kind")


@dataclass(frozen=True)
class Row:
    """One vendor source. CONTRIBUTING.md leads to the meaning of each key."""

    name: str
    url: str
    projects: tuple[str, ...]
    kind: str = "index"
    paths: tuple[str, ...] = ("{project}/",)
    since: str | None = None
    follow: str | None = None
    probe: str | None = None
    aliases: tuple[str, ...] = ()
    named: str | None = None
    shared: tuple[str, ...] = ()
    tagged_only: bool = False
    behind_stubs: bool = False
    third_party: bool = False
    measure: tuple[str, ...] = ()
    own: bool = True
    """False for a row that ships with the package."""

    def lists(self, project: str) -> bool:
        """Whether the project matches one of this source's patterns."""
        return any(fnmatchcase(project, pattern) for pattern in self.projects)


@cache
def shipped() -> tuple[Row, ...]:
    """Return the vendor sources that come with cudaresolve."""

    def fields(row: Mapping[str, Any]) -> dict[str, Any]:
        return {k: tuple(v) if isinstance(v, list) else v for k, v in row.items() if k != "source"}

    return tuple(Row(**fields(row), own=False) for row in data.table("sources")["vendor"])


def user_rows(tables: object, where: str) -> tuple[Row, ...]:
    """The tables of [[tool.cudaresolve.sources]]. `where` names their file."""
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"{where}: write each source as a [[tool.cudaresolve.sources]] table")
    rows = tuple(_user_row(t, f"{where}: source {number}") for number, t in enumerate(tables, 1))
    names = [row.name for row in rows]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{where}: two sources are named {twice[0]}")
    return rows


def _user_row(table: Mapping[str, Any], where: str) -> Row:
    if unknown := sorted(table.keys() - set(_USER_KEYS)):
        details = [f"known: {', '.join(_USER_KEYS)}"]
        raise InputError(f"{where} has an unknown key {unknown[0]!r}", details=details)
    name, url, projects = map(table.get, ("name", "url", "projects"))
    kind = table.get("kind", _USER_KINDS[0])
    if not isinstance(name, str) or not re.fullmatch(r"[\w.-]+", name) or name == EVERY_SOURCE:
        raise InputError(f'{where} needs a name, one word other than "{EVERY_SOURCE}"')
    if not isinstance(url, str) or not url.startswith(("https://", "http://", "file:")):
        raise InputError(f"{where} needs a url that starts with https://, http:// or file:")
    if not (isinstance(projects, list) and projects and all(isinstance(p, str) for p in projects)):
        raise InputError(f'{where} must list the projects that it supplies, such as ["torch"]')
    if kind not in _USER_KINDS:
        raise InputError(f"{where} has kind {kind!r}, not one of {', '.join(_USER_KINDS)}")
    return Row(name, url, tuple(map(normalize, projects)), kind)
