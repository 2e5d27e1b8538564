"""The pins of --allow-build: built against the locked torch, and installed only if they run."""

from __future__ import annotations

import os
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from cudaresolve.audit.installed.environment import Environment
from cudaresolve.build.loader import loader_for
from cudaresolve.build.toolchain.jobs import job_variables
from cudaresolve.build.toolchain.narrowing import narrowing_variables
from cudaresolve.build.toolchain.variables import extended
from cudaresolve.compat import rules
from cudaresolve.compat.assess import PackageSet, assess
from cudaresolve.compat.package import Package
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.compat.report import Report
from cudaresolve.compat.summary import describe_kernels
from cudaresolve.dependencies import applies
from cudaresolve.errors import IncompatibleError, UnfinishedError
from cudaresolve.index.files import File
from cudaresolve.installing import libraries, sources
from cudaresolve.installing.build_log import BuildLog
from cudaresolve.installing.compiling import Compilation
from cudaresolve.installing.installer import Installer
from cudaresolve.installing.leftovers import installed
from cudaresolve.installing.shelf import Shelf, export
from cudaresolve.installing.toolchains import Toolchain, provide
from cudaresolve.locks.build_steps import BuildStep, build_steps
from cudaresolve.names import normalize
from cudaresolve.resolve.request import Policy
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.workspace import Workspace


class Built(NamedTuple):
    """A wheel that was compiled here."""

    name: str
    filename: str
    kernels: str


