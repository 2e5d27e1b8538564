"""An installer's run on a lock, and what is done where it fails on one of the ordinary sdists."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cudaresolve.build.backend import StepError, interpreter
from cudaresolve.errors import UnfinishedError
from cudaresolve.formats import requirements_lock
from cudaresolve.index.files import Location, Release
from cudaresolve.installing.build_log import BuildLog
from cudaresolve.installing.installer import Installer
from cudaresolve.resolve.request import Policy, Request
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.resolve.solver import lock_tools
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


class Attempt:
    """Installs one lock. `new` are its pins that are not there yet. `policy` binds tools."""

    def __init__(
        self,
        lock: Lock,
        path: Path,
        new: Sequence[Pin],
        policy: Policy,
        workspace: Workspace,
        scratch: Path,
    ):
        self._lock = lock
        self._path = path
        self._request = Request((), policy=policy)
        self._workspace = workspace
        self._scratch = scratch
        hashed = (pin for pin in new if pin.files[0].sha256 and not pin.to_build)
        self._sdists = [pin for pin in hashed if not pin.files[0].is_wheel]
        self._supplied: set[str] = set()

    def run(self, installer: Installer) -> None:
        """Install the lock. A build that lacks a program gets it, where a wheel has that."""
        try:
            for step in requirements_lock.install_steps(self._lock, self._path):
                installer.install(step, str(self._path))
        except UnfinishedError:
            mended = installer
            for pin in self._sdists:
                mended = self._able_to_build(pin, mended)
            if mended is installer:
                raise
            self.run(mended)

    def _able_to_build(self, pin: Pin, installer: Installer) -> Installer:
        """Build an sdist into a scratch folder. An installer keeps what it has built before."""
        lock, workspace = self._lock, self._workspace
        limits = requirements_lock.build_constraints_path(self._path)
        flags = ["--build-constraint", str(limits)] if lock.build_limits else []
        flags += ["--target", str(self._scratch / "trial")]
        log = BuildLog(workspace.cache.folder / "logs", pin.package, workspace.progress)
        try:
            with log.recording() as output:
                for step in steps_for([pin], lock, self._scratch / "trial.txt"):
                    installer.install([*flags, *step], str(pin.package), output)
        except UnfinishedError as error:
            lack = log.lack()
            equipped = lack and lack.requirement and self._with(lack.requirement, pin, installer)
            if not equipped:
                raise UnbuildableError(pin.name, log.failure(error.message)) from None
            installer = self._able_to_build(pin, equipped)
        log.path.unlink()
        return installer

    def _with(self, tool: str, pin: Pin, installer: Installer) -> Installer | None:
        """The installer with a tool's programs on its PATH. They stay out of the environment."""
        if tool in self._supplied:
            return None
        self._supplied.add(tool)
        workspace = self._workspace
        source = Release(pin.name, pin.version, Location(pin.source), lambda: list(pin.files))
        python, version = interpreter(None)
        try:
            files = lock_tools(self._request, workspace, source, [tool], version)
            home = workspace.sources.tools().python_with(python, version, files, str(pin.package))
        except (UnfinishedError, StepError):
            return None
        workspace.progress.tell(f"Fetched {tool} for the build of {pin.package}")
        path = installer.variables.get("PATH") or os.pathsep.join(os.get_exec_path())
        variables = installer.variables | {"PATH": f"{path}{os.pathsep}{home.parent}"}
        return replace(installer, variables=variables)
