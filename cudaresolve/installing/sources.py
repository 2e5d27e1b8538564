"""Which of a lock's ordinary sdists an installer failed on, and why."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cudaresolve.errors import UnfinishedError
from cudaresolve.formats import requirements_lock
from cudaresolve.installing.build_log import BuildLog
from cudaresolve.installing.installer import Installer
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.workspace import Workspace


class UnbuildableError(UnfinishedError):
    """A pin is source that does not build on this machine."""

    def __init__(self, name: str, failure: UnfinishedError):
        super().__init__(failure.message, details=failure.details, hints=failure.hints)
        self.name = name


def steps_for(pins: Sequence[Pin], lock: Lock, file: Path) -> list[list[str]]:
    """Write some of a lock's pins to `file`, and give the arguments that install them alone."""
    part = replace(lock, pins=tuple(pins), pip_flags=(), build_limits=())
    file.write_text(requirements_lock.dumps(part, None, str(file)), "utf-8")
    steps = requirements_lock.install_steps(part, file)
    return [list(dict.fromkeys(["--no-deps", *lock.pip_flags, *step])) for step in steps]


def check_builds(
    pins: Sequence[Pin],
    lock: Lock,
    path: Path,
    installer: Installer,
    workspace: Workspace,
    scratch: Path,
) -> None:
    """Build each sdist among `pins` into a scratch folder, and raise for the first that fails.

    An installer keeps what it has built, so only the failure is done twice.
    """
    limits = requirements_lock.build_constraints_path(path)
    flags = ["--build-constraint", str(limits)] if lock.build_limits else []
    flags += ["--target", str(scratch / "trial")]
    for pin in pins:
        file = pin.files[0]
        if file.is_wheel or pin.to_build or not file.sha256:
            continue
        log = BuildLog(workspace.cache.folder / "logs", pin.package, workspace.progress)
        try:
            with log.recording() as output:
                for step in steps_for([pin], lock, scratch / "trial.txt"):
                    installer.install([*flags, *step], str(pin.package), output)
        except UnfinishedError as error:
            raise UnbuildableError(pin.name, log.failure(error.message)) from None
        log.path.unlink()
