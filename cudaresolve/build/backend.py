"""Metadata from a project's own PEP 517 backend, run in an environment of build tools."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from cudaresolve import process
from cudaresolve.errors import InputError, UnfinishedError
from cudaresolve.metadata import Metadata
from cudaresolve.target.machine import active_python, python_version

_CAUSE = re.compile(r"[\w.]*(Error|Exception|NotFound)\b|error\b|ERROR: |fatal\b")
_MISSING = re.compile(r"No module named '?(\w+)")
_DROPPED = ("PIP_", "PYTHONPATH", "PYTHONHOME")
_KEPT = ("PIP_CERT", "PIP_CLIENT_CERT", "PIP_PROXY")


class BuildError(UnfinishedError):
    """A source's metadata could not be built."""

    missing_module: str | None = None


class StepError(Exception):
    """A step of a build failed. Its arguments are what was being done, and what that printed."""


@cache
def interpreter(series: str | None, first: Path | None = None) -> tuple[Path, str]:
    """A Python of the series, such as 3.12, or failing that the active one; and its version."""
    candidates = [Path(found) for found in [series and shutil.which(f"python{series}")] if found]
    with suppress(InputError):
        candidates.insert(0, active_python())
    if first:
        candidates.insert(0, first)
    working = []
    for path in [*candidates, Path(sys.executable)]:
        with suppress(InputError):
            version = python_version(path)
            if version.startswith(f"{series}.") or not series:
                return path, version
            working.append((path, version))
    return working[0]


def run_step(
    step: str, command: Sequence[object], cwd: str | None = None, env: Mapping[str, str] = {}
) -> None:
    """Run one step of a build, without the user's settings that would redirect its tools."""
    own = {k: v for k, v in os.environ.items() if k in _KEPT or not k.startswith(_DROPPED)}
    done = process.run(command, cwd=cwd, env={**own, **env})
    if not done.ok:
        raise StepError(step, done.text)


def failure(
    error: StepError, label: str, version: str, conceal: Callable[[str], str]
) -> BuildError:
    """Put a failed step into words, with the line that most likely names its cause."""
    step, output = error.args
    lines = [line.strip() for line in conceal(output).splitlines() if line.strip()]
    cause = _cause(lines)
    result = BuildError(
        f"cannot learn what {label} requires: {step} failed with Python {version}",
        details=[cause, *(f"| {line[:200]}" for line in lines[-8:] if len(lines) > 1)],
    )
    hint = "choose a release or a Python for which it has a wheel, or add one with --find-links"
    if missing := _MISSING.search(cause):
        result.missing_module = missing[1]
        hint = (
            f"its build imports {missing[1]} without declaring it; install that in the active"
            " environment and pass --allow-build with this project's name, or use a wheel"
        )
    result.hints = (hint,)
    return result


def _cause(lines: list[str]) -> str:
    """A Python exception says more than the summaries that pip prints after it."""
    marked = [line for line in lines if _CAUSE.match(line)]
    specific = [line for line in marked if not line.lower().startswith("error")]
    return (specific or marked or lines or ["it printed nothing"])[-1][:400]


def build_metadata(
    root: Path, python_with: Callable[[Collection[str]], Path], variables: Mapping[str, str] = {}
) -> Metadata:
    """Ask a tree's backend. `python_with` gives an interpreter that has the tools it is told."""
    from build import BuildBackendException, BuildException, ProjectBuilder
    from pyproject_hooks import BuildBackendWarning

    warnings.simplefilter("ignore", BuildBackendWarning)  # They are for the project's authors.

    def builder(tools: Collection[str]) -> ProjectBuilder:
        python = python_with(tools)
        path = {"PATH": os.pathsep.join([str(python.parent), os.environ.get("PATH", "")])}

        def run_hook(
            cmd: Sequence[str],
            cwd: str | None = None,
            extra_environ: Mapping[str, str] | None = None,
        ) -> None:
            run_step("its build", cmd, cwd, {**path, **variables, **(extra_environ or {})})

        return ProjectBuilder(root, str(python), run_hook)

    try:
        with tempfile.TemporaryDirectory(prefix="cudaresolve-", ignore_cleanup_errors=True) as out:
            stated = ProjectBuilder(root).build_system_requires
            tools = stated | builder(stated).get_requires_for_build("wheel")
            folder = builder(tools).metadata_path(out)
            return Metadata.parse(Path(folder, "METADATA").read_bytes())
    except BuildBackendException as error:
        if isinstance(error.exception, StepError):
            raise error.exception from None
        raise StepError("its build", str(error)) from error
    except (BuildException, OSError) as error:
        raise StepError("its build", str(error)) from error
