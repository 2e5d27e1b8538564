"""The results of looking at one wheel, conda package or lock, with no target in mind."""

from __future__ import annotations

from dataclasses import dataclass

from cudaresolve.catalog.catalog import Evidence
from cudaresolve.compat.package import Package
from cudaresolve.compat.report import Report
from cudaresolve.compat.support import Limit, Support, faults_anywhere
from cudaresolve.compat.system import SystemNeed


@dataclass(frozen=True)
class Inspection:
    """What one file holds, and which GPUs and drivers run it."""

    filename: str
    sha256: str | None
    evidence: Evidence
    package: Package
    support: list[Support]


@dataclass(frozen=True)
class LockInspection:
    """Which GPUs and drivers run a lock, and what else the machine must have."""

    path: str
    report: Report
    support: list[Support]
    """Empty where it has no GPU package."""
    needs: list[SystemNeed]

    @property
    def faults(self) -> list[Limit]:
        """What would keep it from running on any GPU."""
        return faults_anywhere(self.report)
