"""What `install` leaves in an environment, so that `doctor` and later runs know what it proved."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

FOLDER = ".cudaresolve"
JOURNAL = "journal"
"""This file is in the folder only while an install changes the environment, or if it was killed."""
_FILE = "receipt.json"


class Waivers(NamedTuple):
    """What the user has accepted that would otherwise count against some packages."""

    cpu_ok: frozenset[str] = frozenset()
    without: frozenset[str] = frozenset()
    overridden: frozenset[str] = frozenset()
    newest: bool = False


class Receipt(NamedTuple):
    """The record of the last install."""

    waivers: Waivers = Waivers()
    launched: Mapping[str, str] = {}
    """Each package that launched a kernel, as ``NAME VERSION``, with the GPUs that it ran on."""

    def dumps(self) -> str:
        """The text of its file."""
        stored = {"waivers": self.waivers._asdict(), "launched": self.launched}
        return json.dumps(stored, default=sorted)


def path_in(root: Path) -> Path:
    """Where the receipt of the environment at `root` is kept."""
    return root / FOLDER / _FILE


def load(root: Path) -> Receipt:
    """An environment's receipt. One that is missing or cannot be read says nothing."""
    try:
        stored: dict[str, Any] = json.loads(path_in(root).read_bytes())
        given = stored["waivers"]
        names = (frozenset(given[key]) for key in ("cpu_ok", "without", "overridden"))
        cpu_ok, without, overridden = names
        waivers = Waivers(cpu_ok, without, overridden, bool(given["newest"]))
        return Receipt(waivers, dict(stored["launched"]))
    except OSError, ValueError, LookupError, TypeError:
        return Receipt()


def was_interrupted(root: Path) -> bool:
    """Whether an install began to change the environment at `root`, and has not finished."""
    return os.path.exists(root / FOLDER / JOURNAL)
