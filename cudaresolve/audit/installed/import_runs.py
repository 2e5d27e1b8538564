"""Carrying out trials of imports, each in a process of its own, side by side."""

from __future__ import annotations

import json
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

from cudaresolve import data, process
from cudaresolve.audit.installed.import_blame import Raised
from cudaresolve.errors import UnfinishedError
from cudaresolve.progress import Progress
from cudaresolve.text import some

TIMEOUT = 600
_MOST_AT_ONCE = 8
"""Each may hold a gigabyte of a framework in memory."""
_CHILD = Path(__file__).with_name("import_child.py")


class ImportTrial(NamedTuple):
    """What one process is to import."""

    modules: Sequence[str] = ()
    first_uses: Sequence[str] = ()
    """Statements that make a lazy package load its parts."""
    script: str | None = None
    """A file whose imports are run, without the rest of it."""
    package: str = ""
    """The package that the script lies in, for its relative imports."""
    folder: str | None = None
    """The working folder. By default it is an empty one, where no checkout can hide a package."""
    paths: Sequence[str] = ()
    """The folders that come first on `sys.path`."""


class Outcome(NamedTuple):
    """How one process ended."""

    chain: Sequence[Raised]
    """Its exceptions, innermost first. Empty where the import worked."""
    printed: str = ""
    looked_for: Sequence[str] = ()
    """The top-level modules that it asked for, whether or not they were there."""
    files: Sequence[str] = ()
    """Those of the modules that it loaded."""


def carry_out(
    python: Path, trials: Mapping[str, ImportTrial], progress: Progress
) -> dict[str, Outcome]:
    """The outcome of each trial, by the name that it was given."""
    at_once = min(process.cores(), _MOST_AT_ONCE)
    # Elsewhere, a process that has loaded a framework cannot safely be copied.
    frameworks = data.table("imports")["shared"]["frameworks"] if sys.platform == "linux" else []
    with (
        tempfile.TemporaryDirectory(prefix="cudaresolve-", ignore_cleanup_errors=True) as folder,
        process.Team(len(frameworks)) as servers,
        process.Team(at_once) as team,
    ):
        runs = _Runs(python, Path(folder), servers, progress)
        files = {name: runs.write(trial) for name, trial in trials.items()}
        first = {name: team.submit(runs.fresh, name, files[name], frameworks) for name in trials}
        outcomes = {name: future.result() for name, future in first.items()}
        outcomes |= runs.in_copies(files, at_once)
        # Only a fresh process can show that a failure is the project's own.
        doubtful = [name for name, outcome in outcomes.items() if not outcome]
        again = {name: team.submit(runs.fresh, name, files[name], []) for name in doubtful}
        outcomes |= {name: future.result() for name, future in again.items()}
    return {name: outcome for name, outcome in outcomes.items() if outcome}


class _Runs:
    """The processes of one set of trials, which speak through files in `folder`."""

    def __init__(self, python: Path, folder: Path, servers: process.Team, progress: Progress):
        self._python = python
        self._folder = folder
        self._team = servers
        self._progress = progress
        self._lock = threading.Lock()
        self._servers: dict[str, Future[process.Finished]] = {}
        self._waiting: dict[str, list[str]] = {}
        """For each framework, the trials that have come to its import."""

    def write(self, trial: ImportTrial) -> Path:
        """Put a trial where a process can read it."""
        own = Path(tempfile.mkdtemp(dir=self._folder))
        path = own.with_suffix(".json")
        trial = trial._replace(folder=trial.folder or str(own))
        path.write_text(json.dumps(trial._asdict()), "ascii")
        return path

    def fresh(self, name: str, path: Path, frameworks: Sequence[str]) -> Outcome | None:
        """Try in a new process. None where that has stopped at one of the frameworks."""
        with self._progress.doing(f"importing {name}"):
            done = self._start(path, "try", *frameworks)
        report = _take_report(path)
        if report is None and done.code == process.NOT_STARTED:
            raise UnfinishedError(f"{self._python} cannot try any import", details=[done.errors])
        if report is None:
            return Outcome([Raised(_ending(done), None, ())], done.text)
        if "framework" not in report:
            return _outcome(report, done.text)
        framework = report["framework"]
        with self._lock:
            self._waiting.setdefault(framework, []).append(name)
            if framework not in self._servers:
                words = (self._folder / framework, "serve", framework)
                self._servers[framework] = self._team.submit(self._start, *words)
        return None

    def in_copies(self, files: Mapping[str, Path], at_once: int) -> dict[str, Outcome | None]:
        """Finish the trials that wait for a framework. Only a success is an outcome."""
        outcomes: dict[str, Outcome | None] = {}
        for framework, names in self._waiting.items():
            listing = {"trials": [str(files[name]) for name in names], "at_once": at_once}
            unfinished = self._folder / f"{framework}.part"
            unfinished.write_text(json.dumps(listing), "ascii")
            unfinished.replace(self._folder / framework)
        for framework, names in self._waiting.items():
            with self._progress.doing(f"importing {some(names, 3)}"):
                self._servers[framework].result()
            for name in names:
                report = _take_report(files[name])
                outcomes[name] = _outcome(report, "") if report and not report["failure"] else None
        return outcomes

    def _start(self, path: Path, *words: str) -> process.Finished:
        command = [self._python, _CHILD, path, *words]
        limit = TIMEOUT * (3 if words[0] == "serve" else 1)
        return process.run(command, cwd=self._folder, timeout=limit, contained=True)


def _take_report(trial: Path) -> dict[str, Any] | None:
    path = trial.with_name(f"{trial.name}.report")
    try:
        return dict(json.loads(path.read_bytes()))
    except OSError, ValueError:
        return None
    finally:
        path.unlink(missing_ok=True)


def _outcome(report: Mapping[str, Any], printed: str) -> Outcome:
    chain = [Raised(**link) for link in report["failure"] or ()]
    return Outcome(chain, printed, report["looked_for"], report["files"])


def _ending(done: process.Finished) -> str:
    last = done.errors.strip().rpartition("\n")[2][:300]
    if done.code is None:
        return f"the import did not end in {TIMEOUT} s"
    if done.code < 0:
        after = f" after: {last}" if last else ""
        return f"Python was ended by signal {-done.code}{after}"
    return last or f"Python ended with exit code {done.code}"
