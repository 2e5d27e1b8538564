"""Whole-process timing, with the contestants taking turns so that noise falls on all alike."""

from __future__ import annotations

import shutil
import statistics
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

BIN = Path(sys.executable).parent
# A child inherits its parent's peak memory, so each run is started from a small process.
_STOPWATCH = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss, os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Command:
    words: Sequence[object]
    fresh: Sequence[Path] = ()
    """Files and folders that are removed before each run."""
    exits: Sequence[int] = (0,)
    before: Sequence[object] = ()
    """A command that prepares each run, and is not timed."""


class Time(NamedTuple):
    seconds: float
    """The median."""
    megabytes: float
    """The largest resident size."""


def run_once(command: Command) -> Time:
    for path in command.fresh:
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
    if command.before:
        subprocess.run(list(map(str, command.before)), check=True)
    words = [str(word) for word in command.words]
    done = subprocess.run([sys.executable, "-S", "-c", _STOPWATCH, *words], capture_output=True)
    seconds, kibibytes, code = done.stdout.split()
    if int(code) not in command.exits:
        raise SystemExit(f"{' '.join(words)} exited {int(code)}:\n{done.stderr.decode()}")
    return Time(float(seconds), int(kibibytes) * 1024 / 1e6)


def race(*commands: Command, runs: int) -> list[Time]:
    """One unmeasured round comes first, to fill whatever is meant to be warm."""
    rounds = [[run_once(command) for command in commands] for _ in range(runs + 1)][1:]
    return [
        Time(statistics.median(t.seconds for t in times), max(t.megabytes for t in times))
        for times in zip(*rounds, strict=True)
    ]
