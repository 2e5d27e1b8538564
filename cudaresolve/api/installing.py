"""The job `install`: lock, install, and prove that the result imports."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from os import PathLike, fspath
from typing import TYPE_CHECKING

from cudaresolve.api.drafts import Draft
from cudaresolve.api.install_flow import Install, InstallResult, Manner
from cudaresolve.api.order import Options, Order
from cudaresolve.api.targets import Machines
from cudaresolve.formats.destination import DEFAULTS, Destination
from cudaresolve.progress import Progress
from cudaresolve.settings import Settings

if TYPE_CHECKING:
    from typing_extensions import Unpack


def install(
    requirements: str | Iterable[str] = (),
    target: Machines = None,
    *,
    python: str | PathLike[str] | None = None,
    prefix: str | PathLike[str] | None = None,
    output: str | PathLike[str] | None = None,
    installer: str | None = None,
    verify: bool = True,
    dry_run: bool = False,
    sync: bool = False,
    wheel_dir: str | PathLike[str] | None = None,
    settings: Settings | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> InstallResult:
    """Lock, install into the environment of `python`, and import each requirement there.

    Raises `IncompatibleError` where there is no lock, or where no version that is tried imports.
    """
    interpreter, folder, path = (fspath(p) if p else None for p in (python, prefix, output))
    wheels = fspath(wheel_dir) if wheel_dir else None
    manner = Manner(interpreter, folder, installer, verify, dry_run, sync, wheels)
    order, destination = Order.of(requirements, options), Destination(path) if path else None
    return install_order(
        order, target, destination, manner, settings or Settings(), progress or Progress()
    )


def install_order(
    order: Order,
    machines: Machines,
    destination: Destination | None,
    manner: Manner,
    settings: Settings,
    progress: Progress,
    on_locked: Callable[[Draft], None] = lambda made: None,
) -> InstallResult:
    """The job `install`. With no `destination`, the lock is not kept.

    `on_locked` hears of the lock before anything is installed.
    """
    with tempfile.TemporaryDirectory(prefix="cudaresolve-") as scratch:
        name = "conda.lock" if order.is_for_conda else DEFAULTS["requirements"]
        place = destination or Destination(os.path.join(scratch, name))
        job: type[Install] = Install
        if order.is_for_conda:
            from cudaresolve.api.conda_install import CondaInstall

            job = CondaInstall
        result = job(order, machines, place, manner, settings, progress, on_locked).run()
    return result if destination else replace(result, draft=Draft(result.lock))
