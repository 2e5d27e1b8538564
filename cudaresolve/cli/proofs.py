"""What running an environment's code has shown, in words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping


def describe(excused: Mapping[str, str], ran_on: Mapping[str, str]) -> Iterator[str]:
    """The imports that could not be tried to their end, and the kernels that were launched."""
    for lack, names in _grouped(excused).items():
        yield f"Not shown to import, as this machine has no {lack}: {names}."
    for gpus, names in _grouped(ran_on).items():
        yield f"A test kernel of {names} ran on {gpus}."


def _grouped(projects: Mapping[str, str]) -> dict[str, str]:
    groups: dict[str, list[str]] = {}
    for project, value in projects.items():
        groups.setdefault(value, []).append(project)
    return {value: ", ".join(names) for value, names in groups.items()}
