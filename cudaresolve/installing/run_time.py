"""Seeing to it that packages which compile at run time find their tools, with no variable set."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from pathlib import Path

from cudaresolve.audit.installed.distributions import Distribution
from cudaresolve.audit.installed.environment import Environment
from cudaresolve.audit.installed.machine import has_own_c_compiler
from cudaresolve.build.toolchain import hook, offers
from cudaresolve.build.toolchain.home import make_compiler_home
from cudaresolve.build.toolchain.plan import build_plan
from cudaresolve.compat.system import C_COMPILER
from cudaresolve.conda.fetching import fetch, is_fetched, place_of
from cudaresolve.errors import CudaResolveError
from cudaresolve.installing import leftovers
from cudaresolve.installing.installer import Installer
from cudaresolve.installing.toolchains import Fetched, provide
from cudaresolve.locks import system_lines
from cudaresolve.resolve.result import Lock
from cudaresolve.text import some
from cudaresolve.workspace import Workspace


def uses_hook(lock: Lock) -> bool:
    """Whether a lock has a package that the hook may serve, so that --sync has to keep it."""
    packages = (pin.package for pin in lock.pins)
    return any(map(hook.calls_nvcc, packages)) or bool(_calling_cc(lock))


def _calling_cc(lock: Lock) -> list[str]:
    """The projects that are of no use without a C compiler, as Triton is to vLLM."""
    needs = system_lines.necessary(system_lines.needs_of(lock))
    return [need.project for need in needs if need.name == C_COMPILER]


class RunTimeCompiler:
    """The toolkit and the C compiler for those packages of one lock that call them as they run."""

    def __init__(self, lock: Lock, environment: Environment, workspace: Workspace):
        self._lock, self._environment, self._workspace = lock, environment, workspace
        packages = (*(pin.package for pin in lock.pins if not pin.to_build), *lock.kept)
        self._calling_nvcc = [p for p in packages if lock.target.gpus and hook.calls_nvcc(p)]
        self._calling_cc = _calling_cc(lock)
        self._fetched: Fetched | None = None
        self._lent: Path | None = None
        """The prefix of a fetched gcc that comes without a toolkit."""
        self._is_own_fit = False

    def prepare(self) -> None:
        """Find or fetch the tools. Lacking nvcc is an error for a package that depends on it."""
        if self._calling_nvcc:
            self._prepare_toolkit()
        # A toolkit that passed its checks has a C compiler, its own or the machine's.
        has_compiler = self._fetched or self._is_own_fit or has_own_c_compiler(self._environment)
        if self._calling_cc and not has_compiler:
            self._prepare_compiler()

    def _prepare_toolkit(self) -> None:
        lock = self._lock
        try:
            self._fetched = self._in_place()
            if not self._fetched:
                self._fetched = provide(lock.target, lock.torch_cuda, None, self._workspace).fetched
                self._is_own_fit = not self._fetched
        except CudaResolveError as error:
            if needy := next(filter(hook.depends_on_nvcc, self._calling_nvcc), None):
                raise type(error)(
                    f"{needy} compiles at run time, and has no toolkit to do it with",
                    details=[error.message, *error.details],
                    hints=[*error.hints, f"--cpu-ok {needy.name} installs it without one"],
                ) from error
            names = some([package.name for package in self._calling_nvcc])
            self._workspace.progress.warn(f"{names} cannot compile at run time: {error.message}")

    def _prepare_compiler(self) -> None:
        """Where none can be had, the judgement of the environment says what to install."""
        files = offers.pinned().get((self._lock.target.host.platform, offers.COMPILER))
        try:
            if files:
                self._lent = fetch(files, f"gcc from {offers.channel()}", self._workspace)
        except CudaResolveError as error:
            names = some(self._calling_cc)
            self._workspace.progress.warn(f"{names} has no C compiler: {error.message}")

    def _in_place(self) -> Fetched | None:
        """The toolchain that an earlier install checked for the same target, if it remains."""
        lock, workspace = self._lock, self._workspace
        earlier = hook.installed_hook(self._environment.folders)
        offer = offers.offer_for(lock.target, build_plan(lock.target, None, lock.torch_cuda))
        if not (earlier and offer and earlier.applies and earlier.checked == self._digest(offer)):
            return None
        if not (earlier.lends_compiler or has_own_c_compiler(self._environment)):
            return None
        sets = [offer.toolkit, offer.compiler] if "CC" in earlier.variables else [offer.toolkit]
        if not all(is_fetched(files, workspace) for files in sets):
            return None
        return Fetched(offer, *(place_of(files, workspace) for files in sets))

    def _digest(self, offer: offers.Offer) -> str:
        facts = (offer.sha256, self._lock.target.flags(), self._lock.torch_cuda)
        return hashlib.sha256(repr(facts).encode()).hexdigest()

    def connect(
        self, installer: Installer, scratch: Path, moves: Mapping[Path, Path] | None = None
    ) -> None:
        """Install the hook, once the lock's packages are there, or remove a needless one.

        `moves` gives the final place of any of the environment's folders that is only a stage.
        """
        if not (self._fetched or self._lent or self._is_own_fit):
            return
        present, tell = leftovers.installed(self._environment), self._workspace.progress.tell
        if self._fetched or self._is_own_fit:
            for tool in hook.lacking_tools(present):
                tell(f"Adding {tool}, which torch's builder imports")
                installer.install(["--no-deps", tool], tool)
        settings = self._settings(moves)
        if not settings:
            if hook.NAME in present:
                installer.uninstall([hook.NAME])
            return
        users = [package.name for package in self._calling_nvcc] + self._calling_cc
        wheel = settings.wheel(_modules_of(users, present))
        if hook.NAME not in present or present[hook.NAME].version != wheel.version:
            tools = self._fetched.offer if self._fetched else f"gcc from {offers.channel()}"
            tell(f"Adding {hook.NAME}, which leads {some(users)} to {tools}")
            (scratch / wheel.filename).write_bytes(wheel.data)
            installer.install(["--no-deps", str(scratch / wheel.filename)], hook.NAME)

    def _settings(self, moves: Mapping[Path, Path] | None) -> hook.Hook | None:
        """What the hook has to say. There is nothing where the machine's own tools will do."""
        if self._lent:
            variables = make_compiler_home(self._lent).variables
            return hook.Hook(variables=variables, programs=[], archs="", unfit=None, checked="")
        if not self._fetched:
            return None
        lock, folders = self._lock, self._environment.folders
        home, earlier = self._fetched.home(folders, moves), hook.installed_hook(folders)
        return hook.Hook(
            variables=home.variables,
            programs=home.programs,
            archs=build_plan(lock.target, None, lock.torch_cuda).variables["TORCH_CUDA_ARCH_LIST"],
            unfit=hook.named_home() or (earlier.unfit if earlier else None),
            checked=self._digest(self._fetched.offer),
            stubs=home.stubs,
        )


def _modules_of(projects: list[str], present: Mapping[str, Distribution]) -> list[str]:
    """The top-level modules of those that are installed."""
    tops = (top for name in projects if name in present for top in present[name].tops)
    return list(filter(str.isidentifier, (top.removesuffix(".py") for top in tops)))
