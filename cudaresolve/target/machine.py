"""The user's active Python, and this machine's platform."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from cudaresolve.binaries.facts import Release, parse_release
from cudaresolve.errors import InputError

_QUERY = (
    "import sys; print('%d.%d.%d' % sys.version_info[:3] + 't' * ('free-thread' in sys.version))"
)


def active_python() -> Path:
    """The interpreter that `python` starts in the user's shell, which may not be our own."""
    import shutil

    prefix = os.environ.get("VIRTUAL_ENV")
    folder = os.path.join(prefix, "Scripts" if os.name == "nt" else "bin") if prefix else None
    found = shutil.which("python", path=folder) or shutil.which("python") or shutil.which("python3")
    if not found:
        raise InputError(
            "there is no python on PATH", hints=["pass --python-version, such as 3.12"]
        )
    return Path(found)


def python_version(python: Path) -> str:
    """For example ``3.12.1``, or ``3.13.0t`` for a free-threaded build."""
    import subprocess

    try:
        command = [str(python), "-I", "-S", "-c", _QUERY]
        done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    except (OSError, subprocess.SubprocessError) as error:
        raise InputError(
            f"{python} does not report its version", hints=["pass --python-version, such as 3.12"]
        ) from error
    return done.stdout.strip()


def this_platform() -> str:
    if sys.platform == "win32":
        return "windows-" + os.environ.get("PROCESSOR_ARCHITECTURE", "AMD64").lower()
    return f"{sys.platform}-{os.uname().machine}"


def this_glibc() -> Release | None:
    """None on a system that has another C library."""
    try:
        return parse_release((os.confstr("CS_GNU_LIBC_VERSION") or "").split()[1])
    except (AttributeError, IndexError, OSError, ValueError):
        return None
