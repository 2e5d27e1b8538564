"""`lock --download`: a folder from which a lock installs on a machine with no network."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cudaresolve.api.jobs import Job, Reading
from cudaresolve.api.lock import open_workspace
from cudaresolve.binaries.archive import LocalArchive
from cudaresolve.build.toolchain.hook import depends_on_nvcc
from cudaresolve.build.unpacking import download
from cudaresolve.dependencies import parse_requirement
from cudaresolve.errors import InputError, UnfinishedError
from cudaresolve.index.files import File, Location, Release
from cudaresolve.index.repository import naming
from cudaresolve.index.settings import IndexOptions
from cudaresolve.locks import existing_lock, requirements_lock
from cudaresolve.locks.destination import Output
from cudaresolve.locks.draft import Draft
from cudaresolve.locks.support import support_files
from cudaresolve.names import normalize
from cudaresolve.net.workers import in_parallel
from cudaresolve.progress import Progress, megabytes
from cudaresolve.resolve import tools
from cudaresolve.resolve.locking import make_lock
from cudaresolve.resolve.request import Line, Policy, Request
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.target.cuda import Driver
from cudaresolve.target.model import Target
from cudaresolve.text import counted
from cudaresolve.workspace import Workspace

_AT_ONCE = 4
_USUAL_BACKEND = "setuptools"


class Saved(NamedTuple):
    """What a download put in its folder."""

    folder: str
    files: int
    size: int
    commands: Sequence[str]
    """Those that install the lock from that folder with pip alone."""
    remarks: Sequence[str]
    """What the other machine needs that the folder does not hold."""

    def lines(self) -> list[str]:
        """The same in words."""
        held = f"{counted(self.files, 'file')} ({megabytes(self.size)})"
        return [
            f"{self.folder} has the lock's {held}. With no network, install them with either of:",
            f"  cudaresolve install --no-index --find-links {self.folder}",
            f"  {' && '.join(self.commands)}",
            *self.remarks,
        ]


def check_can_download(job: Job) -> None:
    """Refuse, before any work is done, a job whose lock is not one of files that pip installs."""
    if job.order.is_for_conda or job.is_for_uv:
        raise InputError("--download saves the files of a requirements lock or a pylock.toml alone")


def download_lock(made: Draft, reading: Reading, folder: str, progress: Progress) -> Saved:
    """Save in `folder` all that it takes to install a lock that has just been made."""
    assert reading.place
    with open_workspace(reading, progress) as workspace:
        for line in (*reading.inputs.requirements, *reading.inputs.constraints):
            if line.requirement.url:
                workspace.client.adopt(line.requirement.url)  # A lock does not hold its login.
        policy = reading.order.policy(reading.inputs, workspace.options)
        return _save_files(made.lock, folder, reading.place.filename, policy, workspace)


def _save_files(lock: Lock, folder: str, name: str, policy: Policy, workspace: Workspace) -> Saved:
    """Save each file of a lock, the tools that build its sources, and a lock that names them.

    `name` is that of the lock's own file. What the folder already has is not fetched again.
    """
    _refuse_repositories(lock)
    files = {_saved_name(pin): pin for pin in lock.pins if pin.files[0].sha256}
    for pin in lock.pins:
        if not pin.files[0].is_wheel:
            files |= {_saved_name(tool): tool for tool in _tools_of(pin, lock, policy, workspace)}
    try:
        os.makedirs(folder, exist_ok=True)
        with workspace.progress.doing(f"saving {counted(len(files), 'file')} in {folder}"):
            save = partial(_save, Path(folder), workspace)
            sizes = in_parallel(save, list(files.values()), _AT_ONCE)
    except OSError as error:
        raise UnfinishedError(f"cannot save the files in {folder}: {error.strerror}") from error

    path = Path(folder, f"{Path(name).stem}.offline.lock").as_posix()
    offline = _from_folder(lock, Path(folder))
    text = requirements_lock.dumps(offline, None, path)
    Draft(offline, (*support_files(offline, path), Output(path, text, existing_lock.PINS))).write()
    commands = requirements_lock.install_commands(offline, path)
    return Saved(folder, len(files), sum(sizes), commands, _remarks(lock))


def _refuse_repositories(lock: Lock) -> None:
    for pin in lock.pins:
        if pin.files[0].url.startswith("git+"):
            raise InputError(
                f"--download cannot save {pin.name}, which is a git repository and not a file",
                hints=["clone it into the project, and require that folder in its place"],
            )


def _saved_name(pin: Pin) -> str:
    """An installer knows a source archive by its name, which a URL need not give it."""
    file = pin.files[0]
    if file.is_wheel:
        return file.filename
    ending = re.search(r"(\.tar)?\.\w+$", file.filename)
    return f"{pin.name.replace('-', '_')}-{pin.version}{ending[0] if ending else '.tar.gz'}"


def _tools_of(pin: Pin, lock: Lock, policy: Policy, workspace: Workspace) -> Sequence[Pin]:
    """The wheels that a source names for its build, on the lock's own Python and platform."""
    wanted = list(workspace.catalog.source_info(pin.name, pin.files[0]).build_requires)
    names = {normalize(parse_requirement(text).name): text for text in wanted}
    if not wanted or _USUAL_BACKEND in names:
        wanted += [_USUAL_BACKEND, "wheel"]  # An older setuptools asks for wheel once it runs.
    if pin.to_build:  # It is built beside the lock's own packages.
        wanted = [text for text in wanted if normalize(parse_requirement(text).name) not in lock]
    if not wanted:
        return []
    limits = tuple(Line(parse_requirement(text), "the lock") for text in lock.build_limits)
    outer = Request((), policy=policy, build_constraints=limits)
    source = Release(pin.name, pin.version, Location(pin.source), lambda: list(pin.files))
    host = lock.target.host
    request, _ = tools.request_for(outer, source, wanted, host.python_label)
    return make_lock(request, Target((), Driver.none(), host), workspace).pins


