"""Where an environment keeps its packages. None of their code runs, not even that in .pth files."""

from __future__ import annotations

import ast
import os
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from cudaresolve import process
from cudaresolve.errors import InputError
from cudaresolve.target import machine

# `site` knows the layouts of virtual environments and of Linux distributions. It gets to name
# its folders, but not to run the hooks in them.
_QUERY = """
import sys
sys.path[:] = filter(None, sys.path)
import site
site.addsitedir = lambda folder, *args, **kwargs: sys.path.append(folder)
site.execsitecustomize = site.execusercustomize = lambda: None
site.main()
version = '%d.%d.%d' % sys.version_info[:3] + 't' * ('free-thread' in sys.version)
import sysconfig
own = [sysconfig.get_path(name) for name in ('purelib', 'platlib', 'stdlib')]
user = site.getusersitepackages() if site.ENABLE_USER_SITE else None
print(ascii((version, sys.prefix, sys.path, own, user)))
"""
_LAYOUTS = [
    "local/lib*/python3*/*-packages",
    "lib*/python3*/*-packages",
    "Lib/site-packages",
]
_INTERPRETERS = ["bin/python", "bin/python3", "Scripts/python.exe", "python.exe"]


@dataclass(frozen=True)
class Environment:
    """A place where Python packages are installed."""

    prefix: Path
    folders: tuple[Path, ...]
    """Those that packages are installed in, in the order of `sys.path`."""
    python: Path | None = None
    python_version: str | None = None
    own: tuple[Path, ...] = ()
    """Where its interpreter was asked: the folders that an installer may change. Of these, new
    packages go into the first."""
    is_managed: bool = False
    """Whether the system's package manager claims it, as PEP 668 lets it."""

    @property
    def root(self) -> Path:
        """The folder under which an installer puts packages, programs and data."""
        return root_of(self.own[0]) if self.own else self.prefix

    @property
    def is_virtual(self) -> bool:
        """Whether it is a virtual environment."""
        return (self.prefix / "pyvenv.cfg").is_file()

    @property
    def is_conda(self) -> bool:
        """Whether conda manages it."""
        return (self.prefix / "conda-meta").is_dir()


def of_python(name: str | None) -> Environment:
    """That of an interpreter, given by its path or its command. None means the active one."""
    found = shutil.which(os.path.expanduser(name)) if name else _active()
    if not found:
        folder = name and os.path.isdir(name)
        hints = ["for an environment's folder, use --prefix"] if folder else []
        raise InputError(f"{name} is not a Python interpreter", hints=hints)
    python = Path(found).absolute()
    done = process.run([python, "-S", "-c", _QUERY], timeout=60)
    try:
        version, prefix, paths, (*own, standard), user = ast.literal_eval(
            done.output.splitlines()[-1]
        )
    except (ValueError, SyntaxError, IndexError) as error:
        raise InputError(
            f"{python} does not start as Python 3",
            hints=["--prefix DIR reads an environment without starting its interpreter"],
        ) from error
    folders = [Path(path) for path in paths if os.path.isdir(path)]
    environment = Environment(Path(prefix), _distinct(folders), python, version)
    if environment.is_virtual:
        return replace(environment, own=_distinct(list(map(Path, own))))
    # As in pip, the user's own folder serves where the system's cannot be written.
    changeable = [Path(folder) for folder in own if _can_write(Path(folder))]
    if user and (os.path.isdir(user) or not changeable):
        changeable.append(Path(user))
    is_managed = Path(standard, "EXTERNALLY-MANAGED").is_file()
    return replace(environment, own=_distinct(changeable), is_managed=is_managed)


def _can_write(folder: Path) -> bool:
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    return os.access(nearest, os.W_OK)


def root_of(site: Path) -> Path:
    """The folder in which the programs and data lie that belong with a folder of packages."""
    return site.parents[1] if os.name == "nt" else site.parents[2]


def _active() -> str:
    try:
        return str(machine.active_python())
    except InputError as error:
        raise InputError(error.message, hints=["pass --python PATH or --prefix DIR"]) from error


def of_prefix(folder: str) -> Environment:
    """A virtual or conda environment, a system prefix, or a folder from `pip install --target`."""
    prefix = Path(folder).expanduser().absolute()
    if not os.path.isdir(prefix):
        hints = ["for an interpreter, use --python"] if os.path.exists(prefix) else []
        raise InputError(f"{folder} is not a folder", hints=hints)
    folders = site_folders(prefix)
    if not folders and any(prefix.glob("*.*-info")):
        folders = [prefix]
    if not folders and not (prefix / "conda-meta").is_dir():
        raise InputError(f"{folder} holds no Python environment: it has no site-packages folder")
    settings = _venv_settings(prefix)
    version = _full_version(_series_of(folders, folder), settings)
    folders += _folders_of_the_base(settings, version)
    return Environment(prefix, _distinct(folders), _interpreter_in(prefix), version)


def _series_of(folders: list[Path], shown: str) -> str | None:
    """The Python in the folders' paths, such as 3.12 or 3.14t. Those on Windows name none."""
    versions = set()
    for path in folders:
        if found := re.fullmatch(r"python(3\.\d+t?)", path.parent.name):
            versions.add(found[1])
    if len(versions) > 1:
        raise InputError(
            f"{shown} holds packages for Python {' and '.join(sorted(versions))}",
            hints=["choose one with --python PATH, or pass its site-packages folder as --prefix"],
        )
    return min(versions, default=None)


def _full_version(series: str | None, settings: dict[str, str]) -> str | None:
    """pyvenv.cfg has the patch number, but only the paths show a free-threaded Python."""
    stated = re.match(r"3\.\d+\.\d+", settings.get("version") or settings.get("version_info", ""))
    if not stated:
        return series
    if series and series.endswith("t"):
        return f"{stated[0]}t"
    return stated[0]


def _folders_of_the_base(settings: dict[str, str], version: str | None) -> list[Path]:
    """Those that a virtual environment shares with the Python that it was made from."""
    if settings.get("include-system-site-packages", "").lower() != "true" or "home" not in settings:
        return []
    series = ".".join((version or "").split(".")[:2])
    shared = site_folders(Path(settings["home"]).parent)
    return [path for path in shared if path.parent.name in (f"python{series}", "python3", "Lib")]


def _interpreter_in(prefix: Path) -> Path | None:
    for name in _INTERPRETERS:
        if (prefix / name).exists():
            return prefix / name
    return None


def site_folders(prefix: Path) -> list[Path]:
    """The folders of packages under a prefix, in any of the usual layouts."""
    found = (path for pattern in _LAYOUTS for path in sorted(prefix.glob(pattern)))
    # conda links lib/python3.1 to lib/python3.1x.
    return [path for path in found if path.is_dir() and not path.parent.is_symlink()]


def _venv_settings(prefix: Path) -> dict[str, str]:
    pairs = (line.partition("=") for line in text_of(prefix / "pyvenv.cfg").splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


def _distinct(folders: list[Path]) -> tuple[Path, ...]:
    first: dict[Path, Path] = {}
    for folder in folders:
        first.setdefault(folder.resolve(), folder)
    return tuple(first.values())


def text_of(path: Path) -> str:
    """The text of a file that installers may leave out. Empty where they did."""
    try:
        return path.read_text("utf-8", errors="replace")
    except FileNotFoundError, NotADirectoryError:
        return ""
