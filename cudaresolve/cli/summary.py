"""The report after a lock: what was chosen, what was held back, and what will not work."""

from __future__ import annotations

import re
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
from cudaresolve.progress import megabytes
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.resolve.why import Ground
from cudaresolve.target import profile
from cudaresolve.text import counted, some

_NAMES_SHOWN = 3
_FEW = 3
WORTH_TELLING = 1_000_000
_INSTALL_LINE = re.compile(r"^# install: (.+)", re.MULTILINE)


def _entry(pin: Pin) -> Entry:
    return Entry(pin.package, pin.verdict, pin.evidence)


def summarize(made: Draft, moved: Sequence[str] = (), verbose: bool = False) -> Iterator[str]:
    """The lines that follow a lock. `moved` are the values of --upgrade-package."""
    lock = made.lock
    where = "" if made.path == STDOUT else f" in {made.path}"
    yield f"Locked {counted(len(lock.pins), 'package')}{where} for {lock.target}"
    entries = list(map(_entry, lock.pins))
    requested = {pin.name for pin in lock.pins if pin.is_requested}
    needs = system_lines.needs_of(lock)
    beside = [path_from(output.path) for output in made.outputs[:-1]]
    yield from sections(
        {
            "": verdicts.overview(entries, requested),
            "GPU code": verdicts.gpu_table(entries) if verbose else [],
            "Relaxed, while your files stay as they are": changes.as_diff(lock.relaxed),
            "Changed": [*changes.describe(made), *_unmoved(made, moved)],
            "Held back": list(_held_back(lock)),
            "Not yet verified, and to be built after the rest is installed": _builds(lock),
            **verdicts.caveats(entries),
            "The system must have": _from_the_system(needs),
            "Notes": [*lock.notes, *_for_optional_features(needs, lock)],
            "Part of the lock, and to be kept with it": beside,
        }
    )


def next_steps(made: Draft) -> list[str]:
    """The size of the download, and the commands that install a lock that has been written."""
    size = _download(made.lock)
    commands = _install_commands(made)
    if not commands:
        return ["", size] if size else []
    invitation = "Install it with:"
    if any(pin.to_build for pin in made.lock.pins):
        invitation = "`cudaresolve install` also does the builds. Install the rest by hand with:"
    return ["", f"{size} {invitation}".strip(), *(f"  {command}" for command in commands)]


def _download(lock: Lock) -> str:
    """Some indexes give no sizes, and a folder or a repository has none."""
    sizes = [pin.files[0].size for pin in lock.pins if not pin.wheel]
    total = sum(size or 0 for size in sizes)
    if total < WORTH_TELLING:
        return ""
    return f"The download is {'' if all(sizes) else 'at least '}{megabytes(total)}."


def _install_commands(made: Draft) -> list[str]:
    """Each format's writer knows its own commands, and has put them in the lock's header."""
    if made.install:
        return [made.install]
    if made.path == STDOUT:
        return []
    return _INSTALL_LINE.findall(str(made.outputs[-1].content))


def _builds(lock: Lock) -> list[str]:
    lines = []
    for step in build_steps(lock):
        lines.append(str(step.pin.package))
        lines += (f"  {text}" for text in step.describe())
    return lines


def _unmoved(made: Draft, moved: Sequence[str]) -> Iterator[str]:
    """The packages that --upgrade-package named in vain."""
    earlier = made.earlier or {}
    for line in parse_lines(moved):
        if line.name in made.lock and earlier.get(line.name) == made.lock[line.name].version:
            package = made.lock[line.name].package
            yield f"{package} did not move; `cudaresolve why {line.name}` says why"


def _from_the_system(needs: Sequence[SystemNeed]) -> list[str]:
    necessary = system_lines.necessary(needs)
    lines = system_lines.reasons(necessary)
    if names := debian_packages(necessary):
        lines.append(f"on Debian or Ubuntu: apt-get install {' '.join(names)}")
    return lines


def _for_optional_features(needs: Sequence[SystemNeed], lock: Lock) -> list[str]:
    """The programs alone. The libraries of optional parts are many, so only the lock has them."""
    lost = {feature for pin in lock.pins for feature, _ in pin.verdict.lost}
    lines = []
    for need in needs:
        if need.feature and need.feature not in lost and not need.is_library:
            lines.append(f"{need.project} needs {need.name}, for {need.feature}")
    return lines


def _held_back(lock: Lock) -> Iterator[str]:
    """Packages that the date holds back, or that lack a newer file for the Python, share a line."""
    held = [pin for pin in lock.pins if pin.held_back]
    held.sort(key=lambda pin: not pin.is_requested)
    by_date = [pin.name for pin in held if pin.held_by is Ground.DATE]
    by_host = _without_newer_wheels(held)
    for pin in held:
        if pin.name not in by_date + by_host:
            yield _obstacle(pin)
    if by_host:
        yield f"{', '.join(by_host)}: their newest releases have no wheel for {lock.target.host}"
    if by_date and lock.date:
        names = some(by_date, _NAMES_SHOWN)
        yield f"{names}: as of {lock.date.day}, {lock.date.reason}"
        yield "  they lack later security fixes (see pip-audit); --as-of or -P NAME moves them"


def _without_newer_wheels(held: Sequence[Pin]) -> list[str]:
    """A few keep their own lines, which say more."""
    names = [pin.name for pin in held if pin.held_by is Ground.HOST and not pin.kernels]
    return names if len(names) > _FEW else []


def _obstacle(pin: Pin) -> str:
    """Most reasons start with the package's name already."""
    reason = str(pin.held_back)
    if reason.startswith(f"{pin.name} "):
        return reason
    return f"{pin.name}: {reason}"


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
