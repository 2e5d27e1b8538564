"""What the header of a lock of our own records: its target, and what the user accepted."""

from __future__ import annotations

import re
import shlex
from dataclasses import fields
from itertools import pairwise

from cudaresolve.errors import InputError
from cudaresolve.target import nvml
from cudaresolve.target.declare import Declaration


class Recorded:
    """The flags on the remake line of a lock's `text`. Another tool's lock has none."""

    def __init__(self, text: str, name: str):
        found = re.search(r"^# remake: (.*)", text, re.MULTILINE)
        try:
            self._words = (
                shlex.split(found[1]) if found and text.startswith("# cudaresolve ") else []
            )
        except ValueError as error:
            raise InputError(
                f"{name}: the remake line in its header is damaged: {error}"
            ) from error

    def values(self, flag: str) -> list[str]:
        """Each value that a flag was given."""
        return [value for word, value in pairwise(self._words) if word == f"--{flag}"]

    def fill_in(self, declared: list[Declaration]) -> list[Declaration]:
        """This machine, if it has a GPU and none is declared. Otherwise the header fills gaps."""
        if not self.values("gpu") or (not any(d.gpus for d in declared) and nvml.has_gpu()):
            return declared
        flags = (field.name.replace("_", "-") for field in fields(Declaration)[1:])
        rest = (next(iter(self.values(flag)), None) for flag in flags)
        header = Declaration(tuple(self.values("gpu")), *rest)
        return [declaration.over(header) for declaration in declared]
