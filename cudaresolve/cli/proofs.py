"""What running an environment's code has shown, in words."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from cudaresolve.resolve.result import Change


def describe(excused: Mapping[str, str], ran_on: Mapping[str, str]) -> Iterator[str]:
    """The imports that could not be tried to their end, and the kernels that were launched."""
    for lack, names in _grouped(excused).items():
        yield f"Not shown to import, as this machine has no {lack}: {names}."
    for gpus, names in _grouped(ran_on).items():
        yield f"A test kernel of {names} ran on {gpus}."


def as_diff(changes: Iterable[Change]) -> Iterator[str]:
    """The user's lines that were changed, as `diff` would show them."""
    for change in changes:
        yield from (f"@@ {change.origin}", f"-{change.old}")
        if change.new:
            yield f"+{change.new}"


def _grouped(projects: Mapping[str, str]) -> dict[str, str]:
    groups: dict[str, list[str]] = {}
    for project, value in projects.items():
        groups.setdefault(value, []).append(project)
    return {value: ", ".join(names) for value, names in groups.items()}
