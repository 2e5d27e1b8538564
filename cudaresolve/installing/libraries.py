"""NVIDIA's wheels that a source turns out to need, for its build or for what that produced."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from itertools import product

from packaging.requirements import Requirement

from cudaresolve import data
from cudaresolve.compat.links import libraries
from cudaresolve.resolve.locking import make_lock
from cudaresolve.resolve.request import Line, Policy, Request
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.workspace import Workspace


def missed_in(log: Iterable[str], major: int) -> list[str]:
    """The wheels of one CUDA major that hold the headers or libraries that a build did not find."""
    table = data.table("source-builds")["libraries"]
    wheels = dict(table["headers"].get(str(major), {}))
    for library in libraries():
        if library.cuda == major and library.wheel:
            wheels[library.name] = library.wheel
    missed = set()
    for line, pattern in product(log, table["missed"]):
        for text in re.findall(pattern, line):
            # cusparseLt.h starts with cusparse too, and belongs to the one with the longer name.
            if names := [name for name in wheels if text.lower().startswith(name)]:
                missed.add(wheels[max(names, key=len)])
    return sorted(missed)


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
