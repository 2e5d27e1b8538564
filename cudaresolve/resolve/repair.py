"""The smallest change to a set of versions that makes it run on a target."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from packaging.requirements import Requirement
from packaging.version import Version

from cudaresolve.errors import IncompatibleError
from cudaresolve.resolve.locking import make_lock
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.result import Lock
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace


def smallest_fix(
    versions: Mapping[str, Version], roots: Collection[str], target: Target, workspace: Workspace
) -> Lock | None:
    """A lock of `roots` that keeps as many of `versions` as it can. None where there is none."""
    lines = tuple(Line(Requirement(root), "the lock") for root in roots)
    try:
        return make_lock(Request(lines, preferred=dict(versions)), target, workspace)
    except IncompatibleError:
        return None
