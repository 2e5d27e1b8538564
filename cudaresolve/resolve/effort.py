"""The bound on searching. It counts steps, not seconds, so a busy machine answers the same."""

from __future__ import annotations

ONE_SEARCH = 60_000
"""A step is one release tried. Reading a release's requirements for the first time counts more."""
ONE_TRIAL = 6_000
ALL_TRIALS = 90_000
"""For `--relax`, or for a fix."""
ALL_HINTS = 45_000


class Effort:
    """The steps that may still be taken. Those of a `part` count for the whole too."""

    def __init__(self, steps: int, whole: Effort | None = None):
        self._left = steps
        self._whole = whole

    def part(self, steps: int) -> Effort:
        """A share of this effort."""
        return Effort(steps, self)

    def spend(self, steps: int) -> None:
        """Count some steps."""
        self._left -= steps
        if self._whole:
            self._whole.spend(steps)

    @property
    def is_spent(self) -> bool:
        """Whether it is time to give up."""
        return self._left <= 0 or bool(self._whole and self._whole.is_spent)
