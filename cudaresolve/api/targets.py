"""The target of a job, from a finished `Target` or from what the user has declared of one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from cudaresolve.target import profile
from cudaresolve.target.declare import Declaration
from cudaresolve.target.model import Target

if TYPE_CHECKING:
    from cudaresolve.inputs.project_python import ProjectPython

Machines = Target | Sequence[Declaration] | None
"""A target, or a declaration for each machine that shares one. None stands for this machine."""

ANY_PYTHON = "3.12"
"""For jobs in which the active Python has no say, and need not exist."""


def make_target(
    gpus: str | Sequence[str] = (),
    driver: str | None = None,
    *,
    driver_cuda: str | None = None,
    python_version: str | None = None,
    platform: str | None = None,
    glibc: str | None = None,
    system_cuda: str | None = None,
) -> Target:
    """Make a target from the values that the flags take. What is left out is detected."""
    names = (gpus,) if isinstance(gpus, str) else tuple(gpus)
    declared = Declaration(names, driver, driver_cuda, python_version, platform, glibc, system_cuda)
    return declared.target()


def declarations(machines: Machines) -> list[Declaration]:
    """What is stated of each machine."""
    if isinstance(machines, Target):
        return [profile.from_table(profile.describe(machines), "the target")]
    return list(machines or [Declaration()])


def target_of(machines: Machines, python: str | None = None) -> Target:
    """One target for all the machines. `python` stands in where none is declared."""
    if isinstance(machines, Target):
        return machines
    complete = (
        replace(d, python_version=d.python_version or python) for d in declarations(machines)
    )
    return profile.combine([declaration.target() for declaration in complete])


def target_for(machines: Machines, python: ProjectPython) -> Target:
    """One target for all the machines, with a Python that the project allows."""
    is_open = not isinstance(machines, Target) and not all(
        declared.python_version for declared in declarations(machines)
    )
    target = target_of(machines, python.default() if is_open else None)
    python.check(target.host)
    return target
