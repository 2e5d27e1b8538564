"""What was in the environment before, and would keep a lock from running.

An installer is content with any copy of the right version: a CPU build, one built from source
with no kernels, or one whose files a twin has since overwritten.
"""

from __future__ import annotations

import csv
from collections.abc import Iterator, Mapping

from cudaresolve.audit.installed.distributions import LIBRARY_NAME, Distribution, list_distributions
from cudaresolve.audit.installed.environment import Environment
from cudaresolve.binaries import zips
from cudaresolve.compat import rules
from cudaresolve.dependencies import applicable
from cudaresolve.errors import UnfinishedError
from cudaresolve.index.files import File
from cudaresolve.names import normalize
from cudaresolve.resolve.request import Line
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.workspace import Workspace


def installed(environment: Environment) -> dict[str, Distribution]:
    """What an environment holds now, by project."""
    return {found.name: found for found in list_distributions(environment).distributions}


def impostors(lock: Lock, present: Mapping[str, Distribution], workspace: Workspace) -> list[Pin]:
    """The GPU pins that an installer would pass over, though what is there is not their file."""
    return [
        pin
        for pin in lock.pins
        if pin.files[0].is_wheel and (pin.evidence or pin.package.rules.curated)
        if (copy := present.get(pin.name))
        and (copy.version == pin.version or copy.version.public == str(pin.version))
        and not (copy.version == pin.version and _is_intact(copy, pin.files[0], workspace))
    ]


def _is_intact(copy: Distribution, file: File, workspace: Workspace) -> bool:
    """Whether the wheel's RECORD and the copy's agree on each library, and the disk on its size."""
    try:
        with workspace.repository.archive(file).open() as view:
            records = [m for m in zips.directory(view) if m.filename.endswith(".dist-info/RECORD")]
            own = min(records, key=lambda member: member.filename.count("/"))
            rows = csv.reader(zips.read_member(view, own).decode().splitlines())
        for path, digest, size in filter(None, rows):
            if LIBRARY_NAME.search(path) and not path.partition("/")[0].endswith(".data"):
                held = copy.files.get(path)
                if not held or (held.digest, str(held.location.stat().st_size)) != (digest, size):
                    return False
    except (UnfinishedError, OSError, ValueError):
        return False
    return True


def strangers(lock: Lock, present: Mapping[str, Distribution]) -> Iterator[str]:
    """Warnings about the GPU packages that the lock does not know.

    The pip part of a conda lock does not list conda's packages, though they are locked too.
    """
    twins = {pin.package.rules.twin: pin for pin in lock.pins if pin.package.rules.twin}
    others = []
    for name in sorted(
        present.keys() - {pin.name for pin in lock.pins} - {p.name for p in lock.kept}
    ):
        stated = rules.rules_for(name, present[name].version, lock.target.host.platform)
        if twin := twins.get(stated.twin or ""):
            yield (
                f"{present[name]} and {twin.package} both provide {stated.twin};"
                f" uninstall {name}, and then run this again"
            )
        elif stated.must_hold and not (lock.channels and present[name].installer == "conda"):
            others.append(str(present[name]))
    if others:
        names = ", ".join(others)
        yield f"installed, but not in the lock: {names}; `cudaresolve doctor` judges those too"


def unmet(lock: Lock, present: Mapping[str, Distribution]) -> Iterator[Line]:
    """What a wheel that was built from an sdist turned out to require, beyond what is locked."""
    markers = lock.target.host.markers
    for pin in (p for p in lock.pins if not p.files[0].is_wheel and p.name in present):
        expected = applicable(pin.metadata, markers) if pin.metadata else []
        for requirement in applicable(present[pin.name].metadata, markers):
            other = present.get(normalize(requirement.name))
            is_met = other and requirement.specifier.contains(other.version, prereleases=True)
            if not (is_met or requirement in expected):
                yield Line(requirement, f"the built wheel of {pin.package}", is_fixed=True)
