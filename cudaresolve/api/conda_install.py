"""The steps of one install of a conda environment."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from cudaresolve.api.drafts import Draft
from cudaresolve.api.fitting import for_host
from cudaresolve.api.install_flow import Install, InstallResult
from cudaresolve.api.targets import ANY_PYTHON, declarations
from cudaresolve.audit.installed.environment import of_prefix, of_python
from cudaresolve.conda import creating, lockfiles
from cudaresolve.conda.environment import read_environment
from cudaresolve.conda.judging import CondaPackage
from cudaresolve.errors import InputError
from cudaresolve.formats.destination import STDOUT
from cudaresolve.formats.kinds import is_yaml
from cudaresolve.formats.stated import Inputs
from cudaresolve.formats.support import beside
from cudaresolve.installing import leftovers
from cudaresolve.resolve.result import Lock
from cudaresolve.target.declare import Declaration
from cudaresolve.workspace import Workspace

_DEFAULT_PREFIX = ".conda"


class CondaInstall(Install):
    """conda's packages are put in place by py-rattler, and the pip section on top of them."""

    def run(self) -> InstallResult:
        """Lock the environment and, unless this is a dry run, install it at its prefix."""

        if self.manner.python or self.manner.sync:
            raise InputError(
                "--python and --sync do not apply to conda input; name a folder with --prefix"
            )
        prefix = Path(self.manner.prefix or _DEFAULT_PREFIX).expanduser()
        creating.check_prefix(prefix)
        if is_yaml(self.place.path or "") or self.place.path == STDOUT:
            raise InputError(
                f"-o {self.place.path} gives no lock that `install` can use; name an explicit lock"
            )
        here = Declaration(python_version=ANY_PYTHON).host()
        self.machines = [for_host(d, here, prefix) for d in declarations(self.machines)]
        self.before = {}
        made = self._draft()
        result = InstallResult(
            made,
            prefix,
            changes=list(creating.changes(prefix, made.lock)),
            download=sum(p.files[0].size or 0 for p in creating.to_fetch(prefix, made.lock)),
        )
        if self.manner.dry_run:
            return result
        made.write()
        self.on_locked(made)
        packages = (pin.package for pin in made.lock.pins)
        artifacts = [package.artifact for package in packages if isinstance(package, CondaPackage)]
        with Workspace(self.settings, progress=self.progress) as workspace:
            creating.create(prefix, artifacts, read_environment(self.order.files), workspace)
        environment = of_prefix(str(prefix))
        if not environment.python:
            return replace(result, installer="py-rattler")
        environment = of_python(str(environment.python))
        self.before = leftovers.installed(environment)
        return self._install(replace(result, python=environment.python), environment, [])

    def _inputs(self) -> Inputs:

        return self.order.read(self.settings, read_environment(self.order.files).pip)

    def _for_pip(self, made: Draft) -> tuple[Lock, str]:

        path = lockfiles.pip_part(made.path)
        return beside(lockfiles.pip_lock(made.lock), path), path

    def _next_trial(self, *args: object) -> None:
        """A failed import is only reported, since mending it may take another conda solve."""
