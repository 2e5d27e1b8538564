"""A conda environment as the place that an install changes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cudaresolve.api import conda
from cudaresolve.api.fitting import for_host
from cudaresolve.api.jobs import Job, Reading
from cudaresolve.api.sites import Manner, Site
from cudaresolve.api.targets import ANY_PYTHON, declarations
from cudaresolve.audit.installed import receipt
from cudaresolve.audit.installed.environment import Environment, of_python
from cudaresolve.conda import creating
from cudaresolve.conda.artifact import Artifact
from cudaresolve.conda.creating import Linker
from cudaresolve.conda.installed import installed
from cudaresolve.errors import InputError
from cudaresolve.installing import environments
from cudaresolve.installing.journal import Journal
from cudaresolve.installing.trial import Trial
from cudaresolve.progress import Progress
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.target.declare import Declaration
from cudaresolve.workspace import Workspace


class CondaSite(Site):
    """conda's packages are put in place by py-rattler, and wheels on top of them.

    Their files name their own prefix, so they cannot be moved in from a trial. They are tried in
    a second prefix, and linked into the user's once more when the change is committed.
    """

    def __init__(self, manner: Manner, progress: Progress):
        if manner.python or manner.system:
            raise InputError("conda input makes its own Python; name a folder with --prefix")
        prefix = Path(manner.prefix or environments.CONDA_DEFAULT).expanduser().absolute()
        creating.check_prefix(prefix)
        super().__init__(Environment(prefix, ()), progress)
        self._prefix = prefix
        self._sync = manner.sync
        self._before: list[Artifact] = []
        self._earlier_pins: set[str] = set()
        self._linker: Linker | None = None
        """Set while conda's packages still have to be changed in the user's prefix."""

    def open(self, dry_run: bool) -> None:
        """Read the environment, if there is one."""
        if self._prefix.exists():
            super().open(dry_run)

    def _read(self) -> None:
        self._before = [artifact for artifact, _ in installed(self._prefix)]
        self.environment = _environment_at(self._prefix)
        super()._read()
        self.was_empty = not self._before

    def fit(self, job: Job) -> Job:
        """A job for this machine's platform. The environment's file decides the Python."""
        here = Declaration(python_version=ANY_PYTHON).host()
        machines = [for_host(one, here, self._prefix) for one in declarations(job.machines)]
        return job._replace(machines=machines, settings=replace(job.settings, prefix=self._prefix))

    def hear_of(self, reading: Reading) -> None:
        """Learn which of the installed packages an earlier lock brought in."""
        earlier = conda.earlier(reading)
        self._earlier_pins = {one.name for one in earlier.packages} if earlier else set()

    def _wanted(self, lock: Lock) -> list[Artifact]:
        others = () if self._sync else self._before
        return creating.with_others(lock, others, self._earlier_pins)

    def changes(self, lock: Lock) -> list[str]:
        """What a lock does to conda's packages, a line for each."""
        return list(creating.changes(self._before, self._wanted(lock)))

    def new_pins(self, lock: Lock) -> list[Pin]:
        """The pins of conda's that the environment lacks."""
        held = {artifact.filename for artifact in self._before}
        return [p for p in lock.pins if p.package.is_managed and p.files[0].filename not in held]

    def begin_trial(self, lock: Lock, reading: Reading, workspace: Workspace) -> Trial | None:
        """Link the lock's conda packages, and start a trial on top of those."""
        assert reading.conda
        wanted = self._wanted(lock)
        self._is_made_here = not self._prefix.exists()
        self._occupy()
        linker = Linker(wanted, self._prefix, reading.conda, workspace)
        base = None
        if not self._before:
            (self._prefix / receipt.FOLDER / "conda").touch()
            linker.link(self._prefix)
            self.environment = _environment_at(self._prefix)
            super()._read()
        elif _files(wanted) != _files(self._before):
            linker.link(self.scratch / "conda")
            self._linker = linker
            base = _environment_at(self.scratch / "conda")
            self.environment = _as_if_at(base, self._prefix)
            super()._read()
            self.was_empty = False
        else:
            self.was_empty = False
        if not self.environment.python:
            return None
        return Trial(self.environment, self.listing, self.scratch, base)

    def commit(self, change: Journal) -> None:
        """Change conda's own packages, to those that were tried."""
        if not self._linker:
            return
        old, new = creating.contents(self._prefix), creating.contents(self.scratch / "conda")
        leaving = [path for name in old if old[name] != new.get(name) for path in old[name]]
        coming = [path for name in new if new[name] != old.get(name) for path in new[name]]
        change.take_out([self._prefix / path for path in leaving])
        change.expect([self._prefix / path for path in coming])
        self._linker.link(self._prefix)


def _files(artifacts: Sequence[Artifact]) -> set[str]:
    return {artifact.filename for artifact in artifacts}


def _environment_at(prefix: Path) -> Environment:
    python = environments.python_in(prefix)
    if not python.exists() or receipt.was_interrupted(prefix):
        return Environment(prefix, ())
    environment = of_python(str(python))
    # The user's own folder of packages is shared with other environments, and is never changed.
    return replace(environment, own=tuple(f for f in environment.own if prefix in f.parents))


def _as_if_at(environment: Environment, prefix: Path) -> Environment:
    """An environment as it will be once it has been made again in another folder."""

    def moved(path: Path) -> Path:
        is_inside = path.is_relative_to(environment.prefix)
        return prefix / path.relative_to(environment.prefix) if is_inside else path

    folders = tuple(filter(Path.is_dir, map(moved, environment.folders)))
    python = moved(environment.python) if environment.python else None
    own = tuple(map(moved, environment.own))
    return replace(environment, prefix=prefix, folders=folders, python=python, own=own)
