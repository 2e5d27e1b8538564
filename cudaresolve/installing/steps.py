"""The steps of an install, in order."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from cudaresolve.audit.installed.environment import Environment
from cudaresolve.formats import requirements_lock
from cudaresolve.installing import leftovers
from cudaresolve.installing.builds import Builder, Built
from cudaresolve.installing.installer import Installer
from cudaresolve.installing.run_time import RunTimeCompiler
from cudaresolve.resolve.result import Lock
from cudaresolve.workspace import Workspace


def install_lock(
    lock: Lock,
    path: Path,
    environment: Environment,
    installer: Installer,
    workspace: Workspace,
    *,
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
            part = replace(lock, pins=tuple(stale), pip_flags=(), build_limits=())
            file = scratch / "replaced.txt"
            file.write_text(requirements_lock.dumps(part, None, str(file)), "utf-8")
            for step in requirements_lock.install_steps(part, file):
                flags = ["--no-deps", "--force-reinstall", *lock.pip_flags, *step]
                installer.install(list(dict.fromkeys(flags)), names)
        if not all(pin.to_build for pin in lock.pins):
            tell(f"Installing {path} into {environment.prefix} with {installer.name}")
            for step in requirements_lock.install_steps(lock, path):
                installer.install(step, str(path))
        built = builder.build_all()
        compiler.connect(installer, scratch)
    for warning in leftovers.strangers(lock, present):
        workspace.progress.warn(warning)
    return built
