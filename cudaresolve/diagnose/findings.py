"""What `doctor` finds, how bad each finding is, and the error text that it causes."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum

from cudaresolve import data


class Level(str, Enum):
    """Worst first."""

    ERROR = "error"
    UNCHECKED = "unchecked"
    WARNING = "warning"


@dataclass(frozen=True)
class Finding:
    level: Level
    kind: str
    """A `Kind` of the verdict, or one of those that docs/doctor.md adds."""
    project: str | None
    text: str
    details: tuple[str, ...] = ()

    @property
    def symptom(self) -> str | None:
        """What the user's program would say."""
        about = "\n".join([self.text, *self.details])
        for row in data.table("symptoms")["symptom"]:
            fits = self.kind in row["kinds"] and self.project in row.get("projects", [self.project])
            if fits and (found := re.search(row.get("when", ""), about)):
                return str(row["text"]).format(*found.groups())
        return None

    def rank(self) -> tuple[int, int]:
        order: list[str] = data.table("symptoms")["order"]
        place = order.index(self.kind) if self.kind in order else len(order)
        return list(Level).index(self.level), place
