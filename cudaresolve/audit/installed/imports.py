"""Importing projects, each in a process of its own, so that none hides or causes a fault."""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from cudaresolve import data, process
from cudaresolve.audit.installed.distributions import Distribution
from cudaresolve.audit.installed.import_blame import ImportFailure, Raised, blame
from cudaresolve.audit.installed.import_modules import modules_of
from cudaresolve.errors import UnfinishedError
from cudaresolve.progress import Progress
from cudaresolve.target import nvml

__all__ = ["ImportFailure", "Imports", "try_imports"]

TIMEOUT = 600
_MOST_AT_ONCE = 8
"""Each may hold a gigabyte of a framework in memory."""
_CHILD = Path(__file__).with_name("import_child.py")


@dataclass
class Imports:
    """How the imports of some projects went."""

    imported: list[str] = field(default_factory=list)
    failures: list[ImportFailure] = field(default_factory=list)
    excused: dict[str, str] = field(default_factory=dict)
    """The projects that failed only for what this machine lacks, each with that thing."""


class _Outcome(NamedTuple):
    """How one process ended."""

    chain: Sequence[Raised]
    """Its exceptions, innermost first. Empty where the import worked."""
    printed: str


def try_imports(
    python: Path, projects: Sequence[str], installed: Mapping[str, Distribution], progress: Progress
) -> Imports:
    """Import each of these projects that is installed and has a module."""
    with process.Team(min(process.cores(), _MOST_AT_ONCE)) as team:
        started = {}
        for project in dict.fromkeys(projects):
            modules = modules_of(installed[project]) if project in installed else []
            if modules:
                trial = {"modules": modules, "first_uses": _first_uses(modules[0], installed)}
                started[project] = team.submit(_run, python, project, trial, progress)
        outcomes = {project: future.result() for project, future in started.items()}

    results = Imports()
    for project, outcome in outcomes.items():
        if not outcome.chain:
            results.imported.append(project)
        elif lack := _excuse(outcome, installed):
            results.excused[project] = lack
        else:
            results.failures.append(blame(project, outcome.chain, installed))
    return results


def _first_uses(module: str, installed: Mapping[str, Distribution]) -> list[str]:
    rows = data.table("imports")["first_use"]
    return [row["code"] for row in rows if row["module"] == module and row["with"] in installed]


def _run(python: Path, project: str, trial: object, progress: Progress) -> _Outcome:
    # In the user's working folder, an import might leave files or find a checkout of the package.
    with tempfile.TemporaryDirectory(prefix="cudaresolve-", ignore_cleanup_errors=True) as folder:
        report = Path(folder, "report.json")
        command = [python, _CHILD, json.dumps(trial), report]
        with progress.doing(f"importing {project}"):
            done = process.run(command, cwd=folder, timeout=TIMEOUT, contained=True)
        if done.code == process.NOT_STARTED and not report.exists():
            raise UnfinishedError(f"{python} cannot try any import", details=[done.errors])
        if not report.exists():
            return _Outcome([Raised(_ending(done), None, ())], done.text)
        chain = json.loads(report.read_bytes())["failure"] or []
    return _Outcome([Raised(**link) for link in chain], done.text)


def _ending(done: process.Finished) -> str:
    last = done.errors.strip().rpartition("\n")[2][:300]
    if done.code is None:
        return f"the import did not end in {TIMEOUT} s"
    if done.code < 0:
        after = f" after: {last}" if last else ""
        return f"Python was ended by signal {-done.code}{after}"
    return last or f"Python ended with exit code {done.code}"


def _excuse(outcome: _Outcome, installed: Mapping[str, Distribution]) -> str | None:
    """What this machine lacks, where that explains the last error. Earlier ones were handled."""
    error = outcome.chain[-1].text
    # A package may only print why its own library did not load, and then fail for lack of it.
    unloaded = re.search(r"([\w.+-]+): cannot open shared object", error)
    if unloaded and _is_held(unloaded[1], installed):
        printed = re.findall(rf"{re.escape(unloaded[1])}.*", outcome.printed)
        error = "\n".join([error, *printed])
    for row in data.table("imports")["excuse"]:
        if re.search(row["pattern"], error) and _lacks(row["lacks"]):
            return str(row["lacks"])
    return None


def _is_held(library: str, installed: Mapping[str, Distribution]) -> bool:
    paths = (path for distribution in installed.values() for path in distribution.files)
    return any(path.endswith(f"/{library}") for path in paths)


def _lacks(thing: str) -> bool:
    if thing == "GPU":
        return not nvml.has_gpu()
    if thing == "screen":
        return not os.environ.get("DISPLAY")
    return True
