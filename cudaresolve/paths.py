"""Paths as they are shown and stored."""

from __future__ import annotations

import os
from pathlib import Path


def path_from(path: str | os.PathLike[str], start: str | os.PathLike[str] = os.curdir) -> str:
    """A path as seen from `start`. On Windows none leads to another drive, so that stays whole."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return os.path.abspath(path)


def relative(path: str | Path, folder: Path) -> str:
    """With forward slashes. A path that shares nothing but the root with `folder` stays whole."""
    whole, start = (Path(os.path.abspath(place)) for place in (path, folder))
    if whole.parts[:2] != start.parts[:2] and not whole.is_relative_to(start):
        return whole.as_posix()
    return Path(path_from(whole, start)).as_posix()
