"""Importing projects, each in a process of its own, so that none hides or causes a fault."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cudaresolve import data
from cudaresolve.audit.installed.distributions import Distribution
from cudaresolve.audit.installed.import_blame import ImportFailure, blame
from cudaresolve.audit.installed.import_modules import modules_of
from cudaresolve.audit.installed.import_runs import ImportTrial, Outcome, carry_out
from cudaresolve.progress import Progress
from cudaresolve.target import nvml

__all__ = ["ImportFailure", "Imports", "try_imports"]


@dataclass
class Imports:
    """How the imports of some projects went."""

    imported: list[str] = field(default_factory=list)
    failures: list[ImportFailure] = field(default_factory=list)
    excused: dict[str, str] = field(default_factory=dict)
    """The projects that failed only for what this machine lacks, each with that thing."""
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    """That of each one that was tried."""


def try_imports(
    python: Path,
    projects: Sequence[str],
    installed: Mapping[str, Distribution],
    progress: Progress,
    own: Mapping[str, ImportTrial] = {},
) -> Imports:
    """Import each project that is installed and has a module, and the user's `own` code."""
    trials = dict(own)
    for project in projects:
        modules = modules_of(installed[project]) if project in installed else []
        if modules:
            trials[project] = ImportTrial(modules, _first_uses(modules[0], installed))

    results = Imports(outcomes=carry_out(python, trials, progress))
    for name in trials:
        outcome = results.outcomes[name]
        if not outcome.chain:
            results.imported.append(name)
        elif lack := _excuse(outcome, installed):
            results.excused[name] = lack
        else:
            results.failures.append(blame(name, outcome.chain, installed))
    return results


def _first_uses(module: str, installed: Mapping[str, Distribution]) -> list[str]:
    rows = data.table("imports")["first_use"]
    return [row["code"] for row in rows if row["module"] == module and row["with"] in installed]


def _excuse(outcome: Outcome, installed: Mapping[str, Distribution]) -> str | None:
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
