"""How a lock differs from the one that it replaces, and from the lines that the user wrote."""

from __future__ import annotations

from collections.abc import Iterable

from cudaresolve.locks.draft import Draft
from cudaresolve.resolve.result import Change
from cudaresolve.text import counted

_FEW = 3


def describe(made: Draft) -> list[str]:
    """The changes to the user's own requirements, then to GPU packages, and a count of the rest."""
    pins = {pin.name: pin for pin in made.lock.pins}
    own, on_gpu, others = [], [], []
    for change in made.changes:
        pin = pins.get(change.partition(" ")[0])
        if pin and pin.is_requested:
            own.append(change)
        elif pin and pin.kernels and not pin.package.rules.promised:
            on_gpu.append(change)
        else:
            others.append(change)
    if len(others) > _FEW:
        count = counted(len(others), "other package" if own or on_gpu else "package")
        others = [f"{count} changed; --json lists them"]
    return [*own, *on_gpu, *others]


def as_diff(relaxed: Iterable[Change]) -> list[str]:
    """The user's lines that were changed, as `diff` would show them."""
    lines = []
    for change in relaxed:
        lines += [f"@@ {change.origin}", f"-{change.old}"]
        if change.new:
            lines.append(f"+{change.new}")
    return lines
