"""The order in which `doctor` tells its findings, and the error text that each one causes."""

from __future__ import annotations

import re

from cudaresolve import data
from cudaresolve.compat.report import Finding, Status


def symptom(finding: Finding) -> str | None:
    """What the user's program would say, for a finding that makes it fail."""
    if finding.status is not Status.FAILS:
        return None
    about = "\n".join([finding.text, *finding.details])
    for row in data.table("symptoms")["symptom"]:
        if finding.kind not in row["kinds"]:
            continue
        if "projects" in row and finding.project not in row["projects"]:
            continue
        if found := re.search(row.get("when", ""), about):
            return str(row["text"]).format(*found.groups())
    return None


def rank(finding: Finding) -> tuple[int, int]:
    """A key that sorts the worst first, and causes before what follows from them."""
    order: list[str] = data.table("symptoms")["order"]
    place = order.index(finding.kind) if finding.kind in order else len(order)
    return -list(Status).index(finding.status), place
