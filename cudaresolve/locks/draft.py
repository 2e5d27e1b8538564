"""A lock with the text of its files, before any of them is written."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from cudaresolve import files
from cudaresolve.errors import InputError
from cudaresolve.locks.destination import STDOUT, Output
from cudaresolve.resolve.result import Lock


def is_written(output: Output) -> bool:
    """Whether a file already has this content. A text file's line ends do not count."""
    if not os.path.isfile(output.path):
        return False
    if isinstance(output.content, bytes):
        return files.read_bytes(output.path) == output.content
    return files.read_text(output.path) == output.content


@dataclass(frozen=True)
class Draft:
    """A lock that has been made, with its files, and has not been written yet."""

    lock: Lock
    outputs: Sequence[Output] = ()
    """The lock's own file comes last, so that it never names a file that is not there."""
    changes: Sequence[str] = ()
    """How it differs from the lock that it replaces."""
    is_current: bool = False
    """Whether the lock that it replaces installs just the same."""
    earlier: Mapping[str, Version] | None = None
    """The pins of the lock that it replaces, if there is one."""
    install: str | None = None
    """In a uv project: the command that installs this target's share."""

    @property
    def path(self) -> str:
        """Where its own file goes, which is ``-`` for stdout."""
        return self.outputs[-1].path if self.outputs else STDOUT

    def write(self) -> None:
        """Write each file but one for stdout. None is written if any would destroy another kind."""
        outputs = [output for output in self.outputs if output.path != STDOUT]
        for output in outputs:
            files.check_replaceable(output.path, output.kind)
        for output in outputs:
            folder = Path(output.path).parent
            try:
                if output.path != self.path:
                    folder.mkdir(exist_ok=True)
            except OSError as error:
                raise InputError(f"cannot write in {folder}: {error.strerror}") from error
            files.write(*output)
