"""The report after a lock: what was chosen, what was held back, and what will not work."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from cudaresolve.cli import changes, verdicts
from cudaresolve.cli.printing import sections
from cudaresolve.cli.verdicts import Entry
from cudaresolve.compat.system import SystemNeed, debian_packages
from cudaresolve.inputs.reading import parse_lines
from cudaresolve.locks import system_lines
from cudaresolve.locks.build_steps import build_steps
from cudaresolve.locks.destination import STDOUT
from cudaresolve.locks.draft import Draft
from cudaresolve.locks.places import Place
from cudaresolve.paths import path_from
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.resolve.why import Ground
from cudaresolve.target import profile
from cudaresolve.text import counted, some

_NAMES_SHOWN = 6


def _entry(pin: Pin) -> Entry:
    return Entry(pin.package, pin.verdict, pin.evidence)


def summarize(made: Draft, moved: Sequence[str] = ()) -> Iterator[str]:
    """The lines that follow a lock. `moved` are the values of --upgrade-package."""
    lock = made.lock
    where = "" if made.path == STDOUT else f" in {made.path}"
    yield f"Locked {counted(len(lock.pins), 'package')}{where} for {lock.target}"
    entries = list(map(_entry, lock.pins))
    of_interest = {pin.name for pin in lock.pins if pin.held_back or pin.is_requested}
    builds = (
        line
        for step in build_steps(lock)
        for line in (str(step.pin.package), *(f"  {text}" for text in step.describe()))
    )
    beside = [path_from(output.path) for output in made.outputs[:-1]]
    needs = system_lines.needs_of(lock)
    yield from sections(
        {
            "": verdicts.gpu_table(entries, of_interest) if lock.target.gpus else [],
            "Relaxed, while your files stay as they are": list(_diff(lock)),
            "Changed": changes.describe(made),
            "Not yet verified, and to be built after the rest is installed": list(builds),
            "Held back": list(_held_back(lock)),
            **verdicts.caveats(entries),
            "The system must have": _from_the_system(needs),
            "Notes": [*lock.notes, *_for_optional_features(needs)],
            "Part of the lock, and to be kept with it": beside,
        }
    )
    for line in parse_lines(moved):
        if (
            line.name in lock
            and made.earlier
            and made.earlier.get(line.name) == lock[line.name].version
        ):
            yield f"{lock[line.name].package} did not move; `cudaresolve why {line.name}` says why"


def _from_the_system(needs: Sequence[SystemNeed]) -> list[str]:
    necessary = system_lines.necessary(needs)
    lines = system_lines.reasons(necessary)
    if names := debian_packages(necessary):
        lines.append(f"on Debian or Ubuntu: apt-get install {' '.join(names)}")
    return lines


def _for_optional_features(needs: Sequence[SystemNeed]) -> list[str]:
    """The programs alone. The libraries of optional parts are many, so only the lock has them."""
    return system_lines.reasons([need for need in needs if need.feature and not need.is_library])


def _diff(lock: Lock) -> Iterator[str]:
    for change in lock.relaxed:
        yield from (f"@@ {change.origin}", f"-{change.old}")
        if change.new:
            yield f"+{change.new}"


def _held_back(lock: Lock) -> Iterator[str]:
    """Packages that the date holds back, or that lack a newer file for the Python, share a line."""
    held = [pin for pin in lock.pins if pin.held_back]
    by_date = [pin for pin in held if pin.held_by is Ground.DATE]
    by_host = [pin for pin in held if pin.held_by is Ground.HOST and not pin.kernels]
    if len(by_host) <= 3:
        by_host = []
    grouped = {pin.name for pin in (*by_date, *by_host)}
    yield from (f"{pin.name}: {pin.held_back}" for pin in held if pin.name not in grouped)
    if by_host:
        names = ", ".join(pin.name for pin in by_host)
        yield f"{names}: their newest releases have no wheel for {lock.target.host}"
    if by_date and lock.date:
        by_date.sort(key=lambda pin: not pin.is_requested)
        names = some([pin.name for pin in by_date], _NAMES_SHOWN)
        yield f"{names}: as of {lock.date.day}, {lock.date.reason}; --as-of sets another date"
        yield "they lack later security fixes: `pip-audit -r LOCK` lists any; -P NAME moves one"


def as_json(made: Draft) -> dict[str, Any]:
    """The same report as an object."""
    lock = made.lock
    builds = {
        step.pin.name: {
            "toolkit": step.toolkit,
            "variables": step.variables,
            "pip_arguments": step.arguments,
        }
        for step in build_steps(lock)
    }
    pins = [
        {
            **verdicts.identity(pin.package),
            "files": [{"name": file.filename, "sha256": file.sha256} for file in pin.files],
            "via": pin.via,
            "url": Place.of(pin).reference(with_hash=False) if pin.by_url else None,
            "editable": pin.editable,
            "held_back": pin.held_back,
            "gpu": verdicts.gpu_facts(_entry(pin)) | {"held_back": pin.held_back}
            if pin.kernels
            else None,
            "build": builds.get(pin.name),
        }
        for pin in lock.pins
    ]
    return {
        "target": profile.describe(lock.target),
        "pins": pins,
        "notes": lock.notes,
        "system": system_lines.as_json(system_lines.needs_of(lock)),
        "date": lock.date._asdict() if lock.date else None,
        "relaxed": [{"origin": c.origin, "from": c.old, "to": c.new} for c in lock.relaxed],
        "path": made.path,
        "changes": made.changes,
    }
