"""The pins of an existing lock: a requirements file, pylock.toml, uv.lock or poetry.lock."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from cudaresolve.errors import InputError
from cudaresolve.files import read_toml
from cudaresolve.formats.locked import Environment, LockedPin, LockFile, parse_version
from cudaresolve.formats.requirements_lock import TO_BUILD
from cudaresolve.index.files import normalize

__all__ = ["LockedPin", "read_lock", "read_pins"]

_TOML = re.compile(r"^(\[\[packages?\]\]|\[metadata\]|(lock-)?version = )", re.MULTILINE)


def read_pins(path: Path) -> list[LockedPin]:
    """Every pin, whatever its marker. One project can have several."""
    return list(read_lock(path).pins)


def read_lock(path: Path, environment: Environment | None = None) -> LockFile:
    """With an environment, only the pins that would be installed there."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    if path.suffix == ".toml" or _TOML.search(text):
        return _with_own_comments(_read_table(path, environment), text)
    from cudaresolve.formats.pins_text import read_requirements

    return _with_own_comments(read_requirements(path, text, environment), text)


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


def _read_table(path: Path, environment: Environment | None) -> LockFile:
    from cudaresolve.formats import pins_toml

    table = read_toml(path)
    if "lock-version" in table:
        read = pins_toml.read_pylock
    elif "content-hash" in table.get("metadata", ()):
        read = pins_toml.read_poetry
    elif isinstance(table.get("version"), int):
        read = pins_toml.read_uv
    else:
        raise InputError(
            f"{path} is not a lock",
            details=["known: requirements files, pylock.toml, uv.lock and poetry.lock"],
        )
    try:
        return read(table, path, environment)
    except KeyError as error:
        raise InputError(f"{path} is damaged: it lacks {error}") from error
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {str(error).splitlines()[0]}") from error
