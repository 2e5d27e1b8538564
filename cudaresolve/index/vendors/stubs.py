"""Source distributions that hold no source, and download a wheel when they are built."""

from __future__ import annotations

import posixpath
import re
import tarfile

from cudaresolve import data
from cudaresolve.binaries.archive import Archive

MAX_STUB = 200_000
SCRIPTS = ("pyproject.toml", "setup.py")


def downloads_its_wheel(script: str) -> bool:
    """Whether the text of a pyproject.toml or a setup.py is that of a stub, or a placeholder."""
    tables = data.table("source-builds")["stubs"], data.table("sources")["placeholders"]
    return any(re.search(sign, script) for table in tables for sign in table["signs"])


def is_stub(archive: Archive) -> bool:
    """Whether an sdist is a stub. Nothing in it is run."""
    if archive.size() > MAX_STUB:
        return False
    try:
        with archive.open() as view, tarfile.open(fileobj=view, mode="r|gz") as sdist:
            for member in sdist:
                # Some have their files at the top, with no folder around them.
                *folders, name = posixpath.normpath(member.name).split("/")
                script = sdist.extractfile(member) if len(folders) < 2 and name in SCRIPTS else None
                if script and downloads_its_wheel(script.read(MAX_STUB).decode(errors="replace")):
                    return True
    except tarfile.TarError, EOFError, ValueError:
        pass  # Whatever it is, the reader of real source has the last word on it.
    return False
