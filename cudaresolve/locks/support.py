"""The small files that a lock names, and that are kept in a folder beside it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cudaresolve.locks import existing_lock, requirements_lock
from cudaresolve.locks.destination import Output
from cudaresolve.locks.requirements_lock import build_constraints_path, support_path
from cudaresolve.resolve.pinning import LOADER
from cudaresolve.resolve.result import Lock, Pin


def beside(lock: Lock, filename: str) -> Lock:
    """The lock with its loaders in the folder beside `filename`, where they travel with it."""

    def moved(pin: Pin) -> Pin:
        url = Path(os.path.abspath(support_path(filename, pin.files[0].filename))).as_uri()
        return replace(pin, files=(pin.files[0]._replace(url=url),), source=url)

    return replace(lock, pins=tuple(moved(pin) if pin.wheel else pin for pin in lock.pins))


def support_files(lock: Lock, filename: str) -> Iterator[Output]:
    """The files that a lock at `filename` names, and that have to be written with it."""
    for pin in lock.pins:
        if pin.wheel:
            yield Output(str(support_path(filename, pin.files[0].filename)), pin.wheel, LOADER)
    if lock.build_limits:
        header = requirements_lock.comment(
            f"cudaresolve build constraints, format {requirements_lock.FORMAT}"
        )
        text = requirements_lock.joined([header], lock.build_limits)
        yield Output(str(build_constraints_path(filename)), text, existing_lock.BUILD_CONSTRAINTS)
