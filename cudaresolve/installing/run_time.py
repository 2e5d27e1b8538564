"""Seeing to it that packages which compile at run time find a toolkit, with no variable set."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from pathlib import Path

from cudaresolve.audit.installed.environment import Environment
from cudaresolve.build.toolchain import hook, offers
from cudaresolve.build.toolchain.plan import build_plan
from cudaresolve.conda.fetching import is_fetched, place_of
from cudaresolve.errors import CudaResolveError
from cudaresolve.installing import leftovers
from cudaresolve.installing.installer import Installer
from cudaresolve.installing.toolchains import Fetched, provide
from cudaresolve.resolve.result import Lock
from cudaresolve.text import some
from cudaresolve.workspace import Workspace


class RunTimeCompiler:
    """The toolkit for those packages of one lock that call nvcc when they run."""

    def __init__(self, lock: Lock, environment: Environment, workspace: Workspace):
        self._lock, self._environment, self._workspace = lock, environment, workspace
        packages = (*(pin.package for pin in lock.pins if not pin.to_build), *lock.kept)
        self._users = [p for p in packages if lock.target.gpus and hook.calls_nvcc(p)]
        self._fetched: Fetched | None = None
        self._is_own_fit = False

    def prepare(self) -> None:
        """Find or fetch a toolchain. Its lack is an error only for a package that depends on it."""
        if not self._users:
            return
        lock = self._lock
        try:
            self._fetched = self._in_place()
            if not self._fetched:
                self._fetched = provide(lock.target, lock.torch_cuda, None, self._workspace).fetched
                self._is_own_fit = not self._fetched
        except CudaResolveError as error:
            if needy := next(filter(hook.depends_on_nvcc, self._users), None):
                raise type(error)(
                    f"{needy} compiles at run time, and has no toolkit to do it with",
                    details=[error.message, *error.details],
                    hints=[*error.hints, f"--cpu-ok {needy.name} installs it without one"],
                ) from error
            names = some([package.name for package in self._users])
            self._workspace.progress.warn(f"{names} cannot compile at run time: {error.message}")

    def _in_place(self) -> Fetched | None:
        """The toolchain that an earlier install checked for the same target, if it remains."""
        lock, workspace = self._lock, self._workspace
        earlier = hook.installed_hook(self._environment.folders)
        offer = offers.offer_for(lock.target, build_plan(lock.target, None, lock.torch_cuda))
        if not (earlier and offer and earlier.applies and earlier.checked == self._digest(offer)):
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
        if not (self._fetched or self._is_own_fit):
            return
        present = leftovers.installed(self._environment)
        for tool in hook.lacking_tools(present):
            self._workspace.progress.tell(f"Adding {tool}, which torch's builder imports")
            installer.install(["--no-deps", tool], tool)
        if not self._fetched:
            if hook.NAME in present:
                installer.uninstall([hook.NAME])
            return
        lock, offer = self._lock, self._fetched.offer
        home = self._fetched.home(self._environment.folders, moves)
        archs = build_plan(lock.target, None, lock.torch_cuda).variables["TORCH_CUDA_ARCH_LIST"]
        earlier = hook.installed_hook(self._environment.folders)
        unfit = hook.named_home() or (earlier.unfit if earlier else None)
        tops = (top for p in self._users if p.name in present for top in present[p.name].tops)
        modules = filter(str.isidentifier, (top.removesuffix(".py") for top in tops))
        settings = hook.Hook(
            home.variables, home.programs, archs, unfit, self._digest(offer), home.stubs
        )
        wheel = settings.wheel(modules)
        if hook.NAME not in present or present[hook.NAME].version != wheel.version:
            names = some([package.name for package in self._users])
            self._workspace.progress.tell(f"Adding {hook.NAME}, which leads {names} to {offer}")
            (scratch / wheel.filename).write_bytes(wheel.data)
            installer.install(["--no-deps", str(scratch / wheel.filename)], hook.NAME)
