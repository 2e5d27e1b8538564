"""Keeping a build to the target's GPUs, where its setup.py lists architectures of its own."""

from __future__ import annotations

import os
import shlex
import sys
from itertools import product
from pathlib import Path

from cudaresolve.binaries.facts import Code
from cudaresolve.compat.kernels import targets
from cudaresolve.target import cuda
from cudaresolve.target.model import Target

_SCRIPT = Path(__file__).with_name("narrowing_source.py")
_VARIABLE = "PYTORCH_NVCC"
"""torch's builder runs this command in place of nvcc."""


def narrowing_variables(target: Target, cuda_home: str) -> dict[str, str]:
    """Those that put the script before the nvcc of a toolkit. A user's own command stands."""
    if target.host.is_windows or _VARIABLE in os.environ:
        return {}
    codes = [Code(arch, suffix) for arch, suffix in product(cuda.architectures(), ("", "a", "f"))]
    gpus = []
    for gpu in target.gpus:
        gpus.append(",".join(str(code) for code in codes if targets(code, gpu.arch, None)))
    nvcc = Path(cuda_home, "bin", "nvcc")
    command = [sys.executable, "-I", "-S", str(_SCRIPT), "/".join(gpus), str(nvcc)]
    return {_VARIABLE: shlex.join(command)}
