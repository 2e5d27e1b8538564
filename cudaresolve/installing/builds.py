"""The pins of --allow-build: built against the locked torch, and installed only if they run."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import warnings
import zipfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from cudaresolve import data, files, process
from cudaresolve.audit.installed.environment import Environment
from cudaresolve.build import trees
from cudaresolve.build.backend import StepError
from cudaresolve.build.compiling import text_at
from cudaresolve.build.toolchain.jobs import job_variables
from cudaresolve.compat import rules
from cudaresolve.compat.assess import PackageSet, assess
from cudaresolve.compat.package import Package
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.compat.summary import describe_kernels
from cudaresolve.dependencies import applies
from cudaresolve.errors import IncompatibleError, InputError
from cudaresolve.formats.build_steps import BuildStep, build_steps
from cudaresolve.index.files import File
from cudaresolve.index.repository import naming
from cudaresolve.installing.build_log import BuildLog
from cudaresolve.installing.installer import Installer
from cudaresolve.installing.leftovers import installed
from cudaresolve.installing.toolchains import Toolchain, provide
from cudaresolve.names import normalize
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.workspace import Workspace

_WHEEL = files.FileKind("a wheel", lambda text: text.startswith("PK"))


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
        wheel_dir: Path | None = None,
    ):
        self._wheel_dir = wheel_dir
        self._lock = lock
        self._environment = environment
        self._installer = installer
        self._workspace = workspace
        self._scratch = scratch
        self._steps = build_steps(lock)
        self._packages = {p.name: p for p in (*lock.kept, *(pin.package for pin in lock.pins))}
        self._toolchains: dict[str, Toolchain] = {}

    def check_toolchain(self) -> None:
        """Find or fetch a toolchain for each pin that has not been built before, or raise."""
        lock = self._lock
        for step in self._steps:
            if lock.target.gpus and (step.pin.editable or not self._kept(step)):
                name = step.pin.name
                self._toolchains[name] = provide(
                    lock.target, lock.torch_cuda, name, self._workspace
                )

    def build_all(self) -> list[Built]:
        """Build, measure and install each pin, once the rest of the lock is installed."""
        return [self._install(step) for step in self._steps]

    def _install(self, step: BuildStep) -> Built:
        pin = step.pin
        wheel = self._kept(step) or self._build(step)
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
        if self._wheel_dir:
            self._export(wheel, self._wheel_dir)
        variables = self._installer.variables | self._build_variables(step)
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

    def _export(self, wheel: Path, folder: Path) -> None:
        path = folder / wheel.name
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if zipfile.is_zipfile(path):
                path.unlink()  # An earlier build, which may be too large for the guard to read.
        except OSError as error:
            raise InputError(f"cannot write in {folder}: {error.strerror}") from error
        files.write(path, wheel.read_bytes(), _WHEEL)
        self._workspace.progress.tell(f"Kept {path}; `lock --find-links {folder}` pins it")

    def _build_variables(self, step: BuildStep) -> dict[str, str]:
        """The environment's own tools, such as ninja, come first."""
        assert self._environment.python
        variables = job_variables(step.pin.name) | step.variables
        if toolchain := self._toolchains.get(step.pin.name):
            variables |= toolchain.locations(self._environment.folders)
        rest = variables.get("PATH") or os.pathsep.join(os.get_exec_path())
        return variables | {"PATH": f"{self._environment.python.parent}{os.pathsep}{rest}"}

    def _build(self, step: BuildStep) -> Path:
        from build import BuildBackendException, BuildException, ProjectBuilder
        from pyproject_hooks import BuildBackendWarning

        pin, progress = step.pin, self._workspace.progress
        variables = {**os.environ, **self._build_variables(step)}
        log = BuildLog(self._workspace.cache.folder / "logs", pin.package, progress)

        def run(
            cmd: Sequence[str],
            cwd: str | None = None,
            extra_environ: Mapping[str, str] | None = None,
        ) -> None:
            env = {**variables, **(extra_environ or {})}
            with log.recording() as file:
                done = process.run(cmd, cwd=cwd, env=env, into=file)
            if not done.ok:
                raise StepError(f"its backend ended with exit code {done.code}")

        progress.tell(f"Building {pin.package} for {self._lock.target}")
        progress.tell(f"  MAX_JOBS is {variables['MAX_JOBS']}, and the log is {log.path}")
        with ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings())
            warnings.simplefilter("ignore", BuildBackendWarning)  # They are for its authors.
            with naming(pin.files[0]):
                tree = trees.fetch(pin.files[0], self._workspace.client, stack)
            tree.complete()
            variables |= _forcing(tree.root)
            try:
                builder = ProjectBuilder(tree.root, str(self._environment.python), run)
                self._add_tools(builder.build_system_requires, pin)
                self._add_tools(builder.get_requires_for_build("wheel"), pin)
                return Path(builder.build("wheel", self._scratch / pin.name))
            except (BuildBackendException, BuildException) as error:
                raise log.failure(str(error).splitlines()[0]) from error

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


def _forcing(root: Path) -> dict[str, str]:
    """The variables that keep a setup.py from downloading a wheel in place of building one."""
    rule = data.table("source-builds")["forcing"]
    return dict.fromkeys(re.findall(rule["variable"], text_at(root / "setup.py")), rule["value"])
