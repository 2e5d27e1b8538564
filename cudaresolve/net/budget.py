"""The limit on what one run may download in order to judge or to build packages."""

from __future__ import annotations

import threading

from cudaresolve.errors import UnfinishedError
from cudaresolve.progress import megabytes

DEFAULT_BUDGET = 5_000_000_000


class BudgetError(UnfinishedError):
    """A step would download more than the user allows."""


class Budget:
    """Counts wheels to measure, source archives, build tools and toolkits together."""

    def __init__(self, limit: int = DEFAULT_BUDGET):
        self.limit = limit
        self.spent = 0
        self._lock = threading.Lock()

    def spend(self, size: int, failure: str) -> None:
        """Count a download, or raise `BudgetError` with `failure` as its headline."""
        with self._lock:
            if self.spent + size > self.limit:
                used = f"{megabytes(self.spent)} of the {megabytes(self.limit)} download budget"
                enough = (self.spent + size) // 10**9 + 2
                raise BudgetError(
                    failure,
                    details=[f"reading it takes {megabytes(size)}, and {used} is spent"],
                    hints=[f"raise the budget with --max-download {enough}GB; results are cached"],
                )
            self.spent += size
