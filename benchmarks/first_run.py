"""From a project with no environment to its first import, and then its later starts."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

from benchmarks.races import EASY, TOOL
from benchmarks.timing import BIN, Command, race, run_once

HEADER = ["Project", "uv", "First install", "Ratio", "Again", "Ratio", "`run` adds"]
# Nothing has been tuned to these. Each requirement is imported by its own name.
PROJECTS = {"small": "cupy-cuda12x scipy", "large": "torch torchvision timm einops"}
_MODULES = {"cupy-cuda12x": "cupy"}
_SERIES = f"{sys.version_info.major}.{sys.version_info.minor}"
_TARGET = (*EASY, "--python-version", _SERIES)
_CLEAN = ("env", "-u", "VIRTUAL_ENV", "UV_CACHE_DIR=uv-cache", "CUDARESOLVE_CACHE_DIR=our-cache")


def rows(runs: int) -> Iterator[list[str]]:
    for name, requirements in PROJECTS.items():
        Path(name).mkdir()
        with chdir(name):
            yield [name, *_measure(requirements.split(), runs)]


def _measure(requirements: list[str], runs: int) -> list[str]:
    imports = "import " + ", ".join(_MODULES.get(name, name) for name in requirements)
    Path("requirements.txt").write_text("\n".join(requirements))
    Path("demo.py").write_text(imports)
    install = [*_CLEAN, TOOL, "install", *_TARGET]
    first = run_once(Command(install)).seconds
    (again,) = race(Command(install), runs=runs)
    started, bare = race(
        Command([*_CLEAN, TOOL, "run", *_TARGET, "python", "-c", "pass"]),
        Command([*_CLEAN, ".venv/bin/python", "-c", "pass"]),
        runs=runs,
    )
    theirs = run_once(_with_uv(imports)).seconds
    return [
        f"{theirs:.1f} s",
        f"{first:.1f} s",
        f"{first / theirs:.2f}",
        f"{again.seconds:.3f} s",
        f"{again.seconds / theirs:.3f}",
        f"{started.seconds - bare.seconds:.3f} s",
    ]


def _with_uv(imports: str) -> Command:
    """uv installs the pins of our lock from an empty cache, and they are imported once."""
    steps = [
        [BIN / "uv", "venv", "--python", sys.executable],
        [BIN / "uv", "pip", "install", "-r", "requirements.lock"],
        [".venv/bin/python", "-c", imports],
    ]
    script = " && ".join(shlex.join(map(str, step)) for step in steps)
    return Command([*_CLEAN, "sh", "-c", script], fresh=[Path(".venv"), Path("uv-cache")])
