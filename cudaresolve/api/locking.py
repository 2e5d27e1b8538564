"""The jobs `lock` and `why`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING

from cudaresolve.api.drafts import Draft, Why
from cudaresolve.api.order import Options, Order
from cudaresolve.api.relocking import check_not_forced, opened, steering_for, with_additions_noted
from cudaresolve.api.requesting import moved
from cudaresolve.api.targets import Machines, target_for
from cudaresolve.api.unchanged import seal_for
from cudaresolve.errors import InputError
from cudaresolve.files import FileKind
from cudaresolve.formats import (
    constraints,
    existing_lock,
    pylock,
    requirements_lock,
    seal,
)
from cudaresolve.formats.destination import (
    STDOUT,
    Destination,
    Output,
    check_writable,
)
from cudaresolve.formats.existing_lock import Existing
from cudaresolve.formats.support import beside, support_files
from cudaresolve.names import normalize
from cudaresolve.progress import Progress
from cudaresolve.resolve.explain import chains
from cudaresolve.resolve.locking import make_lock, solve_or_refuse
from cudaresolve.resolve.request import Request
from cudaresolve.resolve.result import Lock
from cudaresolve.resolve.why import newer_releases
from cudaresolve.settings import Settings
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace

if TYPE_CHECKING:
    from typing_extensions import Unpack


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
    order = Order.of(requirements, options)
    destination = Destination(fspath(output), format) if output else None
    made = draft(order, target, destination, settings or Settings(), progress or Progress())
    check_moved(order, [made])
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
    order = Order.of(requirements, options)
    return explain_pin(
        name, order, target, destination, settings or Settings(), progress or Progress()
    )


def draft(
    order: Order,
    machines: Machines,
    destination: Destination | None,
    settings: Settings,
    progress: Progress,
    adjust: Callable[[Request, Target, Workspace], Request] | None = None,
) -> Draft:
    """Make a lock and the text of its files, and write nothing. `adjust` may change the request."""
    order = replace(order, run_builds=True)
    if order.is_for_conda:
        from cudaresolve.api import conda

        return conda.draft(order, machines, destination, settings, progress)
    place = destination.settled() if destination else None
    if place and place.format == "uv":
        from cudaresolve.api import uv_project

        return uv_project.draft([uv_project.Member(order, machines, settings)], place, progress)[0]
    if place:
        place.check()
    inputs = order.read(settings)
    target = target_for(machines, inputs.python)
    if place:
        check_writable(str(place.path), _kind(place), inputs.files)
    old = _existing(order, place)
    with opened(order, inputs, old, target, settings, progress) as (asked, workspace):
        request = adjust(asked, target, workspace) if adjust else asked
        made = make_lock(request, target, workspace)
        if old:
            check_not_forced(old, request, made, workspace)
    if not place:
        return Draft(made)
    made, text = _written(beside(made, place.filename), order, request, place, workspace)
    is_whole = not (workspace.vendors.faults or made.kept or any(p.to_build for p in made.pins))
    if is_whole and (stamp := seal_for(order, inputs, target, place, settings)):
        # Teammates' pip settings differ, and that alone should not rewrite a lock.
        before = old and seal.unsealed(old.text) == text and seal.seal_of(old.text)
        text = (
            old.text if old and before and before.asked == stamp.asked else seal.sealed(text, stamp)
        )
    kind, path = str(place.format), str(place.path)
    files = (*support_files(made, place.filename), Output(path, text, _kind(place)))
    changes = existing_lock.changes(old, made) if old else []
    is_current = bool(old and existing_lock.is_current(old, text, kind))
    is_current &= all(os.path.exists(file.path) for file in files)
    return Draft(made, files, tuple(changes), is_current, old.versions if old else None)


def _kind(place: Destination) -> FileKind:
    return pylock.KIND if place.format == "pylock" else existing_lock.PINS


def _existing(order: Order, place: Destination | None) -> Existing | None:
    if not place or place.path == STDOUT:
        return None
    try:
        return existing_lock.read(Path(place.filename))
    except InputError as error:
        if order.upgrade:
            return None
        hints = [*error.hints, f"--upgrade replaces {place.path} without reading it"]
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
    if unknown := [line.name for line in moved(order) if line.name not in held]:
        raise InputError(f"these requirements do not bring in {unknown[0]}, so it cannot move")


def explain_pin(
    name: str,
    order: Order,
    machines: Machines,
    destination: Destination,
    settings: Settings,
    progress: Progress,
) -> Why:
    """The job `why`. The lock at `destination` has the pins to keep."""
    if order.is_for_conda:
        from cudaresolve.api import conda

        return conda.explain_pin(name, order, machines, destination, settings, progress)
    place = destination.settled()
    order = order.for_uv(place.filename) if place.format == "uv" else order
    name, inputs = normalize(name), order.read(settings)
    target = target_for(machines, inputs.python)
    if place.format == "uv":
        from cudaresolve.api import uv_project

        old = uv_project.earlier_pins(place, target, destination.label)
    else:
        old = _existing(order, place)
    with opened(order, inputs, old, target, settings, progress) as (request, workspace):
        solution, _ = solve_or_refuse(request, target, workspace)
        if name not in solution.builds:
            similar = sorted(other for other in solution.builds if name in other)
            details = [f"the lock holds {', '.join(similar)}"] if similar else []
            raise InputError(f"these requirements do not bring in {name}", details=details)
        newer = tuple(
            (str(passed.version), passed.text) for passed in newer_releases(solution, name)
        )
        return Why(
            solution.builds[name].package, target, tuple(chains(solution.demands(name))), newer
        )
