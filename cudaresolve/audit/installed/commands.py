"""The commands that mend an environment, ready to paste."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Iterator, Sequence

from cudaresolve import process
from cudaresolve.audit.installed.examination import Examination
from cudaresolve.audit.installed.system import Shadow, entries
from cudaresolve.target import nvml
from cudaresolve.target.declare import Declaration
from cudaresolve.versions import dotted


def repair_command(case: Examination, flags: Sequence[str]) -> list[str]:
    """The `install` that repairs an environment. `flags` are those for its sources and policy."""
    words = ["cudaresolve", "install", "--repair", "--python", str(case.environment.python)]
    return [*words, *_target_flags(case), *flags]


def _target_flags(case: Examination) -> Iterator[str]:
    """What `install` would not find out by itself. The environment settles the rest."""
    target = case.target
    if target.system_cuda:
        yield from ("--system-cuda", str(target.system_cuda))
    if nvml.has_gpu():
        here = Declaration(python_version=target.host.python_label).target()
        if (here.gpus, here.driver) == (target.gpus, target.driver):
            return
    for name in target.gpu_names():
        yield from ("--gpu", name)
    if target.gpus:
        yield from ("--driver", target.driver.version)
    if target.gpus and not target.driver.follows_branch:
        yield from ("--driver-cuda", dotted(target.driver.cuda))


def unshadowing(shadows: Sequence[Shadow]) -> Iterator[list[str]]:
    """The commands that take older copies of a wheel's libraries off the loader's path."""
    harmful = [shadow for shadow in shadows if shadow.older]
    for variable in sorted({shadow.variable for shadow in harmful}):
        unwanted = {entry for s in harmful if s.variable == variable for entry in s.entries}
        rest = [entry for entry in entries(variable) if entry not in unwanted]
        yield ["export", f"{variable}={os.pathsep.join(rest)}"] if rest else ["unset", variable]


def for_shell(steps: Sequence[Sequence[str]]) -> list[str]:
    """One line, except on Windows, whose older shells cannot chain commands."""
    if sys.platform == "win32":
        return [process.windows_line(step) for step in steps]
    return [" && ".join(map(shlex.join, steps))] if steps else []
