"""What an install has proved, kept until the environment or the project changes.

`run` asks this before every start of the user's program, so it imports next to nothing.
"""

from __future__ import annotations

import json
import os
import sys
import zlib

from cudaresolve._version import __version__

TYPE_CHECKING = False  # Importing typing would slow down every command's start.
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any

FILE = os.path.join(".cudaresolve", "proved.json")
_VARIABLES = (
    "CUDARESOLVE_",
    "PIP_",
    "UV_",
    "CUDA_",
    "LD_",
    "PYTHON",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    # These decide what a build from source gives.
    "CMAKE_",
    "TORCH_CUDA_",
    "NVCC_",
    "CFLAGS",
    "CXXFLAGS",
)
_DRIVER = ("/proc/driver/nvidia/version", "/proc/driver/nvidia/gpus")
_DRIVER_LIBRARIES = ("/usr/lib/wsl/lib/libcuda.so.1", r"C:\Windows\System32\nvcuda.dll")
_DESCRIBING = ("requirement", "env", "conda", "setup.", "pyproject", "readme", "dockerfile")


def key_of(words: Sequence[str]) -> str:
    """A digest of a command, with all around it that could change what it does."""
    variables = sorted(item for item in os.environ.items() if item[0].startswith(_VARIABLES))
    return _digest([__version__, os.getcwd(), list(words), variables, _driver()])


def load(root: str) -> dict[str, Any]:
    """What is remembered of the environment at `root`. Empty where any of its files has changed."""
    try:
        with open(os.path.join(root, FILE), "rb") as file:
            stored: dict[str, Any] = json.load(file)
        if stored["version"] == __version__ and is_unchanged(stored["environment"]):
            return stored
    except OSError, ValueError, LookupError, TypeError:
        pass
    return {}


def recall(key: str, roots: Iterable[str]) -> dict[str, Any] | None:
    """The record of a command that has succeeded, if nothing that it rested on has changed."""
    for root in roots:
        record: dict[str, Any] | None = load(root).get("commands", {}).get(key)
        if record and is_unchanged(record["inputs"]) and _has_same_imports(record["code"]):
            return record
    return None


def snapshot(
    paths: Iterable[object], folders: Iterable[object] = (), sites: Iterable[object] = ()
) -> dict[str, Any]:
    """The state of some files, of a project's `folders`, and of the packages in some `sites`."""
    files, described, listed = (sorted(set(map(str, group))) for group in (paths, folders, sites))
    state = {"files": files, "folders": described, "sites": listed}
    return {**state, "digest": _digest_of(state)}


def is_unchanged(state: dict[str, Any]) -> bool:
    """Whether all is as a snapshot has it."""
    return bool(state["digest"] == _digest_of(state))


def code_snapshot(paths: Iterable[object]) -> dict[str, list[Any]]:
    """The state of a project's own code, of which only the imports matter."""
    return {str(path): [_state(str(path)), _import_lines(str(path))] for path in paths}


def _has_same_imports(code: dict[str, list[Any]]) -> bool:
    for path, (state, lines) in code.items():
        if _state(path) != state and _import_lines(path) != lines:
            return False
    return True


def _import_lines(path: str) -> str | None:
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError:
        return None
    lines, is_open = [], False
    for line in source.splitlines():
        if is_open or b"import " in line:
            lines.append(line)
            is_open = b")" not in line and (is_open or b"import (" in line)
    return _digest(lines)


def _digest_of(state: dict[str, Any]) -> str:
    files = list(map(_state, state["files"]))
    packages = [[n for n in _names(site) if n != "__pycache__"] for site in state["sites"]]
    # A program's own output appears in these folders too, and must not count.
    described = [
        [name for name in _names(folder) if name.lower().startswith(_DESCRIBING)]
        for folder in state["folders"]
    ]
    return _digest([files, packages, described])


def _state(path: str) -> list[int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


def _names(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def _driver() -> object:
    """What would change with the GPU or its driver. Asking the driver itself takes far longer."""
    version, gpus = _DRIVER
    if sys.platform == "linux" and os.path.exists(version):
        with open(version, "rb") as file:
            return file.read(), _names(gpus)
    return list(map(_state, _DRIVER_LIBRARIES))


def _digest(value: object) -> str:
    """This guards against change and not against forgery, and hashlib is slow to import."""
    text = ascii(value).encode()
    return f"{zlib.crc32(text):08x}{zlib.adler32(text):08x}{len(text):x}"
