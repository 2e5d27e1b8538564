"""The place that an install changes: which one it is, and how it comes to be if it is new."""

from __future__ import annotations

import shutil
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from cudaresolve.api.fitting import for_environment
from cudaresolve.api.jobs import Job, Reading
from cudaresolve.api.targets import declarations
from cudaresolve.audit.installed import receipt
from cudaresolve.audit.installed.distributions import Listing, list_distributions
from cudaresolve.audit.installed.environment import Environment, of_python
from cudaresolve.errors import InputError
from cudaresolve.installing import environments
from cudaresolve.installing.journal import Journal
from cudaresolve.installing.trial import Trial
from cudaresolve.progress import Progress
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.workspace import Workspace

_SEEDS = {"pip", "setuptools", "wheel", "uv", "packaging"}
"""What the tools that make an environment may put into it."""


@dataclass(frozen=True, kw_only=True)
class Manner:
    """Where and how to install."""

    python: str | None = None
    system: bool = False
    """Whether the Python on PATH is meant, even if it is a base one."""
    prefix: str | None = None
    """For a conda environment: the folder to create it in."""
    installer: str | None = None
    verify: bool = True
    dry_run: bool = False
    sync: bool = False
    repair: bool = False
    """Whether all else in the environment is to be made to work too."""
    wheel_dir: str | None = None
    """A folder that gets a copy of each wheel that is built."""


class Site:
    """An environment of wheels. One that does not exist yet is made once there is a plan for it.

    `source` is the interpreter that it would be made from.
    """

    def __init__(self, environment: Environment, progress: Progress, source: Path | None = None):
        self.environment = environment
        self.listing = Listing([], [])
        self.was_empty = True
        self.scratch = Path()
        self._source = source
        self._progress = progress
        self._stack = ExitStack()
        self._is_made_here = False

    def open(self, dry_run: bool) -> None:
        """Read an environment that exists, with no other install at work in it."""
        if self._source:
            return
        if not dry_run or receipt.was_interrupted(self.environment.root):
            self._occupy()
        self._read()

    def _occupy(self) -> None:
        if self.scratch == Path():
            alone = environments.exclusively(self.environment.root, self._progress)
            self.scratch = self._stack.enter_context(alone)

    def _read(self) -> None:
        self.listing = list_distributions(self.environment)
        own = (one for one in self.listing.distributions if one.root in self.environment.own)
        self.was_empty = all(one.name in _SEEDS for one in own)

    def close(self) -> None:
        """Let other installs in. An environment that was made for nothing is taken away again."""
        self._stack.close()
        root = self.environment.root
        if self._is_made_here and not receipt.path_in(root).exists():
            shutil.rmtree(root, ignore_errors=True)

    def fit(self, job: Job) -> Job:
        """A job for this environment's Python, platform and pip configuration."""
        machines = [for_environment(one, self.environment) for one in declarations(job.machines)]
        settings = replace(job.settings, prefix=self.environment.prefix)
        if not self._source:
            environments.check_changeable(self.environment, settings)
        return job._replace(machines=machines, settings=settings)

    def hear_of(self, reading: Reading) -> None:
        """Take note of the inputs, and of the lock that they replace."""

    def changes(self, lock: Lock) -> list[str]:
        """What a lock changes here apart from wheels, a line for each package."""
        return []

    def new_pins(self, lock: Lock) -> list[Pin]:
        """The pins that have to be downloaded, apart from wheels."""
        return []

    def begin_trial(self, lock: Lock, reading: Reading, workspace: Workspace) -> Trial | None:
        """A trial that starts as this environment is. None where that has no Python."""
        if self._source:
            self._make(self._source)
        self._occupy()
        return Trial(self.environment, self.listing, self.scratch)

    def _make(self, source: Path) -> None:
        prefix = self.environment.prefix
        self._occupy()
        python = environments.python_in(prefix)
        if not python.exists():  # Otherwise another install has just made it.
            self._is_made_here = True
            self._progress.tell(
                f"Making {prefix.name} with Python {self.environment.python_version}"
            )
            environments.make_virtual(source, prefix)
            (prefix / ".gitignore").write_text("*\n", "utf-8")
        self.environment = of_python(str(python))
        self._read()

    def commit(self, change: Journal) -> None:
        """Make those changes that are not a trial's."""


def site_of_wheels(manner: Manner, progress: Progress) -> Site:
    """The environment that the user names, or else the active one, or else the folder's own."""
    if manner.prefix:
        raise InputError("--prefix is for an environment.yml; name an interpreter with --python")
    if manner.python and manner.system:
        raise InputError("--python and --system both name the environment; pass one of them")
    if manner.python:
        return Site(of_python(manner.python), progress)
    if manner.system:
        return Site(of_python(str(environments.base_python())), progress)
    if python := environments.active() or environments.first_on_path():
        return Site(of_python(str(python)), progress)
    return _default(Path(environments.DEFAULT).absolute(), progress)


def _default(prefix: Path, progress: Progress) -> Site:
    python = environments.python_in(prefix)
    if python.exists():
        return Site(of_python(str(python)), progress)
    if prefix.exists() and (
        not prefix.is_dir() or {p.name for p in prefix.iterdir()} - {receipt.FOLDER}
    ):
        raise InputError(
            f"{prefix} is not a working virtual environment, so it is left as it is",
            hints=["delete it, or name another environment with --python"],
        )
    source = of_python(str(environments.base_python()))
    return Site(Environment(prefix, (), python, source.python_version), progress, source.python)
