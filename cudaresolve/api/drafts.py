"""What the jobs `lock` and `why` give, for wheels and for conda alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cudaresolve.compat.package import Package
from cudaresolve.resolve.request import Request
from cudaresolve.target.model import Target

Adjust = Callable[[Request, Target], Request]
"""Changes a request just before the search, as `install` does to keep what is installed."""


@dataclass(frozen=True)
class Why:
    """Why a package has its version."""

    package: Package
    target: Target
    required_by: Sequence[str]
    """Each chain of requirements that leads to it."""
    newer: Sequence[tuple[str, str]]
    """Each newer version, newest first, with what stands in its way."""
