"""Whether installing a source tree compiles CUDA code, unless the user asks otherwise.

Holding .cu files is not enough: many projects carry them as examples, or behind a switch.
"""

from __future__ import annotations

import ast
import os
import re
from pathlib import Path

from cudaresolve.data import table
from cudaresolve.index.scripts import Script

_CMAKE_COMMAND = re.compile(r"^[ \t]*(\w+)[ \t]*\(([^)]*)\)", re.MULTILINE)
_MESON_CUDA = re.compile(r"^(project|add_languages)\s*\([^)]*'cuda'", re.MULTILINE)


def compiles_cuda(root: Path, backend: str | None) -> bool:
    """`backend` is the tree's PEP 517 backend, where it names one."""
    known = table("source-builds")
    if backend in known["fetching"]["backends"]:
        return True
    if _MESON_CUDA.search(_text(root / "meson.build")):
        return True
    own = _holds_cuda(root, set(known["carried"]["folders"]))
    return _setup_compiles(root / "setup.py", own) or (own and _cmake_compiles(root))


def _text(path: Path) -> str:
    return path.read_text("utf-8", "replace") if path.is_file() else ""


def _holds_cuda(root: Path, carried: set[str]) -> bool:
    for _, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name.lower() not in carried and name[0] != "."]
        if any(name.endswith(".cu") for name in files):
            return True
    return False


def _setup_compiles(path: Path, holds_cuda: bool) -> bool:
    try:
        script = Script(path)
    except ValueError:
        return holds_cuda and "nvcc" in _text(path)
    for node in script.reached():
        match node:
            case ast.Name("CUDAExtension") | ast.Attribute(_, "CUDAExtension"):
                if holds_cuda or ".cu" in _text(path):
                    return True
            case ast.Constant("nvcc") if holds_cuda:
                return True
    return False


def _cmake_compiles(root: Path) -> bool:
    """Whether the top CMakeLists.txt turns CUDA on outside every option that is off."""
    off: set[str] = set()
    skipped: list[bool] = []
    for command, arguments in _CMAKE_COMMAND.findall(_text(root / "CMakeLists.txt")):
        command, words = command.lower(), arguments.split()
        if command == "option" and words and words[-1].upper() not in ("ON", "TRUE", "1"):
            off.add(words[0])
        elif command in ("if", "elseif", "else", "endif"):
            if command != "if":
                del skipped[-1:]
            if command != "endif":
                named = {word.strip('"${}') for word in words}
                skipped.append(bool(named & off) and not named & {"NOT", "OR"})
        elif command in ("project", "enable_language") and "CUDA" in words and not any(skipped):
            return True
    return False