def _save(folder: Path, workspace: Workspace, pin: Pin) -> int:
    """Put one file in place, whole or not at all, and return its size."""
    file, path = pin.files[0], folder / _saved_name(pin)
    if path.is_file() and _digest(path) == file.sha256:
        return path.stat().st_size
    part = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        if pin.wheel:
            part.write_bytes(pin.wheel)
        else:
            with naming(file):
                download(workspace.repository.archive(file), file.sha256, part)
        return part.replace(path).stat().st_size
    finally:
        part.unlink(missing_ok=True)


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    for chunk in LocalArchive(path).chunks():
        digest.update(chunk)
    return digest.hexdigest()


def _from_folder(lock: Lock, folder: Path) -> Lock:
    """The same lock with no address in it, since pip fetches a pin's URL even with --no-index."""
    pins = []
    for pin in lock.pins:
        file = pin.files[0]
        if file.sha256:
            name = _saved_name(pin)
            inside = file.url.partition("#")[2] if "subdirectory=" in file.url else ""
            url = (folder / name).absolute().as_uri() + (f"#{inside}" if inside else "")
            saved = File(name, url, file.sha256)
            pins.append(replace(pin, files=(saved,), source=url, by_url=bool(inside), wheel=None))
        else:
            pins.append(pin)  # A folder of the project's travels with the project.
    index = IndexOptions(no_index=True, find_links=(str(folder),))
    return replace(lock, pins=tuple(pins), index=index)


def _remarks(lock: Lock) -> list[str]:
    needy = [pin.name for pin in lock.pins if pin.to_build or depends_on_nvcc(pin.package)]
    if not (needy and lock.target.gpus):
        return []
    return [f"That machine needs a CUDA toolkit of its own, to compile {', '.join(needy)}"]
