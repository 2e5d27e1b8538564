"""NVIDIA's wheels that a source turns out to need, for its build or for what that produced."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from packaging.requirements import Requirement

from cudaresolve import data
from cudaresolve.compat.links import Library, libraries
from cudaresolve.resolve.locking import make_lock
from cudaresolve.resolve.request import Line, Policy, Request
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.workspace import Workspace


def missed_in(log: Iterable[str], major: int) -> list[Library]:
    """The libraries of one CUDA major whose headers or files a failed build did not find."""
    patterns = data.table("source-builds")["libraries"]["missed"]
    names: set[str] = set()
    for line in log:
        for pattern in patterns:
            names.update(name.lower() for name in re.findall(pattern, line))
    # Of cusparse and cusparselt, cusparseLt.h belongs to the one with the longer name.
    offered = [library for library in libraries() if library.cuda == major and library.wheel]
    offered.sort(key=lambda library: -len(library.name))
    missed = {}
    for name in sorted(names):
        for library in offered:
            if name.startswith(library.name):
                missed[library.name] = library
                break
    return list(missed.values())


def pins_for(
    wheels: Collection[str],
    asker: str,
    lock: Lock,
    beside: Iterable[Pin],
    policy: Policy,
    workspace: Workspace,
) -> list[Pin]:
    """Lock these requirements for the same target, without moving any pin of `beside`."""
    held = {pin.name: pin for pin in beside}
    origin = f"the build of {asker}"
    wanted = [Line(Requirement(wheel), origin, is_fixed=True) for wheel in sorted(wheels)]
    constraints = []
    for pin in held.values():
        constraints.append(Line(Requirement(f"{pin.name}=={pin.version}"), "the lock"))
    request = Request(
        requirements=tuple(wanted),
        constraints=tuple(constraints),
        policy=Policy(exclude_newer=policy.exclude_newer, strict=policy.strict),
    )
    found = make_lock(request, lock.target, workspace)
    return [pin for pin in found.pins if pin.name not in held]
