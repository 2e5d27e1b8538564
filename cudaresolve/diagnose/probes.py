"""`doctor --run`: one small kernel for each installed framework, each in a process of its own."""

from __future__ import annotations

import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from cudaresolve import data
from cudaresolve.diagnose.findings import Finding, Level

TIMEOUT = 300
"""In seconds. The driver may have to compile a framework's PTX first."""
_LINES_SHOWN = 6


class Outcome(NamedTuple):
    project: str
    finding: Finding | None
    """None where the kernel ran, and gave the right answer."""


def run_probes(python: Path, projects: Iterable[str], has_gpu: bool) -> Iterator[Outcome]:
    """On a machine with no GPU, a failure shows nothing about the environment."""
    for project in projects:
        for probe in data.table("symptoms")["probe"]:
            if any(fnmatchcase(project, pattern) for pattern in probe["projects"]):
                yield Outcome(project, _run(python, project, probe["code"], has_gpu))


def _run(python: Path, project: str, code: str, has_gpu: bool) -> Finding | None:
    # `-c` puts the working folder on the path, and a checkout there would hide the package.
    with tempfile.TemporaryDirectory() as empty:
        try:
            done = subprocess.run(
                [str(python), "-c", code],
                cwd=empty,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=TIMEOUT,
                encoding="utf-8",
                errors="replace",
            )
        except subprocess.TimeoutExpired:
            text = f"{project} did not finish its test kernel in {TIMEOUT} s"
            return Finding(Level.UNCHECKED, "run", project, text)
        except OSError as error:
            text = f"{python} does not start: {error.strerror}"
            return Finding(Level.UNCHECKED, "run", project, text)
    if not done.returncode:
        return None
    said = [line for line in done.stderr.splitlines() if line.strip() and line[0] != " "]
    details = [line for line in said if not line.startswith("Traceback")][-_LINES_SHOWN:]
    if done.returncode < 0:
        details.append(f"it was ended by signal {-done.returncode}")
    if has_gpu:
        return Finding(
            Level.ERROR, "run", project, f"{project} failed to launch a kernel", (*details,)
        )
    text = f"{project} could not launch a kernel, as this machine has no GPU"
    return Finding(Level.UNCHECKED, "run", project, text, (*details,))
