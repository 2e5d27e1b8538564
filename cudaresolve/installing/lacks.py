"""Failures that come from a program or a library which the machine lacks."""

from __future__ import annotations

import re
from typing import NamedTuple

from cudaresolve import data


class Lack(NamedTuple):
    """Something that is missing, and the ways to supply it."""

    sign: str
    """The line of the error that shows it."""
    hint: str
    requirement: str | None
    """A wheel that can stand in for the system's package."""


def find(table: str, lines: list[str]) -> Lack | None:
    """What the last telling line of an error shows to be missing, by a table's `lack` rows."""
    for line in reversed(lines):
        for row in data.table(table)["lack"]:
            if found := re.search(row["pattern"], line):
                return Lack(line, row["hint"].format(*found.groups()), row.get("line"))
    return None
