"""Paths as they are shown and stored."""

from __future__ import annotations

import os


def path_from(path: str | os.PathLike[str], start: str | os.PathLike[str] = os.curdir) -> str:
    """A path as seen from `start`. On Windows none leads to another drive, so that stays whole."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return os.path.abspath(path)
