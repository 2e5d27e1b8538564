"""Locks in pip's requirements format: our own, pip-compile's, uv's and pip freeze's."""

from __future__ import annotations

from pathlib import Path

from packaging.version import Version

from cudaresolve.errors import InputError
from cudaresolve.formats.locked import Environment, LockedPin, LockFile
from cudaresolve.index.files import normalize


def read_requirements(path: Path, environment: Environment | None) -> LockFile:
    from pip_requirements_parser import RequirementsFile

    parsed = RequirementsFile.from_file(str(path), include_nested=True)
    for bad in parsed.invalid_lines:
        raise InputError(f"{bad.filename}:{bad.line_number}: {bad.line!r} is not a requirement")
    pins = []
    for entry in parsed.requirements:
        if entry.name and not entry.is_constraint:
            exact = entry.is_pinned and next(iter(entry.specifier)).version
            pins.append(
                LockedPin(
                    normalize(entry.name),
                    Version(exact) if exact and "*" not in exact else None,
                    frozenset(h[7:] for h in entry.hash_options if h.startswith("sha256:")),
                    entry.link.url if entry.link else None,
                    entry.marker,
                )
            )
    chosen = (pin for pin in pins if not environment or environment.allows(pin.marker))
    return LockFile("requirements", tuple(chosen))
