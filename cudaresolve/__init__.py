"""Lock Python requirements to wheels whose CUDA kernels run on a given GPU and driver."""

from __future__ import annotations

from importlib import import_module

__version__ = "0.1.0"

TYPE_CHECKING = False  # Importing typing would slow down every command's start.
if TYPE_CHECKING:
    from cudaresolve.api import lock, make_target
    from cudaresolve.errors import CudaResolveError, IncompatibleError, InputError, UnfinishedError
    from cudaresolve.formats.requirements_lock import dumps
    from cudaresolve.index.settings import IndexOptions
    from cudaresolve.inspection import Inspection, inspect
    from cudaresolve.progress import Progress
    from cudaresolve.resolve.result import Lock, Pin
    from cudaresolve.target.model import Target
    from cudaresolve.workspace import Settings

_HOMES = {
    "api": ("lock", "make_target"),
    "errors": ("CudaResolveError", "IncompatibleError", "InputError", "UnfinishedError"),
    "formats.requirements_lock": ("dumps",),
    "index.settings": ("IndexOptions",),
    "inspection": ("Inspection", "inspect"),
    "progress": ("Progress",),
    "resolve.result": ("Lock", "Pin"),
    "target.model": ("Target",),
    "workspace": ("Settings",),
}

__all__ = [
    "CudaResolveError",
    "IncompatibleError",
    "IndexOptions",
    "InputError",
    "Inspection",
    "Lock",
    "Pin",
    "Progress",
    "Settings",
    "Target",
    "UnfinishedError",
    "dumps",
    "inspect",
    "lock",
    "make_target",
]


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"cudaresolve.{module}"), name)
    raise AttributeError(f"module 'cudaresolve' has no attribute {name!r}")
