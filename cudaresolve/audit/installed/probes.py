"""`doctor --run`: one small kernel for each installed framework, each in a process of its own."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from cudaresolve import data, process
from cudaresolve.compat.report import Finding, Status

TIMEOUT = 300
"""In seconds. The driver may have to compile a framework's PTX first."""
_LINES_SHOWN = 6
# By default, JAX and TensorFlow take most of a GPU's memory, which another job may need.
_SPARING = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
_BUSY = re.compile(r"out of memory|OUT_OF_MEMORY|busy or unavailable|ALLOC_FAILED")


def run_probes(python: Path, projects: Iterable[str], has_gpu: bool) -> Iterator[Finding]:
    """Launch each kernel. With no GPU, a failure shows nothing about the environment."""
    for project in projects:
        for probe in data.table("symptoms")["probe"]:
            if any(fnmatchcase(project, pattern) for pattern in probe["projects"]):
                status, text, details = _run(python, project, probe["code"], has_gpu)
                yield Finding(status, "run", text, tuple(details), project)


def _run(python: Path, project: str, code: str, has_gpu: bool) -> tuple[Status, str, list[str]]:
    # `-c` puts the working folder on the path, and a checkout there would hide the package.
    with tempfile.TemporaryDirectory() as empty:
        done = process.run(
            [python, "-c", code],
            cwd=empty,
            env=os.environ | _SPARING,
            timeout=TIMEOUT,
            contained=True,
        )
    if done.ok:
        return Status.RUNS, f"{project} launched a kernel", []
    if done.code is None:
        return Status.UNCHECKED, f"{project} did not finish its test kernel in {TIMEOUT} s", []
    if done.code == process.NOT_STARTED:
        return Status.UNCHECKED, f"{python} does not start", [done.errors]
    said = [line for line in done.errors.splitlines() if line.strip() and line[0] != " "]
    details = [line for line in said if not line.startswith("Traceback")][-_LINES_SHOWN:]
    if done.code < 0:
        details.append(f"it was ended by signal {-done.code}")
    if _BUSY.search(done.errors):
        return Status.WARNING, f"{project} could not launch a kernel, as the GPU is in use", details
    if has_gpu:
        return Status.FAILS, f"{project} failed to launch a kernel", details
    return (
        Status.UNCHECKED,
        f"{project} could not launch a kernel, as this machine has no GPU",
        details,
    )