class Builder:
    """Compiles the pins of one lock that have no wheel.

    It changes the environment only through `installer`. `policy` binds the libraries that it adds.
    """

    def __init__(
        self,
        lock: Lock,
        environment: Environment,
        installer: Installer,
        workspace: Workspace,
        scratch: Path,
        wheel_dir: Path | None = None,
        policy: Policy | None = None,
    ):
        self._wheel_dir = wheel_dir
        self._lock = lock
        self._environment = environment
        self._installer = installer
        self._workspace = workspace
        self._scratch = scratch
        self._policy = policy or Policy()
        self._steps = build_steps(lock)
        self._shelf = Shelf(lock, workspace.cache.folder)
        self._pins = {pin.name: pin for pin in lock.pins}
        self._packages = {p.name: p for p in (*lock.kept, *(pin.package for pin in lock.pins))}
        self._toolchains: dict[str, Toolchain] = {}
        self.added: set[str] = set()
        """The libraries and loaders that the builds need, and that the lock does not list."""

    def check_toolchain(self) -> None:
        """Find or fetch a toolchain for each pin that has not been built before, or raise."""
        lock = self._lock
        for step in self._steps:
            if lock.target.gpus and (step.pin.editable or not self._shelf.find(step)):
                name = step.pin.name
                self._toolchains[name] = provide(
                    lock.target, lock.torch_cuda, name, self._workspace
                )

    def build_all(self) -> list[Built]:
        """Build, measure and install each pin, once the rest of the lock is installed."""
        return [self._build_and_install(step) for step in self._steps]

    def _build_and_install(self, step: BuildStep) -> Built:
        pin, tell = step.pin, self._workspace.progress.tell
        wheel = self._shelf.find(step) or self._compile(step)
        record = self._workspace.catalog.measure(File(wheel.name, wheel.absolute().as_uri()))
        package = replace(pin.package, contents=record.contents, built_for_gpu=True)
        self._packages[pin.name] = package

        # A missing library is no fault of the build, which is kept whatever becomes of that.
        problems = self._judge(package).verdicts[pin.name].problems
        faults = [problem for problem in problems if problem.kind is not Kind.LIBRARY]
        if faults:
            raise self._refusal(step, package, faults[0])
        wheel = self._shelf.keep(step, wheel)
        report = self._with_libraries(package)
        if problems := report.verdicts[pin.name].problems:
            raise self._refusal(step, package, problems[0])

        built = Built(pin.name, wheel.name, describe_kernels(package))
        tell(f"{package} was built with {built.kernels} (measured)")
        if self._wheel_dir:
            path = export(wheel, self._wheel_dir)
            tell(f"Kept {path}; `lock --find-links {self._wheel_dir}` pins it")
        self._install(step, wheel)
        self._add_loader(package, report)
        return built

    def _compile(self, step: BuildStep) -> Path:
        """Build a wheel. A build that stops for want of one of NVIDIA's libraries is given it."""
        pin, workspace = step.pin, self._workspace
        assert self._environment.python
        workspace.progress.tell(f"Building {pin.package} for {self._lock.target}")
        logs, blank = workspace.cache.folder / "logs", workspace.client.credentials.blank
        add_tools = partial(self._add_tools, pin)
        with ExitStack() as stack:
            compilation = Compilation(pin, self._environment.python, workspace, stack)
            while True:
                variables = self._variables(step)
                log = BuildLog(logs, pin.package, workspace.progress, blank)
                jobs = variables["MAX_JOBS"]
                workspace.progress.tell(f"  MAX_JOBS is {jobs}, and the log is {log.path}")
                try:
                    return compilation.attempt(variables, add_tools, log, self._scratch / pin.name)
                except UnfinishedError:
                    missed = self._missed_libraries(pin, log)
                    if not missed:
                        raise
                self._add_libraries(missed, pin.package, "builds with")

    def _missed_libraries(self, pin: Pin, log: BuildLog) -> list[str]:
        """The wheels that a failed build's log calls for, and that have not been tried."""
        toolchain = self._toolchains.get(pin.name)
        if not (toolchain and toolchain.major):
            return []
        missed = libraries.missed_in(log.lines(), toolchain.major)
        return [wheel for wheel in missed if Requirement(wheel).name not in self._packages]

    def _judge(self, package: Package) -> Report:
        members = PackageSet(list(self._packages.values()), [package.name], adds_loaders=True)
        return assess(members, self._lock.target)

    def _with_libraries(self, package: Package) -> Report:
        """Install the wheels of the libraries that a build links, and judge it beside them."""
        while True:
            report = self._judge(package)
            wheels = {problem.wheel for problem in report.verdicts[package.name].problems}
            lacking = [w for w in wheels if w and Requirement(w).name not in self._packages]
            if not lacking:
                return report
            self._add_libraries(lacking, package, "links")

    def _add_libraries(self, wheels: Collection[str], asker: Package, verb: str) -> None:
        lock, workspace = self._lock, self._workspace
        pins = libraries.pins_for(
            wheels, str(asker), lock, self._pins.values(), self._policy, workspace
        )
        names = ", ".join(str(pin.package) for pin in pins)
        workspace.progress.tell(f"Adding {names}, which {asker} {verb}")
        for arguments in sources.steps_for(pins, lock, self._scratch / "libraries.txt"):
            self._installer.install(arguments, names)
        for pin in pins:
            self._pins[pin.name] = pin
            self._packages[pin.name] = pin.package
            self.added.add(pin.name)

    def _add_loader(self, package: Package, report: Report) -> None:
        if loader := loader_for(package, report):
            path = self._scratch / loader.filename
            path.write_bytes(loader.data)
            self._installer.install(["--no-deps", str(path)], loader.name)
            self.added.add(loader.name)

    def _install(self, step: BuildStep, wheel: Path) -> None:
        installer, source = self._installer, ["--no-deps", str(wheel)]
        if step.pin.editable:  # The installer builds it once more, in its own folder.
            installer = replace(installer, variables=installer.variables | self._variables(step))
            source = step.arguments
        installer.install(["--force-reinstall", *source], str(step.pin.package))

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
        return IncompatibleError(
            f"the build of {package} {problem.text}", details=problem.details, hints=hints
        )

    def _variables(self, step: BuildStep) -> dict[str, str]:
        """What a build's environment has beyond the user's own."""
        environment = self._environment
        assert environment.python
        # The environment's own tools, such as ninja, come first. CMake finds torch in its folders.
        variables = {
            "PATH": str(environment.python.parent),
            "CMAKE_PREFIX_PATH": os.pathsep.join(map(str, environment.folders)),
        }
        variables |= job_variables(step.pin.name) | step.variables
        if toolchain := self._toolchains.get(step.pin.name):
            locations = toolchain.locations(environment.folders, self._scratch)
            variables = locations | extended(variables, locations)
            if home := locations.get("CUDA_HOME"):
                variables |= narrowing_variables(self._lock.target, home)
        return extended(variables, os.environ)

    def _add_tools(self, pin: Pin, needed: Collection[str]) -> None:
        """Install what the build lacks. A locked version stands, whatever the build asks for."""
        present, markers = installed(self._environment), self._lock.target.host.markers
        lacking = []
        for tool in map(Requirement, sorted(needed)):
            name = normalize(tool.name)
            is_there = name in present and tool.specifier.contains(present[name].version, True)
            if is_there or name in self._packages or not applies(tool.marker, markers):
                continue
            if name == rules.framework():
                raise IncompatibleError(
                    f"{pin.package} is built with {name}, which is not in the lock",
                    hints=[f"add {name} to the requirements"],
                )
            lacking.append(str(tool))
        if not lacking:
            return
        names = ", ".join(lacking)
        self._workspace.progress.tell(f"Adding the build tools of {pin.package}: {names}")
        held = self._scratch / "held.txt"
        held.write_text("".join(f"{p.name}=={p.version}\n" for p in self._lock.pins), "utf-8")
        self._installer.install(["-c", str(held), "--", *lacking], "the build tools")
