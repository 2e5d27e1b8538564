"""What an install means to do, and what a trial of that can teach the next plan."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from cudaresolve.audit.installed.distributions import Distribution
from cudaresolve.audit.installed.receipt import Waivers
from cudaresolve.locks.draft import Draft
from cudaresolve.resolve.request import Line, Policy
from cudaresolve.resolve.result import Lock, Pin


@dataclass(frozen=True)
class Lessons:
    """What trials have shown, and no metadata says."""

    lines: tuple[Line, ...] = ()
    """More requirements and bounds."""
    unbuildable: frozenset[str] = frozenset()
    """The projects whose source does not build here."""
    to_mend: frozenset[str] = frozenset()
    """The installed projects outside the lock that have to be resolved again."""
    damaged: frozenset[str] = frozenset()
    """The installed projects whose files are not to be trusted."""

    def with_lines(self, lines: Iterable[Line]) -> Lessons:
        """These lessons, and some more lines."""
        return replace(self, lines=(*self.lines, *lines))


@dataclass(frozen=True)
class Plan:
    """A lock, and the changes that put it into an environment."""

    draft: Draft
    wheels: Lock
    """What an installer has to provide: the lock's wheels, and the packages that are mended."""
    remove: frozenset[str]
    reinstall: frozenset[str]
    """The pins that are installed even where their version is there."""
    policy: Policy
    waivers: Waivers
    lessons: Lessons
    advice: tuple[str, ...] = ()
    """Why some of the packages that were to be mended are not."""

    def new_pins(self, installed: Mapping[str, Distribution]) -> list[Pin]:
        """The pins whose versions are not there yet."""
        versions = {name: one.version for name, one in installed.items()}
        return [
            pin
            for pin in self.wheels.pins
            if versions.get(pin.name) != pin.version or pin.name in self.reinstall
        ]

    def changes(self, installed: Mapping[str, Distribution]) -> Iterator[str]:
        """What it does to an environment, a line for each package."""
        for pin in self.new_pins(installed):
            before = installed.get(pin.name)
            if not before:
                yield f"{pin.package} is added"
            elif before.version == pin.version:
                yield f"{before} is installed again"
            else:
                yield f"{before} -> {pin.version}"
        for name in sorted(self.remove):
            yield f"{installed[name]} is removed"


class Planner(Protocol):
    """Makes the plans for one install."""

    def plan(self, lessons: Lessons, relax: bool = False) -> Plan:
        """The plan that heeds some lessons. With `relax`, the user's pins may move in any case."""
