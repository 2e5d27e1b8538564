"""The CUDA release of the torch that a Python would import, read without importing it."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from cudaresolve import process
from cudaresolve.errors import InputError
from cudaresolve.versions import MajorMinor, major_minor

# The empty entry is the working folder, which a build does not import from.
_QUERY = (
    "import sys; sys.path[:] = filter(None, sys.path); import importlib.util, os;"
    " spec = importlib.util.find_spec('torch');"
    " sys.stdout.buffer.write(b'\\n' + os.fsencode(spec and spec.origin or ''))"
)


class InstalledTorch(NamedTuple):
    """The folder of an installed torch, and the CUDA release that it was built for."""

    folder: Path
    cuda: MajorMinor | None
    """None for a build that is not for CUDA."""


def installed_torch(python: Path) -> InstalledTorch | None:
    """Find the torch that `python` would import, or return None if it has none."""
    hint = "give torch's CUDA version with --torch-cuda, such as 12.6, or none"
    done = process.run([python, "-c", _QUERY], timeout=60)
    if not done.ok:
        raise InputError(f"{python} does not run as a Python", hints=[hint])
    if not (origin := done.output.rpartition("\n")[2]):
        return None
    path = Path(origin).with_name("version.py")
    try:
        text = path.read_text("utf-8")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}", hints=[hint]) from error
    found = re.search(r"^cuda\b[^=\n]*= *['\"](\d+\.\d+)", text, re.MULTILINE)
    return InstalledTorch(path.parent, major_minor(found[1]) if found else None)
