"""What the project beside a uv.lock or a poetry.lock says about how that lock is installed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cudaresolve.api.order import Order
from cudaresolve.files import read_toml
from cudaresolve.inputs.tools import python_of
from cudaresolve.inputs.uv_workspace import project_in
from cudaresolve.names import normalize
from cudaresolve.target.declare import Declaration
from cudaresolve.uv_pins.uv_merge import at


def machines_for(path: str, machines: Sequence[Declaration]) -> list[Declaration]:
    """The machines, with the project's Python where they declare none."""
    project = project_in(Path(path).absolute().parent)
    if not project or all(machine.python_version for machine in machines):
        return list(machines)
    own = Declaration(python_version=python_of(project).default())
    return [machine.over(own) for machine in machines]


def order_for(path: str, order: Order, target: str | None) -> Order:
    """The order for judging a named target, with the extra of its name."""
    if not target:
        return order
    project = project_in(Path(path).absolute().parent)
    stated = at(read_toml(project.file), ("project", "optional-dependencies")) if project else None
    # A uv.lock does not list an extra that is empty.
    own = [
        name
        for name in stated or ()
        if stated and stated[name] and normalize(name) == normalize(target)
    ]
    return replace(order, files=(), requirements=(), extras=(*order.extras, *own))
