"""The user's active Python, and this machine's platform."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from cudaresolve.errors import InputError
from cudaresolve.versions import MajorMinor, dotted, major_minor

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
    """Ask an interpreter for its version: ``3.12.1``, or ``3.13.0t`` for a free-threaded build."""
    if os.path.realpath(python) == os.path.realpath(sys.executable):
        suffix = "t" if "free-thread" in sys.version else ""
        return dotted(sys.version_info[:3]) + suffix
    from cudaresolve import process

    done = process.run([python, "-I", "-S", "-c", _QUERY], timeout=60)
    if not done.ok:
        raise InputError(
            f"{python} does not report its version", hints=["pass --python-version, such as 3.12"]
        )
    return done.output.strip()


def this_platform() -> str:
    """This machine's system and processor, in the form of `--platform`."""
    if sys.platform == "win32":
        processor = os.environ.get("PROCESSOR_ARCHITECTURE", "AMD64").lower()
        return "windows-" + processor.replace("amd64", "x86_64")
    system = "macos" if sys.platform == "darwin" else sys.platform
    return f"{system}-{os.uname().machine}"


def this_macos() -> MajorMinor | None:
    """The release of macOS, or None on another system."""
    import platform

    release = platform.mac_ver()[0]
    return major_minor(release) if release else None


def this_glibc() -> MajorMinor | None:
    """None on a system that has another C library."""
    try:
        return major_minor((os.confstr("CS_GNU_LIBC_VERSION") or "").split()[1])
    except AttributeError, IndexError, OSError, ValueError:
        return None
