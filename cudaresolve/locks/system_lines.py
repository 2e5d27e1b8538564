"""What a lock says that the operating system must supply."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cudaresolve.compat.system import SystemNeed, debian_packages, system_needs
from cudaresolve.resolve.result import Lock


def needs_of(lock: Lock) -> list[SystemNeed]:
    """The libraries and programs that a lock's packages take from the system."""
    packages = [*(pin.package for pin in lock.pins), *lock.kept]
    requested = {pin.name for pin in lock.pins if pin.is_requested}
    return system_needs(packages, requested, lock.target)


def necessary(needs: Sequence[SystemNeed]) -> list[SystemNeed]:
    """Those that are not for an optional feature."""
    return [need for need in needs if not need.feature]


def reasons(needs: Sequence[SystemNeed]) -> list[str]:
    """A line for each package, such as "opencv-python links libGL.so.1"."""
    linked: dict[str, list[str]] = {}
    lines = []
    for need in needs:
        purpose = f", for {need.feature}" if need.feature and not need.is_library else ""
        if need.is_library:
            linked.setdefault(need.project, []).append(need.name)
        else:
            lines.append(f"{need.project} needs {need.name}{purpose}: it {need.why}")
    return lines + [f"{project} needs {', '.join(names)}" for project, names in linked.items()]


def header_lines(lock: Lock) -> list[str]:
    """A `system:` line holds Debian's package names and nothing else, so a script can use it."""
    needs = needs_of(lock)
    first = necessary(needs)
    wanted = debian_packages(first)
    optional = [need for need in needs if not set(need.debian) <= set(wanted)]
    lines = []
    if first:
        lines.append(f"system: {' '.join(wanted)}")
        lines += (f"    {reason}" for reason in reasons(first))
    if optional:
        names = [name for name in debian_packages(optional) if name not in wanted]
        lines.append(f"system, for optional features: {' '.join(names)}")
        lines += (f"    {reason}" for reason in reasons(optional))
    return lines


def as_json(needs: Sequence[SystemNeed]) -> dict[str, Any]:
    """The same as an object."""
    rows = [
        {"name": need.name, "debian": need.debian, "for": need.project, "feature": need.feature}
        for need in needs
    ]
    return {"debian": debian_packages(necessary(needs)), "needs": rows}
