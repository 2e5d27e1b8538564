"""What the name of a file, a folder or an extra says that it is for."""

from __future__ import annotations

import re
from typing import Any

from cudaresolve import data
from cudaresolve.target.model import Target


def _table() -> dict[str, Any]:
    return dict(data.table("projects")["words"])


def words_in(name: str) -> set[str]:
    """The parts of a name, such as ``requirements`` and ``dev``."""
    return set(re.split(r"[^a-z0-9]+", name.lower())) - {""}


def is_for_development(name: str) -> bool:
    """Whether it is for working on the project, and not for using it."""
    return bool(words_in(name) & set(_table()["development"]))


def is_main(name: str) -> bool:
    """Whether it says nothing but that it is the usual one."""
    return words_in(name) - {"txt"} <= set(_table()["main"])


def is_for_gpu(name: str) -> bool:
    """Whether it is meant for a machine with an NVIDIA GPU."""
    return any(re.fullmatch(_table()["gpu"], word) for word in words_in(name))


def is_only_for_gpu(name: str) -> bool:
    """Whether it says that and nothing else, as ``cuda12`` does and ``gpu-profiling`` does not."""
    return all(re.fullmatch(_table()["gpu"], word) for word in words_in(name) - {"with", "and"})


def is_for_cpu(name: str) -> bool:
    """Whether it is meant for a machine with no GPU."""
    return bool(words_in(name) & set(_table()["cpu"]))


def cuda_in(name: str) -> int:
    """The CUDA release in a name, as 121 for ``cu121`` and 120 for ``cuda12``. 0 for none."""
    found = re.search(r"cu(?:da)?[-_]?(\d\d)[._]?(\d?)", name.lower())
    return int(found[1] + (found[2] or "0")) if found else 0


def suits(name: str, target: Target) -> bool:
    """Whether it may be meant for a machine like the target."""
    words, table = words_in(name), _table()
    if words & set(table["other_hardware"]):
        return target.host.is_mac and bool(words & {"mac", "macos", "mps"})
    if words & set(table["windows"]):
        return target.host.is_windows
    if not target.gpus:
        return not is_for_gpu(name)
    return cuda_in(name) // 10 <= target.driver.cuda[0]
