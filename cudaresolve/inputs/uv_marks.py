"""How the lines that a lock adds to a pyproject.toml are told from the user's own."""

from __future__ import annotations

import re
from typing import Any

from cudaresolve.data import parse_toml
from cudaresolve.errors import InputError

MARK = "  # cudaresolve"
"""It ends each line of ours. Such a line is a whole item of a list, or part of a whole table."""
END = "# end of cudaresolve's uv settings"
BLOCK = re.compile(rf"^# cudaresolve uv settings, .*?^{END}\r?$\n?", re.MULTILINE | re.DOTALL)
PINNED = re.compile(r'\s*"([\w.-]+)==.*\s# cudaresolve\s*$')
ADDED = "extras made for the targets: "
"""Starts the header's line that tells our extras from those which the user had already."""
# `uv add` may put a key of its own at the end of our index's table, where that would be orphaned.
_OUR_INDEX = re.compile(
    r"^\[\[tool\.uv\.index\]\][ \t]+# cudaresolve[ \t]*\n(?:[\w-]+ = .*\n?)*", re.MULTILINE
)
_MARKED = re.compile(r"^.*\S[ \t]+# cudaresolve[ \t]*$\n?", re.MULTILINE)


def without_ours(text: str) -> str:
    """The text of a pyproject.toml without what a lock has added to it."""
    return _MARKED.sub("", _OUR_INDEX.sub("", BLOCK.sub("", text)))


def added_extras(text: str) -> list[str]:
    """The extras of a pyproject.toml that a lock has made."""
    found = re.search(rf"^# {ADDED}(.*)", text, re.MULTILINE)
    return found[1].split() if found else []


def parsed(text: str, name: str) -> dict[str, Any]:
    """All that a pyproject.toml holds."""
    try:
        return parse_toml(text)
    except ValueError as error:
        raise InputError(f"{name} is not valid TOML: {error}") from error


def users_own(text: str, name: str) -> dict[str, Any]:
    """What a pyproject.toml holds apart from our lines."""
    whole, own = parsed(text, name), without_ours(text)
    try:
        return whole if own == text else parse_toml(own)
    except ValueError:
        raise InputError(
            f"{name}: the lines that end in `{MARK.strip()}` have been rearranged",
            hints=["delete the entries that have that comment, and lock again"],
        ) from None
