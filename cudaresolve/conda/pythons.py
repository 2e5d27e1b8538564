"""A Python from conda-forge, for a project that needs one which the machine lacks."""

from __future__ import annotations

from pathlib import Path

import rattler

from cudaresolve.build.toolchain.offers import PinnedFile, channel
from cudaresolve.conda.artifact import SUBDIRS
from cudaresolve.conda.channels import Channels, run
from cudaresolve.conda.fetching import fetch
from cudaresolve.errors import UnfinishedError
from cudaresolve.target import machine
from cudaresolve.workspace import Workspace


def fetch_python(version: str, workspace: Workspace) -> Path:
    """The conda prefix of a Python such as ``3.10``. It is kept in the cache, for all to share."""
    series = version.removesuffix("t")
    spec = f"python {series}.*"
    if version != series:
        spec += f" *_cp{''.join(series.split('.')[:2])}t"
    channels, subdir = Channels(workspace), SUBDIRS[machine.this_platform()]
    records = channels.query(channels.addresses(channel()), subdir, ["python"], recursive=True)
    solving = rattler.solve(
        [],
        [spec],
        platforms=[rattler.Subdir(subdir)],
        additional_packages=records,
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    try:
        solved = run(solving)
    except rattler.exceptions.SolverError as error:
        raise UnfinishedError(
            f"this machine has no Python {version}, and {channel()} has none for it",
            hints=["install that Python, or choose another with --python-version"],
        ) from error
    files = [
        PinnedFile(
            path=f"{r.subdir}/{r.file_name}", sha256=(r.sha256 or b"").hex(), size=r.size or 0
        )
        for r in sorted(solved, key=lambda record: record.file_name)
    ]
    return fetch(tuple(files), f"Python {version}", workspace)
