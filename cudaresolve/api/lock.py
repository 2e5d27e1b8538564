"""The jobs `lock` and `why`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike, fspath
from typing import Unpack

from cudaresolve.api.drafts import Adjust, Why
from cudaresolve.api.jobs import Job, Reading, check_same_inputs, read
from cudaresolve.api.order import Options, Order
from cudaresolve.api.project_lock import ProjectRequest
from cudaresolve.api.projects import with_inputs
from cudaresolve.api.relocking import (
    check_not_forced,
    request_after,
    steering_for,
    with_additions_noted,
)
from cudaresolve.api.requesting import moved
from cudaresolve.api.targets import Machines
from cudaresolve.api.unchanged import earlier_fingerprint, fingerprint_for
from cudaresolve.errors import CudaResolveError, InputError
from cudaresolve.files import FileKind
from cudaresolve.locks import constraints, existing_lock, fingerprint, pylock, requirements_lock
from cudaresolve.locks.destination import (
    STDOUT,
    Destination,
    Output,
    check_writable,
)
from cudaresolve.locks.draft import Draft, is_written
from cudaresolve.locks.existing_lock import Existing
from cudaresolve.locks.support import beside, support_files
from cudaresolve.names import normalize
from cudaresolve.progress import Progress
from cudaresolve.resolve.explain import chains
from cudaresolve.resolve.locking import make_lock, solve_or_refuse
from cudaresolve.resolve.request import Request
from cudaresolve.resolve.result import Lock
from cudaresolve.resolve.solution import Solution
from cudaresolve.resolve.why import newer_releases
from cudaresolve.settings import Settings
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace


def lock(
    requirements: str | Iterable[str] = (),
    target: Machines = None,
    *,
    output: str | PathLike[str] | None = None,
    format: str | None = None,
    settings: Settings | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Lock:
    """Lock `requirements`, such as ``["torch>=2.4"]``, and whatever `files` hold.

    With `output`, the pins of the lock at that path stay where they still fit, and the new lock
    replaces it. Raises `IncompatibleError` where no lock exists, `InputError` for bad input, and
    `UnfinishedError` where the answer could not be established.
    """
    destination = Destination(fspath(output), format) if output else None
    job = Job(Order.of(requirements, options), target, destination, settings or Settings())
    (made,) = draft_all([with_inputs(job)], progress or Progress())
    made.write()
    return made.lock


def why(
    name: str,
    requirements: str | Iterable[str] = (),
    target: Machines = None,
    *,
    lock: str | PathLike[str] | None = None,
    settings: Settings | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Why:
    """Say why a package has its version, and not each newer one. `lock` has the pins to keep."""
    destination = Destination(fspath(lock)) if lock else Destination(STDOUT)
    job = Job(Order.of(requirements, options), target, destination, settings or Settings())
    return explain_pin(name, with_inputs(job, follows_lock=True), progress or Progress())


def draft_all(
    jobs: Sequence[Job], progress: Progress, readings: Mapping[int, Reading] = {}
) -> list[Draft]:
    """Make the lock of each job, and write none. `readings` are those that were read before.

    The jobs that go into one uv project are locked together.
    """
    drafts: dict[int, Draft] = {}
    uv_projects: dict[Destination, list[int]] = {}
    for number, job in enumerate(jobs):
        if job.destination and job.is_for_uv:
            place = replace(job.destination, label=None).settled()
            uv_projects.setdefault(place, []).append(number)
            continue
        with _naming(job, among=len(jobs)):
            reading = readings.get(number) or read(job)
            check_same_inputs(job, reading)
            with open_workspace(reading, progress) as workspace:
                drafts[number] = draft(reading, workspace)
    for place, numbers in uv_projects.items():
        from cudaresolve.api import uv_project

        chosen = (jobs[number] for number in numbers)
        members = [uv_project.Member(j.order, j.machines, j.settings, j.name) for j in chosen]
        drafts.update(zip(numbers, uv_project.draft(members, place, progress), strict=True))
    ordered = [drafts[number] for number in range(len(jobs))]
    check_moved(jobs[0].order, ordered)
    return ordered


@contextmanager
def _naming(job: Job, among: int) -> Iterator[None]:
    """Where there are several targets, an error says which one it is about."""
    try:
        yield
    except CudaResolveError as error:
        if among > 1:
            error.hints += (f"this is for the target {job.name}; no lock was written",)
        raise


def open_workspace(reading: Reading, progress: Progress) -> Workspace:
    """The services for a job, with the sources that its files name."""
    sources = reading.inputs.index_for(reading.target.host.markers)
    return Workspace(reading.settings, sources, progress)


def draft(reading: Reading, workspace: Workspace, adjust: Adjust | None = None) -> Draft:
    """Make a lock and the text of its files, and write nothing. `adjust` may change the request."""
    order = replace(reading.order, run_builds=True)
    if reading.conda:
        from cudaresolve.api import conda

        return conda.draft(reading, order, workspace, adjust)
    if reading.place:
        reading.place.check()
        check_writable(str(reading.place.path), _kind(reading.place), reading.inputs.files)
    old = _existing(reading)
    request = request_after(old, order, reading.inputs, reading.target, workspace)
    if adjust:
        request = adjust(request, reading.target)
    lock_one = partial(make_lock, target=reading.target, workspace=workspace)
    if order.project:
        made = ProjectRequest(order, request, reading.target, workspace).lock(lock_one)
    else:
        made = lock_one(request)
    if old:
        check_not_forced(old, request, made, workspace)
    if not reading.place:
        return Draft(made)
    return _with_files(made, reading, reading.place, request, old, workspace)


def _with_files(
    made: Lock,
    reading: Reading,
    place: Destination,
    request: Request,
    old: Existing | None,
    workspace: Workspace,
) -> Draft:
    """A lock with the text of each of its files, and how it differs from the one it replaces."""
    made, text = _written(beside(made, place.filename), reading.order, request, place, workspace)
    others = list(support_files(made, place.filename))
    is_whole = not (workspace.vendors.faults or made.kept or any(p.to_build for p in made.pins))
    if is_whole:
        text = _fingerprinted(text, others, reading)
    files = (*others, Output(str(place.path), text, _kind(place)))
    if not old:
        return Draft(made, files)
    is_current = existing_lock.is_current(old, text, str(place.format))
    is_current = is_current and all(map(is_written, others))
    return Draft(made, files, tuple(existing_lock.changes(old, made)), is_current, old.versions)


def _fingerprinted(text: str, others: Sequence[Output], reading: Reading) -> str:
    stamp = fingerprint_for(reading)
    if not stamp:
        return text
    # Teammates' pip settings differ, and that alone should not rewrite a lock.
    earlier = earlier_fingerprint(reading)
    if (
        earlier
        and earlier.asked == stamp.asked
        and fingerprint.without_fingerprint(reading.earlier_text) == text
    ):
        return reading.earlier_text
    return fingerprint.with_fingerprint(text, [output.data for output in others], stamp)


def _kind(place: Destination) -> FileKind:
    return pylock.KIND if place.format == "pylock" else existing_lock.PINS


def _existing(reading: Reading) -> Existing | None:
    if not reading.path:
        return None
    try:
        return existing_lock.parse(reading.earlier_text, reading.path)
    except InputError as error:
        if reading.order.upgrade:
            return None
        hints = [*error.hints, f"--upgrade replaces {reading.path} without reading it"]
        raise InputError(error.message, details=error.details, hints=hints) from error


def _written(
    made: Lock, order: Order, request: Request, place: Destination, workspace: Workspace
) -> tuple[Lock, str]:
    """The lock with any note that its format calls for, and its text."""
    command = order.command(made.target, workspace.settings, *place.flags())
    if place.format in ("requirements", "pylock"):
        writer = pylock.dumps if place.format == "pylock" else requirements_lock.dumps
        text = writer(made, command, place.filename)
        return made, existing_lock.with_branches(text, made, workspace.commits)
    steer = steering_for(made, request, workspace)
    made = with_additions_noted(made, steer)
    asked = order.files, order.requirements
    return made, constraints.dumps(made, command, place.filename, steer, *asked)


def check_moved(order: Order, drafts: Sequence[Draft]) -> None:
    """Refuse to move a pin that none of these locks has."""
    held = {normalize(pin.name) for made in drafts for pin in made.lock.pins}
    for line in moved(order):
        if line.name not in held:
            raise InputError(f"these requirements do not bring in {line.name}, so it cannot move")


def explain_pin(name: str, job: Job, progress: Progress) -> Why:
    """The job `why`. The lock at the job's destination has the pins to keep."""
    if job.destination and job.is_for_uv:
        job = job._replace(order=job.order.for_uv(job.destination.filename))
    reading = read(job)
    with open_workspace(reading, progress) as workspace:
        if reading.conda:
            from cudaresolve.api import conda

            return conda.explain_pin(name.lower(), reading, workspace)
        old = _earlier_pins(job, reading)
        request = request_after(old, job.order, reading.inputs, reading.target, workspace)
        if job.order.project:
            whole = ProjectRequest(job.order, request, reading.target, workspace)
            locked = old.names if old else None
            held = [one for one in whole.additions if locked is None or one.is_among(locked)]
            request = whole.with_additions(held)
        solution, _ = solve_or_refuse(request, reading.target, workspace)
        return _why(normalize(name), solution, reading.target)


def _earlier_pins(job: Job, reading: Reading) -> Existing | None:
    if job.destination and reading.place and job.is_for_uv:
        from cudaresolve.api import uv_project

        return uv_project.earlier_pins(reading.place, reading.target, job.destination.label)
    return _existing(reading)


def _why(name: str, solution: Solution, target: Target) -> Why:
    if name not in solution.builds:
        similar = sorted(other for other in solution.builds if name in other)
        details = [f"the lock holds {', '.join(similar)}"] if similar else []
        raise InputError(f"these requirements do not bring in {name}", details=details)
    newer = tuple((str(passed.version), passed.text) for passed in newer_releases(solution, name))
    required_by = tuple(chains(solution.demands(name)))
    return Why(solution.builds[name].package, target, required_by, newer)
