"""Holding uv to the Pythons that were checked.

The pins are for one Python each. On any other, uv would take whatever is newest, kernels or not.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from packaging.markers import InvalidMarker, Marker

from cudaresolve.dependencies import applies
from cudaresolve.errors import InputError
from cudaresolve.inputs.project_python import ProjectPython
from cudaresolve.locks.pylock import environment
from cudaresolve.target.host import Host
from cudaresolve.target.model import Target
from cudaresolve.versions import dotted


def environments(
    targets: Sequence[Target], python: ProjectPython, own: Sequence[object], filename: str
) -> list[str]:
    """The entries for uv's `environments`, unless the project or its `own` list needs none.

    They are the targets and no more. uv wants a wheel of every package for each entry, so one for
    "all other systems" would stop it from locking as soon as a package is for Linux alone.
    """
    unchecked = _unchecked(targets, python)
    if own:
        _require_narrow(own, unchecked, targets, filename)
    if own or not unchecked:
        return []
    return [environment(target.host) for target in targets]


def note(targets: Sequence[Target]) -> str:
    """What a user has to know once `environments` has been written."""
    series = {dotted(target.host.python[:2]) for target in targets}
    text = "uv now installs only on the targets' systems and Pythons; for another, add a target"
    if len(series) > 1:
        return text
    return f'{text}, or leave all systems open with requires-python = "=={min(series)}.*"'


def flags(host: Host, python: ProjectPython) -> list[str]:
    """What `uv sync` needs in order to choose a target's Python."""
    series = dotted(host.python[:2])
    is_pinned = f"{python.pinned() or ''}.".startswith(f"{series}.")
    return [] if is_pinned or python.minors() == [host.python[1]] else ["--python", series]


def _unchecked(targets: Sequence[Target], python: ProjectPython) -> list[Host]:
    """Each GPU target's system, with each Python that the project allows and no target has."""
    covered = {environment(target.host) for target in targets}
    hosts = [
        replace(target.host, python=(3, minor))
        for target in targets
        if target.gpus
        for minor in python.minors()
    ]
    return [host for host in hosts if environment(host) not in covered]


def _require_narrow(
    own: Sequence[object], unchecked: Sequence[Host], targets: Sequence[Target], filename: str
) -> None:
    """An entry that is added to the user's list can only widen it."""
    for text in map(str, own):
        try:
            admitted = [host for host in unchecked if applies(Marker(text), host.markers)]
        except InvalidMarker, ValueError:
            raise InputError(f"{filename}: {text!r} in environments is not a marker") from None
        if not admitted:
            continue
        inside = [t.host for t in targets if applies(Marker(text), t.host.markers)]
        hosts = inside or [t.host for t in targets]
        narrowed = ", ".join(dict.fromkeys(f'"{environment(host)}"' for host in hosts))
        raise InputError(
            f"{filename} lets uv install on Pythons that the targets do not have",
            details=["there it would take builds that have not been checked for your GPUs"],
            hints=[f'in tool.uv.environments, write {narrowed} in place of "{text}"'],
        )
