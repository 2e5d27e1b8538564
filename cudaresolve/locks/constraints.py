"""A lock as a constraints file, for `pip install -c` beside requirements that stay loose."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence

from cudaresolve.locks import requirements_lock
from cudaresolve.locks.places import Place, bound_requirement, path_word
from cudaresolve.locks.steering import Steering
from cudaresolve.net.credentials import without_credentials
from cudaresolve.resolve.result import Lock, Pin


def dumps(
    lock: Lock,
    command: str | None,
    filename: str,
    steering: Steering,
    inputs: Sequence[str] = (),
    requirements: Sequence[str] = (),
) -> str:
    """The lock as constraints. `inputs` and `requirements` are what the user installs under it."""
    files = [word for name in inputs for word in _input(name)]
    files += map(without_credentials, requirements)
    install = shlex.join(["pip", "install", "-c", filename, *files, *steering.additions])
    return requirements_lock.joined(
        requirements_lock.header(lock, "constraints", command, [install]),
        requirements_lock.index_options(lock, filename),
        (
            line
            for pin in lock.pins
            for line in (_constraint(pin, steering), *requirements_lock.remarks(pin))
        ),
        requirements_lock.builds(lock),
    )


def _input(name: str) -> list[str]:
    """pip reads a project's requirements only by installing its folder."""
    folder, file = os.path.split(name)
    is_project = file in ("pyproject.toml", "setup.py", "setup.cfg")
    return [path_word(folder or ".")] if is_project else ["-r", name]


def _constraint(pin: Pin, steering: Steering) -> str:
    """A --hash here would make pip demand one of every package, so GPU files go by URL."""
    # A second URL for a project conflicts with the one that the requirements give.
    if (pin.evidence or pin.by_url) and pin.name not in steering.direct and Place.of(pin).sha256:
        return bound_requirement(pin)
    return f"{pin.name}=={pin.version}"
