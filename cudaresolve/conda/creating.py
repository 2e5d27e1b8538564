"""Making a conda environment from a lock, through py-rattler and with no conda."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import rattler

from cudaresolve.conda.artifact import Artifact
from cudaresolve.conda.channels import Channels, public, run
from cudaresolve.conda.environment import EnvironmentFile
from cudaresolve.conda.installed import installed
from cudaresolve.errors import InputError, UnfinishedError
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.workspace import Workspace


def check_prefix(prefix: Path) -> None:
    """Refuse a folder that holds anything but a conda environment."""
    is_free = not os.path.lexists(prefix) or (prefix.is_dir() and not any(prefix.iterdir()))
    if not (is_free or (prefix / "conda-meta").is_dir()):
        raise InputError(
            f"{prefix} is not a conda environment, so it is left as it is",
            hints=["name a new folder, or a conda environment, with --prefix"],
        )


def to_fetch(prefix: Path, lock: Lock) -> list[Pin]:
    """The pins of a lock, less the conda files that `prefix` already holds."""
    held = {artifact.filename for artifact, _ in installed(prefix)}
    return [pin for pin in lock.pins if pin.files[0].filename not in held]


def changes(prefix: Path, lock: Lock) -> Iterator[str]:
    """What installing a lock does to `prefix`, a line for each package."""
    before = {artifact.name: artifact for artifact, _ in installed(prefix)}
    for pin in to_fetch(prefix, lock):
        if pin.package.is_managed and pin.name in before:
            version, build = pin.package.spelling
            yield f"{before[pin.name]} -> {version} ({build})"
        else:
            yield f"{pin.package} is added"
    staying = {pin.name for pin in lock.pins if pin.package.is_managed}
    yield from (f"{before[name]} is removed" for name in sorted(before.keys() - staying))


def create(
    prefix: Path, artifacts: Sequence[Artifact], environment: EnvironmentFile, workspace: Workspace
) -> None:
    """Make `prefix` hold just these packages. `environment` has any logins of their channels."""
    check_prefix(prefix)
    channels, names = Channels(workspace), defaultdict(set)
    named = [
        *channels.listed(environment.channels),
        *(u for s in environment.specs if s.channel for u in channels.addresses(s.channel)),
    ]
    with_login = {public(url).rstrip("/"): url for url in named}
    urls = [with_login.get(url, url) for url in {a.url.rsplit("/", 2)[0] for a in artifacts}]
    for artifact in artifacts:
        names[artifact.subdir].add(artifact.name)
    listed = {
        public(record.url): record
        for subdir in names
        for record in channels.query(urls, subdir, names[subdir])
    }
    if gone := [artifact for artifact in artifacts if artifact.url not in listed]:
        raise UnfinishedError(f"its channel no longer lists {gone[0]}")
    installing = rattler.install(
        [listed[artifact.url] for artifact in artifacts],
        target_prefix=prefix.absolute(),
        cache_dir=workspace.cache.folder / "conda-packages",
        execute_link_scripts=True,
        show_progress=False,
        client=channels.client(urls),
    )
    try:
        with workspace.progress.doing(f"installing {len(artifacts)} conda packages in {prefix}"):
            run(installing)
    except rattler.exceptions.InstallerError as error:
        details = public(str(error)).splitlines()[:6]
        raise UnfinishedError(
            f"cannot install the conda packages in {prefix}", details=details
        ) from error
