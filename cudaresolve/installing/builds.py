"""The pins of --allow-build: built against the locked torch, and installed only if they run."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from cudaresolve import process
from cudaresolve.audit.installed.environment import Environment
from cudaresolve.build import trees
from cudaresolve.build.backend import StepError
from cudaresolve.build.toolchain.checking import require_toolchain
from cudaresolve.compat import rules
from cudaresolve.compat.assess import PackageSet, assess
from cudaresolve.compat.package import Package
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.compat.summary import describe_kernels
from cudaresolve.dependencies import applies
from cudaresolve.errors import IncompatibleError, UnfinishedError
from cudaresolve.formats.build_steps import BuildStep, build_steps
from cudaresolve.index.files import File
from cudaresolve.index.repository import naming
from cudaresolve.installing.installer import Installer
from cudaresolve.installing.leftovers import installed
from cudaresolve.names import normalize
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.workspace import Workspace


class Built(NamedTuple):
    """A wheel that was compiled here."""

    name: str
    filename: str
    kernels: str


class Builder:
    """Compiles the pins of one lock that have no wheel."""

    def __init__(
        self,
        lock: Lock,
        environment: Environment,
        installer: Installer,
        workspace: Workspace,
        scratch: Path,
    ):
        self._lock = lock
        self._environment = environment
        self._installer = installer
        self._workspace = workspace
        self._scratch = scratch
        self._steps = build_steps(lock)
        self._packages = {pin.name: pin.package for pin in lock.pins}
        self._variables = {step.pin.name: step.variables for step in self._steps}

    def check_toolchain(self) -> None:
        """Raises where this machine cannot build a pin that it has not built before."""
        target, torch = self._lock.target, self._packages.get(rules.framework())
        for step in self._steps:
            if target.gpus and (step.pin.editable or not self._kept(step)):
                cuda = (torch.toolkit or torch.cuda) if torch else None
                report = require_toolchain(target, cuda, step.pin.name)
                self._variables[step.pin.name] = report.variables

    def build_all(self) -> list[Built]:
        return [self._install(step) for step in self._steps]

    def _install(self, step: BuildStep) -> Built:
        pin = step.pin
        wheel = self._kept(step) or self._build(pin)
        record = self._workspace.catalog.measure(File(wheel.name, wheel.absolute().as_uri()))
        package = self._packages[pin.name] = replace(
            pin.package, contents=record.contents, built_for_gpu=True
        )
        problems = self._problems(package)
        # A build can take hours, and --system-cuda answers a missing library without another.
        if all(problem.system_cuda for problem in problems):
            wheel = self._keep(step, wheel)
        if problems:
            raise self._refusal(step, package, problems[0])
        built = Built(pin.name, wheel.name, describe_kernels(package))
        self._workspace.progress.tell(f"{package} was built with {built.kernels} (measured)")
        variables = self._installer.variables | self._build_variables(pin)
        source = step.arguments if pin.editable else ["--no-deps", str(wheel)]
        installer = replace(self._installer, variables=variables)
        installer.install(["--force-reinstall", *source], str(package))
        return built

    def _problems(self, package: Package) -> list[Reason]:
        members = PackageSet(list(self._packages.values()), [package.name])
        return list(assess(members, self._lock.target).verdicts[package.name].problems)

    def _refusal(self, step: BuildStep, package: Package, problem: Reason) -> IncompatibleError:
        hints = []
        if problem.system_cuda:
            hints = [f"if the system has those libraries, pass --system-cuda {problem.system_cuda}"]
        elif problem.kind in (Kind.CPU_BUILD, Kind.KERNELS, Kind.PTX):
            hints = [
                f"its build did not follow {', '.join(step.variables)};"
                " set the variable that it does read, and run this again",
                f"--cpu-ok {package.name} accepts it without working kernels",
            ]
        details = [*problem.details, "it was not installed; the lock's ready-made packages were"]
        return IncompatibleError(
            f"the build of {package} {problem.text}", details=details, hints=hints
        )

    def _shelf(self, step: BuildStep) -> Path | None:
        """Where this very build is kept. A folder can change, so its builds are not."""
        file = step.pin.files[0]
        if not (file.sha256 or file.url.startswith("git+")) or step.pin.package.cpu_ok:
            return None
        beside = [pin.files[0].sha256 for pin in self._lock.pins if pin.evidence]
        target = replace(self._lock.target, system_cuda=None)
        key = repr((file.url, file.sha256, beside, step.variables, target.flags()))
        return (
            self._workspace.cache.folder / "built" / hashlib.sha256(key.encode()).hexdigest()[:32]
        )

    def _kept(self, step: BuildStep) -> Path | None:
        shelf = self._shelf(step)
        return next(shelf.glob("*.whl"), None) if shelf else None

    def _keep(self, step: BuildStep, wheel: Path) -> Path:
        if (shelf := self._shelf(step)) and wheel.parent != shelf:
            with suppress(OSError):  # The cache may be full or read-only.
                shelf.mkdir(parents=True, exist_ok=True)
                part = shutil.copyfile(wheel, shelf / f"{os.getpid()}.part")
                return Path(part).replace(shelf / wheel.name)
        return wheel

    def _build_variables(self, pin: Pin) -> dict[str, str]:
        """The environment's own tools, such as ninja, come first."""
        assert self._environment.python
        folders = [str(self._environment.python.parent), *os.get_exec_path()]
        return {**self._variables[pin.name], "PATH": os.pathsep.join(folders)}

    def _build(self, pin: Pin) -> Path:
        from build import BuildBackendException, BuildException, ProjectBuilder

        variables = {**os.environ, **self._build_variables(pin)}

        def run(
            cmd: Sequence[str],
            cwd: str | None = None,
            extra_environ: Mapping[str, str] | None = None,
        ) -> None:
            env = {**variables, **(extra_environ or {})}
            if not (done := process.run(cmd, cwd=cwd, env=env, into=process.STDERR)).ok:
                raise StepError(f"its backend ended with exit code {done.code}")

        self._workspace.progress.tell(f"Building {pin.package} for {self._lock.target}")
        with ExitStack() as stack:
            with naming(pin.files[0]):
                tree = trees.fetch(pin.files[0], self._workspace.client, stack)
            tree.complete()
            try:
                builder = ProjectBuilder(tree.root, str(self._environment.python), run)
                self._add_tools(builder.build_system_requires, pin)
                self._add_tools(builder.get_requires_for_build("wheel"), pin)
                return Path(builder.build("wheel", self._scratch / pin.name))
            except (BuildBackendException, BuildException) as error:
                raise UnfinishedError(
                    f"the build of {pin.package} failed",
                    details=[str(error).splitlines()[0], "its own output is above"],
                    hints=["save that output, and give it to `cudaresolve doctor --log FILE`"],
                ) from error

    def _add_tools(self, needed: Collection[str], pin: Pin) -> None:
        """Install what the build lacks. A locked version stands, whatever the build asks for."""
        present, markers = installed(self._environment), self._lock.target.host.markers
        lacking = []
        for tool in map(Requirement, sorted(needed)):
            name = normalize(tool.name)
            has = name in present and tool.specifier.contains(present[name].version, True)
            if applies(tool.marker, markers) and not has and name not in self._packages:
                if name == rules.framework():
                    raise IncompatibleError(
                        f"{pin.package} is built with {name}, which is not in the lock",
                        hints=[f"add {name} to the requirements"],
                    )
                lacking.append(str(tool))
        if lacking:
            self._workspace.progress.tell(
                f"Adding the build tools of {pin.package}: {', '.join(lacking)}"
            )
            held = self._scratch / "held.txt"
            held.write_text("".join(f"{p.name}=={p.version}\n" for p in self._lock.pins), "utf-8")
            self._installer.install(["-c", str(held), "--", *lacking], "the build tools")
