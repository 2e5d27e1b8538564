"""Failures that come from a program or a library which the machine lacks."""

from __future__ import annotations

import re

from cudaresolve import data


def supply(table: str, text: str) -> str | None:
    """How to supply what a text shows to be missing, by the `lack` rows of a table."""
    for row in data.table(table)["lack"]:
        if found := re.search(row["pattern"], text):
            return str(row["hint"].format(*found.groups()))
    return None
