"""Where a lock goes, in which format, and the files that make it up."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from cudaresolve.errors import InputError
from cudaresolve.files import FileKind, check_replaceable, toml_keys

STDOUT = "-"
DEFAULTS = {
    "requirements": "requirements.lock",
    "pylock": "pylock.toml",
    "constraints": "constraints.txt",
    "uv": "pyproject.toml",
}
PROJECT = FileKind("a pyproject.toml", lambda text: bool(toml_keys(text)))
_OTHER_TOOLS = ("uv.lock", "poetry.lock", "pdm.lock", "pixi.lock", "Pipfile.lock", "uv.toml")


class Output(NamedTuple):
    """One file that is ready to be written."""

    path: str
    content: str | bytes
    kind: FileKind

    @property
    def data(self) -> bytes:
        """Its content, as it will be on disk."""
        if isinstance(self.content, bytes):
            return self.content
        return self.content.encode(errors="surrogateescape")


def format_of(path: str) -> str:
    """The format that a file's name calls for."""
    name = os.path.basename(path)
    if name.lower().endswith(".toml"):
        return "uv" if name == DEFAULTS["uv"] else "pylock"
    return "constraints" if name.startswith("constraints") else "requirements"


@dataclass(frozen=True)
class Destination:
    """Where the user wants a lock. What is left out follows from the rest, or has a default."""

    path: str | None = None
    format: str | None = None
    label: str | None = None
    """The name of a target, which goes into the file's name to keep it apart from the others'."""

    def named(self, default: str) -> str:
        """The path to write, given the default one for this kind of input."""
        path = self.path or default
        if not self.label:
            return path
        if path == STDOUT:
            hint = f"choose it, as in --target {self.label}"
            raise InputError("stdout can hold the lock of only one target", hints=[hint])
        stem, suffix = os.path.splitext(path)
        return path if format_of(path) == "uv" else f"{stem}.{self.label}{suffix}"

    def settled(self) -> Destination:
        """For a lock of wheels: this destination with its path and its format filled in."""
        path = self.named(DEFAULTS[self.format or "requirements"])
        return Destination(path, self.format or format_of(path))

    @property
    def filename(self) -> str:
        """What a lock of wheels calls itself, even where it goes to stdout."""
        default = DEFAULTS[self.format or "requirements"]
        return default if self.path in (None, STDOUT) else str(self.path)

    @property
    def is_for_uv(self) -> bool:
        """Whether it takes uv's settings, and not a lock of our own."""
        return (self.format or format_of(self.filename)) == "uv"

    def flags(self) -> list[str]:
        """Those that send a later run to the same place."""
        words = ["-o", self.filename] if self.filename != DEFAULTS["requirements"] else []
        if self.format != format_of(self.filename):
            words += ["--format", str(self.format)]
        return words

    def check(self) -> None:
        """Refuse a name that would cost the user a file, or that no installer would read."""
        if self.path == STDOUT:
            return
        name = os.path.basename(self.filename)
        check_not_another_tools(name)
        if self.format == "uv" and name == DEFAULTS["uv"]:
            if not os.path.isfile(self.filename):
                hint = "print the settings with --format uv -o -"
                raise InputError(f"there is no {self.path} to add uv's settings to", hints=[hint])
            return
        is_pylock = bool(re.fullmatch(r"pylock(\.[^.]+)?\.toml", name))
        if is_pylock != (self.format == "pylock") or name == DEFAULTS["uv"]:
            raise InputError(
                f"installers would not read {name} in the {self.format} format",
                details=["they know a pylock file by its name: pylock.toml or pylock.NAME.toml"],
            )


def check_not_another_tools(name: str) -> None:
    """Refuse to write a file that only another tool may write."""
    if name in _OTHER_TOOLS:
        hints = (
            ["-o pyproject.toml writes the settings that steer `uv lock`"] if "uv" in name else []
        )
        raise InputError(f"{name} is another tool's file", hints=hints)


def check_writable(path: str, kind: FileKind, inputs: Collection[str]) -> None:
    """Refuse a path that holds one of the real paths in `inputs`, or a file of another kind."""
    if path != STDOUT:
        if kind is not PROJECT and os.path.realpath(path) in inputs:
            raise InputError(f"{path} is an input, so the lock cannot be written there")
        check_replaceable(path, kind)
