"""Lock Python requirements to wheels whose CUDA kernels run on a given GPU and driver."""

from __future__ import annotations

from importlib import import_module

from cudaresolve._version import __version__ as __version__

TYPE_CHECKING = False  # Importing typing would slow down every command's start.
if TYPE_CHECKING:
    from cudaresolve.api.check import Checked, check
    from cudaresolve.api.doctor import Diagnosis, doctor
    from cudaresolve.api.drafts import Why
    from cudaresolve.api.inspect import inspect
    from cudaresolve.api.inspect_lock import inspect_lock
    from cudaresolve.api.install import InstallResult, install
    from cudaresolve.api.lock import lock, why
    from cudaresolve.api.logs import LogReading, read_log
    from cudaresolve.api.targets import make_target
    from cudaresolve.audit.inspection import Inspection, LockInspection
    from cudaresolve.compat.report import Report, Status, Verdict
    from cudaresolve.errors import CudaResolveError, IncompatibleError, InputError, UnfinishedError
    from cudaresolve.index.settings import IndexOptions
    from cudaresolve.locks.requirements_lock import dumps
    from cudaresolve.progress import Progress
    from cudaresolve.resolve.result import Lock, Pin
    from cudaresolve.settings import Settings
    from cudaresolve.target.host import Host
    from cudaresolve.target.model import Target

_HOMES = {
    "api.check": ("Checked", "check"),
    "api.doctor": ("Diagnosis", "doctor"),
    "api.drafts": ("Why",),
    "api.inspect": ("inspect",),
    "api.inspect_lock": ("inspect_lock",),
    "api.install": ("InstallResult", "install"),
    "api.lock": ("lock", "why"),
    "api.logs": ("LogReading", "read_log"),
    "api.targets": ("make_target",),
    "audit.inspection": ("Inspection", "LockInspection"),
    "compat.report": ("Report", "Status", "Verdict"),
    "errors": ("CudaResolveError", "IncompatibleError", "InputError", "UnfinishedError"),
    "locks.requirements_lock": ("dumps",),
    "index.settings": ("IndexOptions",),
    "progress": ("Progress",),
    "resolve.result": ("Lock", "Pin"),
    "settings": ("Settings",),
    "target.host": ("Host",),
    "target.model": ("Target",),
}
__all__ = [
    "Checked",
    "CudaResolveError",
    "Diagnosis",
    "Host",
    "IncompatibleError",
    "IndexOptions",
    "InputError",
    "Inspection",
    "InstallResult",
    "Lock",
    "LockInspection",
    "LogReading",
    "Pin",
    "Progress",
    "Report",
    "Settings",
    "Status",
    "Target",
    "UnfinishedError",
    "Verdict",
    "Why",
    "check",
    "doctor",
    "dumps",
    "inspect",
    "inspect_lock",
    "install",
    "lock",
    "make_target",
    "read_log",
    "why",
]


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"cudaresolve.{module}"), name)
    raise AttributeError(f"module 'cudaresolve' has no attribute {name!r}")
