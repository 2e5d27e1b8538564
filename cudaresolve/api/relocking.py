"""The steps that every lock of wheels shares, whatever it is written as."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from packaging.requirements import Requirement

from cudaresolve.api.order import Order
from cudaresolve.api.requesting import make_request, moved
from cudaresolve.errors import UnfinishedError
from cudaresolve.index.sources import SimpleIndex
from cudaresolve.inputs.stated import Inputs
from cudaresolve.locks.existing_lock import Existing
from cudaresolve.locks.steering import Steering, steering
from cudaresolve.progress import Progress
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.result import Lock
from cudaresolve.settings import Settings
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace


@contextmanager
def opened(
    order: Order,
    inputs: Inputs,
    old: Existing | None,
    target: Target,
    settings: Settings,
    progress: Progress,
) -> Iterator[tuple[Request, Workspace]]:
    """The request, which prefers the earlier pins that are to stay, and its workspace."""
    with Workspace(settings, inputs.index_for(target.host.markers), progress) as workspace:
        yield request_after(old, order, inputs, target, workspace), workspace


def request_after(
    old: Existing | None, order: Order, inputs: Inputs, target: Target, workspace: Workspace
) -> Request:
    """The request that prefers those pins of an earlier lock which are to stay."""
    if not old or order.upgrade:
        return make_request(order, inputs, target.host, workspace)
    workspace.commits.update(old.commits({line.name for line in moved(order)}))
    request = make_request(order, inputs, target.host, workspace, old.versions)
    # No metadata names what an install found to be needed, so the next lock would lose it. Once
    # the user has dropped a requirement, it may no longer be needed, and has to be found again.
    if not (order.project or old.requested <= {line.name for line in request.requirements}):
        return request
    learned = [Line(Requirement(name), step, is_fixed=True) for name, step in old.learned.items()]
    return replace(request, requirements=(*request.requirements, *learned))


def check_not_forced(old: Existing, request: Request, made: Lock, workspace: Workspace) -> None:
    """A pin must not move just because the vendor's index that holds it did not answer."""
    outages = workspace.vendors.outages()
    for pin in (
        pin for pin in made.pins if outages and pin.name in old.elsewhere and not pin.wheel
    ):
        kept = request.preferred.get(pin.name, pin.version)
        offered = (release.version for release in workspace.repository.releases(pin.name))
        if kept != pin.version and kept not in offered:
            raise UnfinishedError(
                f"could not check whether the pin {pin.name} {kept} still fits",
                details=outages,
                hints=["try again, or pass --upgrade to lock from the sources that answer"],
            )


def steering_for(made: Lock, request: Request, workspace: Workspace) -> Steering:
    """What another resolver must be told so that it arrives at this lock."""
    indexes = (s.url for s in workspace.repository.sources if isinstance(s, SimpleIndex))
    return steering(made, request, indexes)


def with_additions_noted(made: Lock, steer: Steering) -> Lock:
    """The lock with a note of what the user has to require, if there is any such thing."""
    if not steer.additions:
        return made
    note = f"constraints add no package, so also require {shlex.join(steer.additions)}"
    return replace(made, notes=(*made.notes, note))
