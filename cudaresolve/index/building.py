"""Metadata from a project's own PEP 517 backend, run in an environment of its own."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from cudaresolve.errors import InputError, UnfinishedError
from cudaresolve.index.credentials import Credentials
from cudaresolve.index.metadata import Metadata
from cudaresolve.target.machine import active_python, python_version

_CAUSE = re.compile(r"[\w.]*(Error|Exception|NotFound)\b|error\b|ERROR: |fatal\b")
_MISSING = re.compile(r"No module named '?(\w+)")
# The user's pip settings that would send build tools elsewhere, or refuse them.
_PLAIN_PIP = {"PIP_REQUIRE_HASHES": "0", "PIP_USER": "0", "PIP_NO_DEPS": "0", "PIP_NO_INPUT": "1"}
_DROPPED = {"PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_CONSTRAINT", "PYTHONPATH", "PYTHONHOME"}


class BuildError(UnfinishedError):
    """A source's metadata could not be built."""

    missing_module: str | None = None


class _StepError(Exception):
    """Its arguments are what was being done, and what that printed."""


@cache
def interpreter(series: str | None) -> tuple[Path, str]:
    """A Python of the series, such as 3.12, or failing that the active one; and its version."""
    candidates = [Path(found) for found in [series and shutil.which(f"python{series}")] if found]
    with suppress(InputError):
        candidates.insert(0, active_python())
    working = []
    for path in [*candidates, Path(sys.executable)]:
        with suppress(InputError):
            version = python_version(path)
            if version.startswith(f"{series}.") or not series:
                return path, version
            working.append((path, version))
    return working[0]


def build_metadata(
    root: Path,
    label: str,
    series: str | None,
    pip_variables: Mapping[str, str] | None,
    credentials: Credentials,
) -> Metadata:
    """`pip_variables` say where build tools come from. None uses the Python's own packages."""
    python, version = interpreter(series)
    try:
        with tempfile.TemporaryDirectory(prefix="cudaresolve-", ignore_cleanup_errors=True) as work:
            return _build(root, Path(work), python, version, pip_variables)
    except OSError as error:
        raise BuildError(f"cannot build {label}: {error.strerror}") from error
    except _StepError as error:
        step, output = error.args
    lines = [line.strip() for line in credentials.conceal(output).splitlines() if line.strip()]
    cause = _cause(lines)
    failure = BuildError(
        f"cannot learn what {label} requires: {step} failed with Python {version}",
        details=[cause, *(f"| {line[:200]}" for line in lines[-8:] if len(lines) > 1)],
    )
    if missing := _MISSING.search(cause):
        failure.missing_module = missing[1]
    raise failure


def _cause(lines: list[str]) -> str:
    """A Python exception says more than the summaries that pip prints after it."""
    marked = [line for line in lines if _CAUSE.match(line)]
    specific = [line for line in marked if not line.lower().startswith("error")]
    return (specific or marked or lines or ["it printed nothing"])[-1][:400]


def _run(step: str, command: Sequence[object], cwd: str | None, env: Mapping[str, str]) -> None:
    inherited = {key: value for key, value in os.environ.items() if key not in _DROPPED}
    done = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env={**inherited, **env},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    if done.returncode:
        raise _StepError(step, done.stdout.decode(errors="replace"))


def _build(
    root: Path, work: Path, python: Path, version: str, pip_variables: Mapping[str, str] | None
) -> Metadata:
    from build import BuildBackendException, BuildException, ProjectBuilder
    from pyproject_hooks import BuildBackendWarning

    warnings.simplefilter("ignore", BuildBackendWarning)  # They are for the project's authors.

    # Our own pip saves the seconds that a new one takes, but may not run on an older Python.
    is_older = tuple(map(int, version.split(".")[:2])) < sys.version_info[:2]
    borrows_pip = importlib.util.find_spec("pip") and not is_older
    if pip_variables is not None:
        venv = [python, "-m", "venv", *["--without-pip"] * bool(borrows_pip), work / "env"]
        _run("making a build environment", venv, str(work), {})
        python = work / "env" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    pip = (
        [sys.executable, "-m", "pip", "--python", python] if borrows_pip else [python, "-m", "pip"]
    )
    path = {"PATH": os.pathsep.join([str(python.parent), os.environ.get("PATH", "")])}

    def install(requirements: Collection[str]) -> None:
        if requirements and pip_variables is not None:
            flags = ["--disable-pip-version-check", "--no-compile", "--quiet", "--"]
            command = [*pip, "install", *flags, *sorted(requirements)]
            _run("installing its build tools", command, str(work), {**_PLAIN_PIP, **pip_variables})

    def run_hook(
        cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
    ) -> None:
        _run("its build", cmd, cwd, {**path, **(extra_environ or {})})

    try:
        builder = ProjectBuilder(root, str(python), run_hook)
        install(builder.build_system_requires)
        install(builder.get_requires_for_build("wheel") - builder.build_system_requires)
        return Metadata.parse(Path(builder.metadata_path(work / "out"), "METADATA").read_bytes())
    except BuildBackendException as error:
        if isinstance(error.exception, _StepError):
            raise error.exception from None
        raise _StepError("its build", str(error)) from error
    except BuildException as error:
        raise _StepError("its build", str(error)) from error
