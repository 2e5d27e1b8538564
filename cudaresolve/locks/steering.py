"""What constraints must know beyond the lock, as they only steer another resolver."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from packaging.requirements import Requirement

from cudaresolve.dependencies import applicable, applies, parts, walk
from cudaresolve.resolve.request import Request
from cudaresolve.resolve.result import Lock, Pin


@dataclass(frozen=True)
class Steering:
    """What another resolver must be told so that it arrives at a lock's choices."""

    additions: tuple[str, ...] = ()
    """What the lock holds although no requirement states it, such as a framework's GPU extra."""
    direct: frozenset[str] = frozenset()
    """The projects that the requirements themselves give by URL or path."""
    overrides: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    indexes: tuple[str, ...] = ()
    """Those that were searched, each with a final slash."""
    tied: frozenset[str] = frozenset()
    """The projects that the other resolver's own settings tie to an index."""
    known: frozenset[str] = frozenset()
    """The indexes that its own settings have it search, with no login and no final slash."""


def steering(lock: Lock, request: Request, indexes: Iterable[str]) -> Steering:
    """Gather what a lock's own pins do not show."""
    return Steering(
        tuple(_additions(lock, request)),
        frozenset(request.direct),
        tuple(str(line.requirement) for line in request.overrides if not line.requirement.url),
        tuple(sorted({*request.policy.without, *lock.stand_ins})),
        tuple(indexes),
    )


def _additions(lock: Lock, request: Request) -> Iterator[str]:
    pins, markers = {pin.name: pin for pin in lock.pins}, lock.target.host.markers

    def required_by(name: str, extra: str) -> list[Requirement]:
        metadata = pins[name].metadata if name in pins else None
        return applicable(metadata, markers, extra) if metadata else []

    asked = (x.requirement for x in request.requirements if applies(x.requirement.marker, markers))
    reached = set(walk((part for requirement in asked for part in parts(requirement)), required_by))
    while left := [pin for pin in lock.pins if not _parts_of(pin) <= reached]:
        top = _topmost(left)
        addition = top.name + (f"[{','.join(top.extras)}]" if top.extras else "")
        reached.update(walk(parts(Requirement(addition)), required_by))
        yield addition


def _parts_of(pin: Pin) -> set[tuple[str, str]]:
    return {(pin.name, extra) for extra in ("", *pin.extras)}


def _topmost(pins: list[Pin]) -> Pin:
    """One that none of the others requires, so that it brings them along. In a ring, any does."""
    names = {pin.name for pin in pins}
    for pin in pins:
        if names.isdisjoint(pin.via):
            return pin
    return pins[0]
