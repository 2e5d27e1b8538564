"""An interpreter of a given version: one that the machine has, or else one that is fetched."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cudaresolve import process
from cudaresolve.audit.installed.environment import Environment, of_python
from cudaresolve.errors import InputError
from cudaresolve.installing import environments
from cudaresolve.installing.installer import find_uv
from cudaresolve.workspace import Workspace


def find(version: str) -> Environment | None:
    """A Python on this machine whose version is, or is in, one such as ``3.10`` or ``3.13t``."""
    for path in _candidates(version):
        with suppress(InputError):
            found = of_python(str(path))
            if _fits(found.python_version or "", version):
                return found
    return None


def fetch(version: str, workspace: Workspace) -> Environment:
    """That Python from conda-forge."""
    from cudaresolve.conda.pythons import fetch_python

    return of_python(str(environments.python_in(fetch_python(version, workspace))))


def _fits(actual: str, asked: str) -> bool:
    numbers = asked.removesuffix("t").split(".")
    same_kind = actual.endswith("t") == asked.endswith("t")
    return same_kind and actual.removesuffix("t").split(".")[: len(numbers)] == numbers


def _candidates(version: str) -> Iterator[Path]:
    yield environments.base_python()
    yield Path(sys.executable)
    series = ".".join(version.removesuffix("t").split(".")[:2])
    # pyenv's shim for a version works only while that version is selected.
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    yield from sorted(pyenv.glob(f"versions/{series}.*/bin/python"), reverse=True)
    if found := shutil.which(f"python{series}"):
        yield Path(found)
    # uv knows its own Pythons, and Windows' registry.
    flags = ["--system", "--no-project", "--no-config", "--no-python-downloads"]
    done = process.run([find_uv(), "python", "find", *flags, version], timeout=60)
    if done.ok:
        yield Path(done.output.strip())
