"""Keeping outside text as text."""

from __future__ import annotations

from collections.abc import Sequence


def one_line(text: str) -> str:
    """Line breaks and control codes become visible escapes, so they can start nothing."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def is_true(text: str) -> bool:
    """Whether a setting's text means yes."""
    return text.strip().lower() in ("1", "true", "yes", "on", "y", "t")


def counted(number: int, noun: str) -> str:
    """A number with its noun, as in ``1 package`` or ``3 packages``."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def some(names: Sequence[str], limit: int = 1) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(names[:limit])
    return f"{shown} and {len(names) - limit} more" if len(names) > limit else shown
