"""What constraints must know beyond the lock, as they only steer another resolver."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from packaging.requirements import Requirement

from cudaresolve.index.dependencies import applicable
from cudaresolve.index.files import normalize
from cudaresolve.index.sources import SimpleIndex
from cudaresolve.resolve.request import Request
from cudaresolve.resolve.result import Lock
from cudaresolve.workspace import Workspace


@dataclass(frozen=True)
class Steering:
    additions: tuple[str, ...] = ()
    """What the lock holds although no requirement states it, such as a framework's GPU extra."""
    direct: frozenset[str] = frozenset()
    """The projects that the requirements themselves give by URL or path."""
    overrides: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    indexes: tuple[str, ...] = ()
    """Those that were searched, each with a final slash."""


def steering(lock: Lock, request: Request, workspace: Workspace) -> Steering:
    return Steering(
        tuple(_additions(lock, request, workspace)),
        frozenset(request.direct),
        tuple(str(line.requirement) for line in request.overrides if not line.requirement.url),
        tuple(sorted(request.without)),
        tuple(s.url for s in workspace.repository.sources if isinstance(s, SimpleIndex)),
    )


def _additions(lock: Lock, request: Request, workspace: Workspace) -> Iterator[str]:
    pins, markers = {pin.name: pin for pin in lock.pins}, lock.target.host.markers
    reached: set[tuple[str, str]] = set()

    def follow(todo: list[Requirement]) -> None:
        while todo:
            requirement = todo.pop()
            name = normalize(requirement.name)
            for extra in ("", *map(normalize, requirement.extras)):
                if name in pins and (name, extra) not in reached:
                    reached.add((name, extra))
                    metadata = workspace.repository.metadata(
                        pins[name].files[0], lock.target.host.python
                    )
                    todo += applicable(metadata, markers, extra)

    asked = (line.requirement for line in request.requirements)
    follow([r for r in asked if not r.marker or r.marker.evaluate({**markers, "extra": ""})])
    while left := [p for p in lock.pins if {(p.name, e) for e in ("", *p.extras)} - reached]:
        names = {pin.name for pin in left}
        top = next((pin for pin in left if names.isdisjoint(pin.via)), left[0])
        addition = top.name + (f"[{','.join(top.extras)}]" if top.extras else "")
        follow([Requirement(addition)])
        yield addition
