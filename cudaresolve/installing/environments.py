"""Which environment an install goes into, and having that environment to oneself."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from cudaresolve import process
from cudaresolve.audit.installed import receipt
from cudaresolve.audit.installed.environment import Environment, of_python
from cudaresolve.errors import InputError, UnfinishedError
from cudaresolve.installing import journal
from cudaresolve.progress import Progress
from cudaresolve.settings import Settings
from cudaresolve.target import machine
from cudaresolve.text import is_true

DEFAULT = ".venv"
CONDA_DEFAULT = ".conda"


def python_in(prefix: Path) -> Path:
    """The interpreter of a virtual or conda environment, whether or not that exists yet."""
    if os.name != "nt":
        return prefix / "bin" / "python"
    is_conda = (prefix / "conda-meta").is_dir()
    return prefix / "python.exe" if is_conda else prefix / "Scripts" / "python.exe"


def active() -> Path | None:
    """The interpreter of the environment that the user has activated. A base Python is none."""
    if prefix := os.environ.get("VIRTUAL_ENV"):
        return python_in(Path(prefix))
    prefix = os.environ.get("CONDA_PREFIX")
    if prefix and _is_isolated(Path(prefix)):
        return python_in(Path(prefix))
    return None


def first_on_path() -> Path | None:
    """A Dockerfile often activates an environment by PATH alone."""
    found = shutil.which("python")
    if found and any(map(_is_isolated, Path(found).absolute().parents[:2])):
        return Path(found).absolute()
    return None


def in_use(names: Sequence[str] = (DEFAULT, CONDA_DEFAULT)) -> Path | None:
    """The interpreter of the active environment, or else of one in the working folder."""
    usual = (python_in(Path(name).absolute()) for name in names)
    in_folder, on_path = next(filter(Path.exists, usual), None), first_on_path()
    if on_path and in_folder and is_our_own(on_path):
        return active() or in_folder
    return active() or on_path or in_folder


def is_our_own(python: Path) -> bool:
    """Whether cudaresolve itself runs in this interpreter's environment."""
    return Path(sys.prefix).resolve() in (folder.resolve() for folder in python.parents[:2])


def _is_isolated(prefix: Path) -> bool:
    """conda's base environment is the one that holds conda itself."""
    is_conda = (prefix / "conda-meta").is_dir() and not (prefix / "condabin").is_dir()
    return is_conda or (prefix / "pyvenv.cfg").is_file()


def base_python() -> Path:
    """The Python that `--system` names, and that a new environment is made from by default."""
    try:
        return machine.active_python()
    except InputError:
        return Path(sys.executable)


def make_virtual(python: Path, prefix: Path) -> Environment:
    """Make an empty virtual environment."""
    prefix = prefix.absolute()
    # Up to Python 3.10, an environment that is made from another one does not find its library.
    done = process.run([python.resolve(), "-I", "-S", "-m", "venv", "--without-pip", prefix])
    if not done.ok:
        raise UnfinishedError(
            f"{python} cannot make a virtual environment in {prefix}",
            details=done.text.strip().splitlines()[-3:],
        )
    return of_python(str(python_in(prefix)))


def check_changeable(environment: Environment, settings: Settings) -> None:
    """Refuse an environment that pip would refuse."""
    if not environment.own:
        raise InputError(f"you may not write in {environment.prefix}")
    overruling = (
        settings.pip().get("break-system-packages", ""),
        os.environ.get("UV_BREAK_SYSTEM_PACKAGES", ""),
    )
    if environment.is_managed and not any(map(is_true, overruling)):
        raise InputError(
            f"the system's package manager owns {environment.python}, so it is left as it is",
            hints=[
                f"leave out --python and --system, and {DEFAULT} is used",
                "or set PIP_BREAK_SYSTEM_PACKAGES=1, as for pip",
            ],
        )


@contextmanager
def exclusively(root: Path, progress: Progress) -> Iterator[Path]:
    """Be the only install in an environment. Yield a scratch folder on its own file system.

    What a killed install has left half done is put right first.
    """
    from filelock import FileLock, Timeout

    folder = root / receipt.FOLDER
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / "lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            progress.tell(f"Waiting for another install into {root}")
            lock.acquire()
    except OSError as error:
        raise InputError(f"cannot write in {root}: {error.strerror}") from error
    try:
        if receipt.was_interrupted(root):
            progress.tell(f"Putting {root} back as it was before an install was killed")
            journal.undo(root)
        _remove_scratch(folder)
        yield Path(tempfile.mkdtemp(prefix="trial-", dir=folder))
    finally:
        if not receipt.was_interrupted(root):  # Otherwise it holds files that have to go back.
            _remove_scratch(folder)
        lock.release()


def _remove_scratch(folder: Path) -> None:
    for scratch in folder.glob("trial-*"):
        shutil.rmtree(scratch, ignore_errors=True)
