"""The steps of an install, in order."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from cudaresolve.audit.installed.environment import Environment
from cudaresolve.installing import keeping, leftovers, sources
from cudaresolve.installing.builds import Builder, Built
from cudaresolve.installing.installer import Installer
from cudaresolve.installing.run_time import RunTimeCompiler
from cudaresolve.resolve.request import Policy
from cudaresolve.resolve.result import Lock
from cudaresolve.workspace import Workspace


def install_lock(
    lock: Lock,
    path: Path,
    environment: Environment,
    installer: Installer,
    workspace: Workspace,
    *,
    policy: Policy,
    urls: Iterable[str] = (),
    remove: Sequence[str] = (),
    wheel_dir: Path | None = None,
) -> list[Built]:
    """Install the lock that was written to `path`. `urls` are any that carry logins."""
    tell = workspace.progress.tell
    with tempfile.TemporaryDirectory(prefix="cudaresolve-") as folder:
        scratch = Path(folder)
        installer = installer.using(workspace, urls, scratch)
        builder = Builder(lock, environment, installer, workspace, scratch, wheel_dir)
        builder.check_toolchain()  # Before gigabytes are installed for nothing.
        compiler = RunTimeCompiler(lock, environment, workspace)
        compiler.prepare()
        if remove:
            installer.uninstall(remove)
        present = leftovers.installed(environment)
        if stale := leftovers.impostors(lock, present, workspace):
            names = ", ".join(pin.name for pin in stale)
            tell(f"Replacing {names}: the right version is installed, but not the locked file")
            for step in sources.steps_for(stale, lock, scratch / "replaced.txt"):
                installer.install(["--force-reinstall", *step], names)
        if not all(pin.to_build for pin in lock.pins):
            tell(f"Installing {path} into {environment.prefix} with {installer.name}")
            new = keeping.to_install(lock, present)
            sources.Attempt(lock, path, new, policy, workspace, scratch).run(installer)
        built = builder.build_all()
        compiler.connect(installer, scratch)
    for warning in leftovers.strangers(lock, present):
        workspace.progress.warn(warning)
    return built
