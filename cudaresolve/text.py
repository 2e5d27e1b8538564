"""Keeping outside text as text."""

from __future__ import annotations


def one_line(text: str) -> str:
    """Line breaks and control codes become visible escapes, so they can start nothing."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def is_true(text: str) -> bool:
    return text.strip().lower() in ("1", "true", "yes", "on", "y", "t")
