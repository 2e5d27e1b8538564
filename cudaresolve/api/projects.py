"""What a job's inputs are, where the user has named none or has named a folder."""

from __future__ import annotations

import glob
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cudaresolve.api.jobs import Job, conda_lock_path
from cudaresolve.api.order import Order
from cudaresolve.api.targets import ANY_PYTHON, declarations, target_of
from cudaresolve.errors import InputError
from cudaresolve.files import read_text
from cudaresolve.inputs.kinds import is_input_file
from cudaresolve.locks.destination import DEFAULTS, STDOUT
from cudaresolve.locks.header import Recorded
from cudaresolve.target.declare import Declaration

_INPUT_FLAGS = {
    "extra": "extras",
    "group": "groups",
    "constraint": "constraint_files",
    "override": "override_files",
    "editable": "editables",
}
_WAIVER_FLAGS = {"cpu-ok": "cpu_ok", "without": "without", "allow-build": "allow_build"}


def with_inputs(job: Job, follows_lock: bool = False, entry: str = "") -> Job:
    """A job with all its inputs named: those of the lock that exists, or else the project's.

    With `follows_lock`, it also takes the target and the waivers that it lacks from that lock.
    `entry` is what `run` is about to start.
    """
    if job.is_for_uv:
        return job
    recorded = _recorded(job)
    is_bare = not job.order.has_inputs
    if is_bare and recorded and _can_be_read_again(recorded):
        job = job._replace(order=_as_recorded(job.order, recorded))
    elif is_bare:
        job = job._replace(order=replace(job.order, requirements=(os.curdir,)))
    folder = _folder_named(job.order)
    if recorded and (follows_lock or (is_bare and folder)):
        job = job._replace(order=_with_waivers(job.order, recorded))
    if recorded and follows_lock:
        job = job._replace(machines=_with_gpus(declarations(job.machines), recorded))
    if not folder:
        return job
    if not (recorded and recorded.has_inputs([folder])):
        return _for_folder(job, folder, job.order.scripts, entry)
    job = _for_folder(job, folder, [*recorded.values("script"), *job.order.scripts], entry)
    return job if recorded.is_of_conda else with_wheels(job)


def with_wheels(job: Job) -> Job:
    """A project's job in which wheels serve its conda file, if it has one."""
    project = job.order.project
    if not (project and job.order.is_for_conda):
        return job
    project.needs_wheels = True
    return job._replace(order=replace(job.order, files=tuple(project.files)))


def has_a_lock(job: Job) -> bool:
    """Whether there is a lock that the job would replace."""
    return _recorded(job) is not None


def for_the_locks_target(job: Job) -> Job:
    """A job for the machine that its lock was made for, apart from what it declares itself."""
    recorded = _recorded(job)
    if not recorded:
        return job
    machines = [one.over(recorded.declaration()) for one in declarations(job.machines)]
    return job._replace(machines=machines)


def usual_lock() -> str:
    """The lock that a folder has: that of wheels, or else its one conda lock."""
    of_conda = glob.glob("conda-*.lock")
    is_of_conda = len(of_conda) == 1 and not os.path.exists(DEFAULTS["requirements"])
    return of_conda[0] if is_of_conda else DEFAULTS["requirements"]


def recorded_python(job: Job) -> str | None:
    """The series of Python that the job's lock was made for, if there is one."""
    recorded = _recorded(job)
    version = recorded.declaration().python_version if recorded else None
    return ".".join(version.split(".")[:2]) if version else None


def _recorded(job: Job) -> Recorded | None:
    """The header of the lock that a job would replace."""
    if not job.destination or job.destination.path == STDOUT:
        return None
    paths = [str(job.destination.settled().path)]
    if not job.destination.path:
        host = replace(declarations(job.machines)[0], gpus=(), python_version=ANY_PYTHON).host()
        paths.append(job.destination.named(conda_lock_path(host)))
    if job.order.is_for_conda:
        paths = paths[-1:]
    for path in filter(os.path.isfile, paths):
        recorded = Recorded(read_text(path), path)
        if recorded.inputs:
            return recorded
    return None


def _can_be_read_again(recorded: Recorded) -> bool:
    """A pipe is gone, and a file may have been renamed."""
    files = [word for word in recorded.inputs if is_input_file(word) and "://" not in word]
    return all(map(os.path.isfile, files))


def _as_recorded(order: Order, recorded: Recorded) -> Order:
    """The order with a lock's inputs. A flag that the user gives now takes the place of its own."""
    words = recorded.inputs
    order = replace(
        order,
        files=tuple(filter(is_input_file, words)),
        requirements=tuple(word for word in words if not is_input_file(word)),
        no_default_groups=order.no_default_groups or recorded.has("no-default-groups"),
    )
    for flag, field in _INPUT_FLAGS.items():
        values = [value for value in recorded.values(flag) if not value.startswith("/dev/")]
        if not getattr(order, field):
            order = replace(order, **{field: tuple(values)})  # type: ignore[arg-type]
    return order


def _with_waivers(order: Order, recorded: Recorded) -> Order:
    for flag, field in _WAIVER_FLAGS.items():
        values = tuple(dict.fromkeys([*recorded.values(flag), *getattr(order, field)]))
        order = replace(order, **{field: values})  # type: ignore[arg-type]

    def first(flag: str) -> str | None:
        return next(iter(recorded.values(flag)), None)

    return replace(
        order,
        relax=order.relax or recorded.has("relax"),
        resolution=order.resolution or first("resolution"),
        as_of=order.as_of or first("as-of"),
        exclude_newer=order.exclude_newer or first("exclude-newer"),
    )


def _with_gpus(machines: Sequence[Declaration], recorded: Recorded) -> list[Declaration]:
    """The lock's GPUs, on a machine that has none. The environment settles the rest."""
    filled = recorded.fill_in(list(machines))
    return [
        replace(whole, python_version=own.python_version, platform=own.platform, glibc=own.glibc)
        for own, whole in zip(machines, filled, strict=True)
    ]


def _folder_named(order: Order) -> str | None:
    """One folder alone is a project. Beside other inputs, it is a package to install, as in pip."""
    words = [*order.files, *order.requirements, *order.editables]
    if len(words) != 1 or order.editables or not os.path.isdir(words[0]):
        return None
    is_spelled_as_a_path = words[0].startswith(".") or "/" in words[0] or os.sep in words[0]
    return words[0] if is_spelled_as_a_path else None


def _for_folder(job: Job, folder: str, scripts: Sequence[str], entry: str) -> Job:
    from cudaresolve.project.project import Project

    scripts = [script for script in dict.fromkeys(scripts) if os.path.isfile(script)]
    root, target = Path(os.path.relpath(folder)), target_of(job.machines, ANY_PYTHON)
    project = Project(root, target, scripts, entry)
    order = replace(job.order, requirements=(), files=tuple(project.files))
    if entry or not project.is_just_files:
        return job._replace(
            order=replace(order, project=project, scripts=project.scripts_to_record)
        )
    if not (order.files or order.groups):
        raise InputError(
            f"found no requirements.txt, pyproject.toml or Python code in {project.root.resolve()}",
            hints=["name a file or some packages, as in `cudaresolve install torch`"],
        )
    return job._replace(order=replace(order, files=order.files or ("pyproject.toml",)))
