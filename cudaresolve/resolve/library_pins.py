"""A `pip freeze` pins NVIDIA's libraries only because its build of torch required them.

Where another build of torch is locked, those pins go with the old one.
"""

from __future__ import annotations

import re
from dataclasses import replace

from cudaresolve import data
from cudaresolve.compat import rules
from cudaresolve.resolve.request import Line, Request


def library_pins(request: Request) -> list[Line]:
    """The user's pins on NVIDIA's libraries, in a request that names torch too."""
    if not any(line.name == rules.framework() for line in request.requirements):
        return []
    found = []
    for line in request.requirements:
        if line.requirement.specifier and not line.is_fixed and _may_be_for_torch(line.name):
            found.append(line)
    return found


def _may_be_for_torch(name: str) -> bool:
    """No build of torch requires nvcc, so a pin on that is meant for something else."""
    prefix = data.table("coverage")["libraries"]["prefix"]
    is_library = name.startswith(prefix) and rules.rules_for(name, None, "").promised
    return is_library and "nvcc" not in name


def are_of_two_builds(pins: list[Line]) -> bool:
    """Whether one library is pinned for two CUDAs, as pip leaves them when it replaces torch."""
    names = {line.name for line in pins}
    return len({re.sub(r"-cu\d+$", "", name) for name in names}) < len(names)


def without_library_pins(request: Request) -> Request:
    """Leave it to the locked packages to say which libraries they need."""
    pins = library_pins(request)
    kept = tuple(line for line in request.requirements if line not in pins)
    return replace(request, requirements=kept)
