"""What the header of a lock of our own records: its inputs, its target and the user's choices."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import fields
from itertools import pairwise

from cudaresolve.errors import InputError
from cudaresolve.inputs.kinds import is_input_file, is_yaml
from cudaresolve.names import normalize
from cudaresolve.net.credentials import without_credentials
from cudaresolve.target import nvml
from cudaresolve.target.declare import Declaration

_NAME = re.compile(r"\w[\w.-]*(?=$|[\s\[<>=!~;@])")


class Recorded:
    """The words on the remake line of a lock's `text`. Another tool's lock has none."""

    def __init__(self, text: str, name: str):
        self.is_of_conda = is_yaml(name) or "\n@EXPLICIT" in text
        self._words: list[str] = []
        found = re.search(r"^# remake: (.*)", text, re.MULTILINE)
        if found and text.startswith("# cudaresolve "):
            try:
                self._words = shlex.split(found[1])
            except ValueError as error:
                message = f"{name}: the remake line in its header is damaged: {error}"
                raise InputError(message) from error

    @property
    def inputs(self) -> list[str]:
        """The files and requirements that the lock was made from. They stand before any flag."""
        found = []
        for word in self._words[len(["cudaresolve", "lock"]) :]:
            if word.startswith("--"):
                break
            found.append(word)
        return found

    def has_inputs(self, words: Iterable[str]) -> bool:
        """Whether these name the same files and projects, in any order and with any ranges."""
        return set(map(_identity, words)) == set(map(_identity, self.inputs))

    def values(self, flag: str) -> list[str]:
        """Each value that a flag was given."""
        return [value for word, value in pairwise(self._words) if word == f"--{flag}"]

    def has(self, flag: str) -> bool:
        """Whether a flag was given."""
        return f"--{flag}" in self._words

    def declaration(self) -> Declaration:
        """The target that the lock was made for."""
        values: dict[str, str] = {}
        for field in fields(Declaration)[1:]:
            if given := self.values(field.name.replace("_", "-")):
                values[field.name] = given[0]
        return Declaration(tuple(self.values("gpu")), **values)

    def fill_in(self, declared: list[Declaration]) -> list[Declaration]:
        """This machine, if it has a GPU and none is declared. Otherwise the header fills gaps."""
        if not self.values("gpu"):
            return declared
        if not any(declaration.gpus for declaration in declared) and nvml.has_gpu():
            return declared
        return [declaration.over(self.declaration()) for declaration in declared]


def _identity(word: str) -> str:
    """What an input stands for: a file by its real path, and a requirement by its project."""
    if is_input_file(word) or os.path.isdir(word):
        return without_credentials(word) if "://" in word else os.path.realpath(word)
    name = _NAME.match(word)
    return normalize(name[0]) if name else without_credentials(word)
