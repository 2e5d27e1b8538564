"""The install of an unchanged lock into an empty environment, with no index and no search."""

from __future__ import annotations

import re
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path

from cudaresolve.api import unchanged
from cudaresolve.api.fitting import for_environment
from cudaresolve.api.order import Order
from cudaresolve.audit.installed.environment import Environment, of_python
from cudaresolve.errors import UnfinishedError
from cudaresolve.files import read_text
from cudaresolve.formats.destination import Destination
from cudaresolve.installing.installer import choose
from cudaresolve.progress import Progress
from cudaresolve.settings import Settings
from cudaresolve.target.declare import Declaration
from cudaresolve.workspace import Workspace

_SEEDED = ("pip-", "setuptools-", "wheel-", "uv-")
_NEEDS_A_TOOLKIT = re.compile(r"^# .* compiles at run time", re.MULTILINE)


def install_sealed(
    order: Order,
    machines: Sequence[Declaration],
    destination: Destination,
    python: str | None,
    installer: str | None,
    settings: Settings,
    progress: Progress,
) -> Environment | None:
    """Run the lock's own `install:` line, where a whole install would do nothing more.

    Returns None where it has to be a whole one, which also looks into any failure.
    """
    if order.is_for_conda:
        return None
    environment = of_python(python)
    fitted = [for_environment(declared, environment) for declared in machines]
    if not (_is_empty(environment) and unchanged.is_current(order, fitted, destination, settings)):
        return None
    path = str(destination.settled().path)
    text, arguments = read_text(path), ["--require-hashes", "-r", path]
    is_plain = f"\n# install: pip install {shlex.join(arguments)}\n" in text
    if not is_plain or _NEEDS_A_TOOLKIT.search(text):
        return None
    chosen = choose(environment, installer)
    mirrors = [url for _, url in settings.mirrors]
    progress.tell(f"Installing {path} into {environment.prefix} with {chosen.name}")
    with (
        Workspace(settings, order.read(settings).index, progress) as workspace,
        tempfile.TemporaryDirectory(prefix="cudaresolve-") as scratch,
    ):
        try:
            chosen.using(workspace, mirrors, Path(scratch)).install(arguments, path)
        except UnfinishedError:
            return None
    return environment


def _is_empty(environment: Environment) -> bool:
    """Whether it holds nothing that could be kept, be replaced or get in the way."""
    records = (path for folder in environment.folders for path in folder.glob("*.*-info"))
    return all(record.name.startswith(_SEEDED) for record in records)
