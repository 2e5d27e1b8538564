"""The one place that starts another program."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping, Sequence
from typing import IO, NamedTuple

STDERR = 2
"""As `into`, this sends a program's output to our own stderr, where it cannot mix with data."""
NOT_STARTED = 127


class Finished(NamedTuple):
    """How a program ended, and what it printed."""

    code: int | None
    """Its exit code, which is negative for a signal. None if it ran past its time limit."""
    output: str = ""
    errors: str = ""

    @property
    def ok(self) -> bool:
        """Whether it ran to its end and succeeded."""
        return self.code == 0

    @property
    def text(self) -> str:
        """All that it printed."""
        return self.output + self.errors


def run(
    command: Sequence[object],
    *,
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
    into: int | IO[bytes] | None = None,
) -> Finished:
    """Run a program with no input, and wait for it. A failure to start it is a result too.

    Its output is kept, unless `into` names a file or a descriptor to send that to.
    """
    words = [str(word) for word in command]
    sink = subprocess.PIPE if into is None else into
    try:
        done = subprocess.run(
            words,
            cwd=cwd,
            env=env,
            timeout=timeout,
            stdin=subprocess.DEVNULL,
            stdout=sink,
            stderr=sink,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        return Finished(NOT_STARTED, errors=f"{words[0]}: {error.strerror}")
    except subprocess.TimeoutExpired:
        return Finished(None, errors=f"{words[0]} gave no answer in {timeout:.0f} s")
    return Finished(done.returncode, done.stdout or "", done.stderr or "")


def windows_line(command: Sequence[str]) -> str:
    """A command as one line, quoted for Windows."""
    return subprocess.list2cmdline(command)
