"""Wheels that were compiled here, kept in the cache since a build can take hours."""

from __future__ import annotations

import hashlib
import os
import shutil
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cudaresolve import files
from cudaresolve.build.toolchain.variables import extended
from cudaresolve.errors import InputError
from cudaresolve.locks.build_steps import BuildStep
from cudaresolve.resolve.result import Lock

_WHEEL = files.FileKind("a wheel", lambda text: text.startswith("PK"))


class Shelf:
    """The kept builds of one lock's sources."""

    def __init__(self, lock: Lock, cache_dir: Path):
        self._lock = lock
        self._folder = cache_dir / "built"

    def find(self, step: BuildStep) -> Path | None:
        """The wheel that this very build gave before."""
        place = self._place(step)
        return next(place.glob("*.whl"), None) if place else None

    def keep(self, step: BuildStep, wheel: Path) -> Path:
        """Keep a copy where that is possible, and return the file to use from now on."""
        place = self._place(step)
        if place and wheel.parent != place:
            with suppress(OSError):  # The cache may be full or read-only.
                place.mkdir(parents=True, exist_ok=True)
                part = shutil.copyfile(wheel, place / f"{os.getpid()}.part")
                return Path(part).replace(place / wheel.name)
        return wheel

    def _place(self, step: BuildStep) -> Path | None:
        """A folder can change, so its builds are not kept."""
        file = step.pin.files[0]
        if not (file.sha256 or file.url.startswith("git+")) or step.pin.package.cpu_ok:
            return None
        beside = [pin.files[0].sha256 for pin in self._lock.pins if pin.evidence]
        target = replace(self._lock.target, system_cuda=None)
        variables = extended(step.variables, os.environ)
        key = repr((file.url, file.sha256, beside, variables, target.flags()))
        return self._folder / hashlib.sha256(key.encode()).hexdigest()[:32]


def export(wheel: Path, folder: Path) -> Path:
    """Copy a built wheel into a folder of the user's."""
    path = folder / wheel.name
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if zipfile.is_zipfile(path):
            path.unlink()  # An earlier build, which may be too large for the guard to read.
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}") from error
    files.write(path, wheel.read_bytes(), _WHEEL)
    return path
