"""Where an environment keeps its packages. None of their code runs, not even that in .pth files."""

from __future__ import annotations

import ast
import os
import re
import shutil
from dataclasses import dataclass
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
print(ascii((version, sys.prefix, sys.path)))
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
        version, prefix, paths = ast.literal_eval(done.output.splitlines()[-1])
    except (ValueError, SyntaxError, IndexError) as error:
        raise InputError(
            f"{python} does not start as Python 3",
            hints=["--prefix DIR reads an environment without starting its interpreter"],
        ) from error
    folders = [Path(path) for path in paths if os.path.isdir(path)]
    return Environment(Path(prefix), _distinct(folders), python, version)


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
    folders = _site_folders(prefix)
    if not folders and any(prefix.glob("*.*-info")):
        folders = [prefix]
    if not folders and not (prefix / "conda-meta").is_dir():
        raise InputError(f"{folder} holds no Python environment: it has no site-packages folder")
    settings = _venv_settings(prefix)
    named = (re.fullmatch(r"python(3\.\d+t?)", path.parent.name) for path in folders)
    versions = sorted({found[1] for found in named if found})
    if len(versions) > 1:
        raise InputError(
            f"{folder} holds packages for Python {' and '.join(versions)}",
            hints=["choose one with --python PATH, or pass its site-packages folder as --prefix"],
        )
    version = versions[0] if versions else None
    stated = re.match(r"3\.\d+\.\d+", settings.get("version") or settings.get("version_info", ""))
    if stated:
        version = stated[0] + ("t" if (version or "").endswith("t") else "")
    if settings.get("include-system-site-packages", "").lower() == "true" and "home" in settings:
        series = ".".join((version or "").split(".")[:2])
        shared = _site_folders(Path(settings["home"]).parent)
        folders += [f for f in shared if f.parent.name in (f"python{series}", "python3", "Lib")]
    python = next((prefix / name for name in _INTERPRETERS if (prefix / name).exists()), None)
    return Environment(prefix, _distinct(folders), python, version)


def _site_folders(prefix: Path) -> list[Path]:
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
    except (FileNotFoundError, NotADirectoryError):
        return ""
