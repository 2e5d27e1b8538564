"""Putting pinned conda packages in a folder of the cache, once, for every environment to share."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from cudaresolve.build.toolchain.offers import PinnedFile, channel, digest
from cudaresolve.errors import UnfinishedError
from cudaresolve.progress import megabytes
from cudaresolve.workspace import Workspace

_WHOLE = ".cudaresolve-whole"
"""This file is written last, so a folder without it is the remains of an interrupted fetch."""


def place_of(files: tuple[PinnedFile, ...], workspace: Workspace) -> Path:
    """Where these packages are kept, whether or not they have been fetched."""
    return workspace.cache.folder.absolute() / "toolkits" / digest(files)[:16]


def is_fetched(files: tuple[PinnedFile, ...], workspace: Workspace) -> bool:
    """Whether a fetch of these packages has run to its end."""
    return (place_of(files, workspace) / _WHOLE).exists()


def fetch(files: tuple[PinnedFile, ...], what: str, workspace: Workspace) -> Path:
    """The conda prefix that holds just these packages. `what` names them in messages."""
    prefix = place_of(files, workspace)
    if is_fetched(files, workspace):
        return prefix
    try:
        with workspace.progress.doing(f"fetching {what}"), _alone(prefix):
            if not is_fetched(files, workspace):
                shutil.rmtree(prefix, ignore_errors=True)
                _install(files, prefix, what, workspace)
                (prefix / _WHOLE).touch()
    except OSError as error:
        raise UnfinishedError(
            f"cannot keep {what} in {prefix.parent}: {error.strerror}",
            hints=["name another folder with --cache-dir"],
        ) from error
    return prefix


@contextmanager
def _alone(prefix: Path) -> Iterator[None]:
    """Wait for any other run that fetches the same. The system unlocks for one that was killed."""
    import fcntl

    prefix.parent.mkdir(parents=True, exist_ok=True)
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _stem(file: PinnedFile) -> str:
    return re.sub(r"^.*/|\.conda$|\.tar\.bz2$", "", file.path)


def _install(files: Sequence[PinnedFile], prefix: Path, what: str, workspace: Workspace) -> None:
    import rattler
    from rattler.exceptions import InstallerError

    from cudaresolve.conda.channels import Channels, public, run

    packages = workspace.cache.folder / "conda-packages"
    size = sum(file.size for file in files if not (packages / _stem(file)).is_dir())
    if size and workspace.settings.offline:
        hint = "run the same command once without --offline"
        raise UnfinishedError(f"{what} is not in the cache", hints=[hint])
    workspace.budget.spend(size, f"cannot fetch {what}")
    workspace.progress.tell(f"Fetching {what} ({megabytes(size)})")
    channels = Channels(workspace)
    url = channels.addresses(channel())[0]
    records = []
    for file in files:
        subdir, filename = file.path.split("/")
        name, version, build = _stem(file).rsplit("-", 2)
        sha256 = bytes.fromhex(file.sha256)
        package = rattler.PackageRecord(
            name, version, rattler.BuildString(build), 0, subdir, sha256=sha256, size=file.size
        )
        records.append(rattler.RepoDataRecord(package, filename, url + file.path, url))
    installing = rattler.install(
        records,
        target_prefix=prefix,
        cache_dir=packages,
        execute_link_scripts=False,
        show_progress=False,
        client=channels.client([url]),
    )
    try:
        run(installing)
    except InstallerError as error:
        raise UnfinishedError(
            f"cannot fetch {what}",
            details=public(str(error)).splitlines()[:6],
            hints=[f"try again, or name a mirror of {channel()} in .condarc"],
        ) from error
