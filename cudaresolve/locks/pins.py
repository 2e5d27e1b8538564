"""The pins of an existing lock: a requirements file, pylock.toml, uv.lock or poetry.lock."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from cudaresolve.data import parse_toml
from cudaresolve.errors import InputError
from cudaresolve.files import read_text
from cudaresolve.index.files import version_in
from cudaresolve.inputs.reading import Fetch
from cudaresolve.locks.locked import Installation, LockedPin, LockFile, parse_version
from cudaresolve.locks.pins_text import read_requirements
from cudaresolve.locks.requirements_lock import TO_BUILD
from cudaresolve.names import normalize
from cudaresolve.net.credentials import bare

__all__ = ["LockedPin", "read_lock", "read_pins"]

_TOML = re.compile(r"^(\[\[packages?\]\]|\[metadata\]|(lock-)?version = )", re.MULTILINE)


def read_pins(path: Path) -> list[LockedPin]:
    """Every pin, whatever its marker. One project can have several."""
    return list(read_lock(path).pins)


def read_lock(
    path: str | Path,
    installation: Installation | None = None,
    text: str | None = None,
    fetch: Fetch | None = None,
) -> LockFile:
    """Read a lock, or its `text`. With an installation, keep only the pins that it would have."""
    path, text = Path(path), read_text(path) if text is None else text
    if path.suffix == ".toml" or _TOML.search(text):
        return _with_own_comments(_read_table(path, text, installation), text)
    return _with_own_comments(read_requirements(path, text, installation, fetch), text)


def _with_own_comments(lock: LockFile, text: str) -> LockFile:
    if not text.startswith("# cudaresolve "):
        return lock
    remake = re.search(r"^# remake: (.*)", text, re.MULTILINE)
    builds = [
        LockedPin(normalize(name), parse_version(version), to_build=True)
        for name, version in TO_BUILD.findall(text)
    ]
    return replace(
        lock,
        pins=(*lock.pins, *builds),
        command=remake[1] if remake else None,
        no_deps=bool(re.search(r"^# install: .* --no-deps ", text, re.MULTILINE)),
    )


def _read_table(path: Path, text: str, installation: Installation | None) -> LockFile:
    from cudaresolve.locks import pins_toml

    try:
        table = parse_toml(text)
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    if "lock-version" in table:
        read = pins_toml.read_pylock
    elif isinstance(table.get("metadata"), dict) and "content-hash" in table["metadata"]:
        read = pins_toml.read_poetry
    elif isinstance(table.get("version"), int):
        read = pins_toml.read_uv
    else:
        raise InputError(
            f"{path} is not a lock",
            details=["known: requirements files, pylock.toml, uv.lock and poetry.lock"],
        )
    try:
        return _whole(read(table, path, installation))
    except KeyError as error:
        raise InputError(f"{path} is damaged: it lacks {error}") from error
    except (AttributeError, TypeError, ValueError, IndexError) as error:
        cause = bare(str(error)).partition("\n")[0]
        raise InputError(f"{path} is damaged: {cause}") from error


def _whole(lock: LockFile) -> LockFile:
    """Return a lock once each value that came from its tables is known to be of the right type."""
    _require_texts(lock.requires_python, *lock.roots, *lock.extras, *lock.groups)
    for pin in lock.pins:
        _require_texts(pin.name, pin.url, pin.index_url)
        for file in pin.files:
            _require_texts(file.filename, file.url, file.sha256)
            if not isinstance(file.size or 0, int):
                raise TypeError(f"a size of {pin.name} is not a number")
            if file.is_wheel and not version_in(file.filename, normalize(pin.name)):
                raise ValueError(f"{file.filename} is not a wheel of {pin.name}")
    return lock


def _require_texts(*values: object) -> None:
    for value in values:
        if not isinstance(value, str | None):
            raise TypeError(f"{value!r} stands where text belongs")
