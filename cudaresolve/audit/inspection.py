"""The result of looking at one wheel or conda package by itself."""

from __future__ import annotations

from dataclasses import dataclass

from cudaresolve.catalog.catalog import Evidence
from cudaresolve.compat.package import Package
from cudaresolve.compat.summary import Support


@dataclass(frozen=True)
class Inspection:
    """What one file holds, and which GPUs and drivers run it."""

    filename: str
    sha256: str | None
    evidence: Evidence
    package: Package
    support: list[Support]
