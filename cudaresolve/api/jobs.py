"""One lock to make: first as it was asked for, and then with its inputs read."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from cudaresolve.api.order import Order
from cudaresolve.api.targets import ANY_PYTHON, Machines, declarations, target_for, target_of
from cudaresolve.conda.artifact import SUBDIRS
from cudaresolve.errors import InputError
from cudaresolve.files import read_text
from cudaresolve.inputs.kinds import is_yaml
from cudaresolve.inputs.stated import Inputs
from cudaresolve.locks.destination import STDOUT, Destination
from cudaresolve.locks.header import Recorded
from cudaresolve.settings import Settings
from cudaresolve.target.host import Host
from cudaresolve.target.model import Target

if TYPE_CHECKING:
    from cudaresolve.conda.environment import EnvironmentFile


class Job(NamedTuple):
    """One lock to make, as flags or keywords ask for it."""

    order: Order
    machines: Machines
    destination: Destination | None
    """None where the lock is not to be kept."""
    settings: Settings
    name: str | None = None
    """That of its named target."""

    @property
    def is_for_uv(self) -> bool:
        """Whether it goes into uv's settings, which can serve several targets at once."""
        return bool(self.destination and self.destination.is_for_uv and not self.order.is_for_conda)


@dataclass(frozen=True)
class Reading:
    """A job whose inputs have been read. Each later step takes them from here."""

    order: Order
    settings: Settings
    inputs: Inputs
    target: Target
    place: Destination | None
    """With its path filled in."""
    conda: EnvironmentFile | None = None
    """For a conda environment, whose pip section is what `inputs` holds."""
    has_own_python: bool = field(default=False, kw_only=True)
    """Whether the user chose the target's Python."""

    @property
    def path(self) -> str | None:
        """The file that the lock goes to, if it goes to one."""
        if self.place and self.place.path != STDOUT:
            return self.place.path
        return None

    @cached_property
    def earlier_text(self) -> str:
        """The lock that is about to be replaced. Empty where there is none."""
        if self.path and os.path.isfile(self.path):
            return read_text(self.path)
        return ""


def read(job: Job) -> Reading:
    """Read a job's files, and settle its target and where its lock goes."""
    if job.order.is_for_conda:
        return _read_conda(job)
    place = job.destination.settled() if job.destination else None
    inputs = job.order.read(job.settings)
    target = target_for(job.machines, inputs.python)
    return Reading(job.order, job.settings, inputs, target, place)


def _read_conda(job: Job) -> Reading:
    """Read a job's environment files, with their pip sections."""
    from cudaresolve.conda.environment import read_environment

    order, destination = job.order, job.destination
    _check_for_conda(order, destination)
    environment = read_environment(order.files)
    inputs = order.read(job.settings, environment.pip)
    inputs.files.update(map(os.path.realpath, order.files))
    if (
        order.project
        and order.project.code.files
        and (not destination or destination.path != STDOUT)
    ):
        environment = environment.with_pip_section()
    if not environment.pip:
        inputs.warnings += _idle_flags(order)
    target = target_of(job.machines, ANY_PYTHON)
    place = Destination(destination.named(conda_lock_path(target.host))) if destination else None
    has_python = any(declared.python_version for declared in declarations(job.machines))
    return Reading(
        order, job.settings, inputs, target, place, environment, has_own_python=has_python
    )


def _check_for_conda(order: Order, destination: Destination | None) -> None:
    for name in (*order.files, *order.requirements):
        if not is_yaml(name):
            hint = f"name it in the environment's pip section, as -r {name}"
            raise InputError(f"{name} cannot be locked together with a conda file", hints=[hint])
    refused = {
        "--extra": order.extras and not order.project,
        "--group": order.groups,
        "--format": destination and destination.format,
    }
    for flag, value in refused.items():
        if value:
            raise InputError(f"{flag} does not apply to conda input")


def _idle_flags(order: Order) -> Iterator[str]:
    for_pip = {
        "--constraint": order.constraint_files,
        "--override": order.override_files,
        "--no-binary": order.no_binary,
        "--only-binary": order.only_binary,
        "--allow-build": order.allow_build,
    }
    for flag, value in for_pip.items():
        if value:
            yield f"{flag} has no effect without a pip section"


def conda_lock_path(host: Host) -> str:
    """Where a conda lock for a host goes, unless the user says otherwise."""
    return f"conda-{SUBDIRS[host.platform]}.lock"


def other_inputs(job: Job, reading: Reading) -> str | None:
    """The inputs of the lock at the default path, where those are not this job's own.

    Such a lock is someone's work, so it is replaced only where its path is named.
    """
    if not (job.destination and reading.path and reading.earlier_text.strip()):
        return None
    if job.destination.path:
        return None
    recorded = Recorded(reading.earlier_text, reading.path)
    if not recorded.inputs:
        # Another tool's lock does not say. Files may well be its inputs, but bare names are not.
        return None if job.order.files or job.order.project else "other inputs"
    if recorded.has_inputs(job.order.named):
        return None
    return " ".join(recorded.inputs)


def check_same_inputs(job: Job, reading: Reading) -> None:
    """Refuse to replace a lock that was made from other inputs, unless its path was named."""
    if others := other_inputs(job, reading):
        raise InputError(
            f"{reading.path} was made from {others}, so it is left as it is",
            hints=[
                "write this lock elsewhere with -o PATH, or print it with -o -",
                f"or replace that one with -o {reading.path}",
            ],
        )
