"""The place that an install changes: which one it is, and how it comes to be if it is new."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from cudaresolve.api.fitting import for_environment
from cudaresolve.api.jobs import Job, Reading, read
from cudaresolve.api.lock import draft, open_workspace
from cudaresolve.api.projects import has_a_lock, with_wheels
from cudaresolve.api.python_choice import choose_python, with_python
from cudaresolve.api.targets import declarations
from cudaresolve.audit.installed import receipt
from cudaresolve.audit.installed.distributions import Listing, list_distributions
from cudaresolve.audit.installed.environment import Environment, of_python
from cudaresolve.errors import IncompatibleError, InputError
from cudaresolve.installing import environments, pythons
from cudaresolve.installing.journal import Journal
from cudaresolve.installing.trial import Trial
from cudaresolve.progress import Progress
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.target import machine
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
    entry: str | None = None
    """For `run`: the script that is about to start, as `starting.entry_of` gives it, or empty."""
    key: str | None = None
    """What to remember this command by, so that it need not do its work again."""
    named: Sequence[str] = ()
    """The other files that the command has read, such as profiles."""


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
        python = self._source or self.environment.python
        settings = replace(job.settings, prefix=self.environment.prefix, python=python)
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


def site_of_wheels(job: Job, manner: Manner, progress: Progress) -> Site:
    """The environment that the user names, or else the active one, or else the folder's own."""
    if manner.prefix:
        raise InputError("--prefix is for an environment.yml; name an interpreter with --python")
    if manner.python and manner.system:
        raise InputError("--python and --system both name the environment; pass one of them")
    if manner.python:
        return Site(of_python(manner.python), progress)
    if manner.system:
        return Site(of_python(str(environments.base_python())), progress)
    if python := _in_use(job):
        return Site(of_python(str(python)), progress)
    return _new(Path(environments.DEFAULT).absolute(), job, manner, progress)


def _in_use(job: Job) -> Path | None:
    python = environments.in_use([environments.DEFAULT])
    if not python or environments.active() or not job.order.project:
        return python
    # A project's old pins must not go where cudaresolve itself runs, just because that is on PATH.
    is_ours = python == environments.first_on_path() and environments.is_our_own(python)
    return None if is_ours else python


def by_conda_or_wheels(job: Job, progress: Progress) -> Job:
    """Wheels serve a project's conda file where its channels have no builds that run."""
    if not (job.order.project and job.order.is_for_conda) or has_a_lock(job):
        return job
    reading = read(job._replace(destination=None))
    reading = replace(reading, order=replace(reading.order, project=None))
    with open_workspace(reading, progress) as workspace:
        try:
            with workspace.quietly():
                draft(reading, workspace)
        except IncompatibleError as error:
            progress.tell(f"Trying wheels, as conda has no lock for {job.order.files[0]}:")
            progress.tell(f"  {error.message}")
            return with_wheels(job)
    return job


def for_its_python(job: Job, progress: Progress) -> Job:
    """A project's job for the Python that `install` would use, so that `lock` agrees with that."""
    job = by_conda_or_wheels(job, progress)
    if not job.order.project or job.order.is_for_conda:
        return job
    if declarations(job.machines)[0].python_version:
        return job
    if python := _in_use(job):
        return job if environments.active() else with_python(job, machine.python_version(python))
    return with_python(job, choose_python(job, progress).version)


def _new(prefix: Path, job: Job, manner: Manner, progress: Progress) -> Site:
    """An environment that is still to be made, with the Python that suits the job."""
    # One of ours whose Python has gone, as with a cache that was deleted, is made again.
    if receipt.path_in(prefix).exists() and not manner.dry_run:
        shutil.rmtree(prefix)
    is_free = not prefix.exists() or (
        prefix.is_dir() and set(os.listdir(prefix)) <= {receipt.FOLDER}
    )
    if not (is_free or receipt.path_in(prefix).exists()):
        raise InputError(
            f"{prefix} is not a working virtual environment, so it is left as it is",
            hints=["delete it, or name another environment with --python"],
        )
    version, reason, *_ = choose_python(job, progress)
    progress.tell(f"Using Python {version}, {reason}")
    source = pythons.find(version)
    if not (source or manner.dry_run):
        with Workspace(job.settings, progress=progress) as workspace:
            source = pythons.fetch(version, workspace)
    python = environments.python_in(prefix)
    planned = Environment(prefix, (), python, source.python_version if source else version)
    return Site(planned, progress, source.python if source else python)
