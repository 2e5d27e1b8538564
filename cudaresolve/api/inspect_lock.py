"""The job `inspect`, for a lock."""

from __future__ import annotations

from dataclasses import replace
from os import PathLike, fspath

from cudaresolve.api.check import check
from cudaresolve.audit.inspection import LockInspection
from cudaresolve.compat.support import support_of_set
from cudaresolve.compat.system import system_needs
from cudaresolve.files import read_text
from cudaresolve.locks.header import Recorded
from cudaresolve.progress import Progress
from cudaresolve.settings import Settings
from cudaresolve.target.declare import Declaration
from cudaresolve.target.model import NO_GPU


def inspect_lock(
    path: str | PathLike[str],
    host: Declaration | None = None,
    *,
    strict: bool = False,
    settings: Settings | None = None,
    progress: Progress | None = None,
) -> LockInspection:
    """Say on which GPUs and drivers a lock runs, whichever tool wrote it.

    `host` picks among its files. By default they are those of the lock's own target.
    """
    name = fspath(path)
    # The machine at hand has no bearing on this, so its GPU must not be looked for.
    gpus = tuple(Recorded(read_text(name), name).values("gpu")) or (NO_GPU,)
    declared = replace(host or Declaration(), gpus=gpus)
    checked = check(
        name, [declared], fix=False, strict=strict, settings=settings, progress=progress
    )
    report = checked.report
    needs = system_needs(report.packages.values(), report.roots, report.target)
    return LockInspection(name, report, support_of_set(report), needs)
