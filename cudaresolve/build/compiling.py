"""Whether installing a source tree may compile CUDA code."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from pathlib import Path

from cudaresolve.binaries.contents import is_own_cuda_source
from cudaresolve.build.scripts import Script

_MESON_CUDA = re.compile(r"^(project|add_languages)\s*\([^)]{0,400}'cuda'", re.MULTILINE)


def compiles_cuda(root: Path, paths: Sequence[str]) -> bool:
    """Any .cu file of its own makes it CUDA source, since builds find nvcc in countless ways.

    One among examples or other projects' code counts only where setup.py plainly compiles it.
    `paths` are those of the tree's files.
    """
    if any(map(is_own_cuda_source, paths)) or _MESON_CUDA.search(text_at(root / "meson.build")):
        return True
    script = text_at(root / "setup.py")
    if "CUDAExtension" not in script or ".cu" not in script:
        return False
    try:
        nodes = Script(root / "setup.py").reached()
    except ValueError:
        return True
    names = (node.id if isinstance(node, ast.Name) else getattr(node, "attr", "") for node in nodes)
    return "CUDAExtension" in names


def text_at(path: Path) -> str:
    """The text of a file that a source tree may lack."""
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""
