"""Installing some of a lock's pins, and what is done where an ordinary source does not build."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cudaresolve.build.backend import StepError, interpreter
from cudaresolve.errors import UnfinishedError
from cudaresolve.index.files import Location, Release
from cudaresolve.installing.build_log import BuildLog
from cudaresolve.installing.installer import Installer
from cudaresolve.locks import requirements_lock
from cudaresolve.locks.support import beside, support_files
from cudaresolve.resolve.request import Policy, Request
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.resolve.solver import lock_tools
from cudaresolve.workspace import Workspace


class UnbuildableError(UnfinishedError):
    """A pin is source that does not build on this machine."""

    def __init__(self, name: str, failure: UnfinishedError):
        super().__init__(failure.message, details=failure.details, hints=failure.hints)
        self.name = name


def arguments_for(pins: Sequence[Pin], lock: Lock, file: Path) -> list[str]:
    """Write some of a lock's pins to `file`, and give the arguments that install them alone.

    The installer is told the sources in another way, so the file names none.
    """
    limits = lock.build_limits if any(not pin.files[0].is_wheel for pin in pins) else ()
    flags = ("--no-deps", *lock.pip_flags)
    part = Lock(lock.target, tuple(pins), pip_flags=flags, build_limits=limits)
    part = beside(part, str(file))
    for output in support_files(part, str(file)):
        Path(output.path).parent.mkdir(exist_ok=True)
        Path(output.path).write_bytes(output.data)
    file.write_text(requirements_lock.dumps(part, None, str(file)), "utf-8")
    (step,) = requirements_lock.install_steps(part, file)
    return step


def steps_for(pins: Sequence[Pin], lock: Lock, file: Path) -> list[list[str]]:
    """The same, as a list of runs."""
    return [arguments_for(pins, lock, file)]


def build(
    pin: Pin, arguments: Sequence[str], installer: Installer, policy: Policy, workspace: Workspace
) -> Path:
    """Install one source under a new prefix. It gets a program that it lacks, if a wheel has it."""
    logs, blank = workspace.cache.folder / "logs", workspace.client.credentials.blank
    supplied = set()
    while True:
        log = BuildLog(logs, pin.package, workspace.progress, blank)
        try:
            with log.recording() as output:
                prefix = installer.fetch(arguments, str(pin.package), output)
        except UnfinishedError as error:
            failure = UnbuildableError(pin.name, log.failure(error.message))
        else:
            log.path.unlink()
            return prefix
        lack = log.lack()
        if not (lack and lack.requirement) or lack.requirement in supplied:
            raise failure
        supplied.add(lack.requirement)
        try:
            programs = _programs_of(lack.requirement, pin, policy, workspace)
        except UnfinishedError, StepError:
            raise failure from None
        workspace.progress.tell(f"Fetched {lack.requirement} for the build of {pin.package}")
        path = installer.variables.get("PATH") or os.pathsep.join(os.get_exec_path())
        variables = installer.variables | {"PATH": f"{path}{os.pathsep}{programs}"}
        installer = replace(installer, variables=variables)


def _programs_of(tool: str, pin: Pin, policy: Policy, workspace: Workspace) -> Path:
    """The folder with a tool's programs. They stay out of the user's environment."""
    source = Release(pin.name, pin.version, Location(pin.source), lambda: list(pin.files))
    python, version = interpreter(None)
    files = lock_tools(Request((), policy=policy), workspace, source, [tool], version)
    return workspace.sources.tools().python_with(python, version, files, str(pin.package)).parent
