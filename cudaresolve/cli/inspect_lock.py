"""`cudaresolve inspect LOCK`: where a lock runs, and which package sets each limit."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from cudaresolve.audit.inspection import LockInspection
from cudaresolve.cli.printing import table
from cudaresolve.compat.report import Status
from cudaresolve.compat.support import Support
from cudaresolve.compat.system import debian_packages
from cudaresolve.locks import system_lines
from cudaresolve.text import counted, some


def describe(result: LockInspection) -> Iterator[str]:
    """A line for each architecture, and then what the table does not cover."""
    report = result.report
    yield f"{result.path}: {counted(len(report.packages), 'package')} for {report.target.host}"
    yield ""
    if result.support:
        rows = [("GPU", "", "Driver", "Limited by"), *map(_row, result.support)]
        yield from table(rows, "  ")
    else:
        yield "None of the packages that were read holds CUDA code."
    if necessary := system_lines.necessary(result.needs):
        yield from ("", f"The system must have: {' '.join(debian_packages(necessary))}")
        yield from (f"  {reason}" for reason in system_lines.reasons(necessary))
    if result.faults:
        yield from ("", "Whatever the GPU, it has these faults:")
        yield from (f"  {limit.package} {limit.reason.text}" for limit in result.faults)
    if unchecked := report.having(Status.UNCHECKED):
        yield from ("", "The table leaves out what could not be checked:")
        yield from (f"  {p} {report.verdicts[p.name].doubt[0]}" for p in unchecked)


def _row(row: Support) -> tuple[str, str, str, str]:
    gpu = (f"sm_{row.architecture.arch}", row.architecture.example or "")
    # NVIDIA's libraries mostly follow the framework that requires them, so that alone is named.
    frameworks = [limit for limit in row.limits if not limit.package.rules.promised]
    names = [str(limit.package) for limit in frameworks or row.limits]
    if not row.driver:
        first = f"{names[0]} {row.limits[0].reason.text}" if names else ""
        return (*gpu, "none", first + (f"; also {some(names[1:], 2)}" if names[1:] else ""))
    cause = some(names, 3) if names else "the GPU itself"
    return (*gpu, f"{row.driver} or newer", cause + ("; compiles PTX at first use" * row.jit))


def as_json(result: LockInspection) -> dict[str, Any]:
    """The same as an object. `runs_on` has the keys that it has for a wheel, and `limits`."""
    runs_on = []
    for row in result.support:
        limits = [
            {"name": package.name, "version": str(package.version), "reason": reason.text}
            for package, reason in row.limits
        ]
        runs_on.append({**support_as_json(row), "limits": limits})
    return {
        "path": result.path,
        "runs_on": runs_on,
        "system": system_lines.as_json(result.needs),
        "faults": [f"{limit.package} {limit.reason.text}" for limit in result.faults],
        "unchecked": [package.name for package in result.report.having(Status.UNCHECKED)],
    }


def support_as_json(row: Support) -> dict[str, Any]:
    """One architecture, for a wheel or a lock."""
    return {
        "arch": row.architecture.arch,
        "driver": row.driver,
        "jit": row.jit,
        "problem": row.problem and row.problem.text,
    }
