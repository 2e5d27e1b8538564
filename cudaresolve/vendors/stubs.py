"""Source distributions that hold no source, and download a wheel when they are built."""

from __future__ import annotations

import tarfile
from collections.abc import Collection

from cudaresolve import data
from cudaresolve.binaries.archive import Archive

MAX_STUB = 200_000


def is_stub(archive: Archive, backends: Collection[str]) -> bool:
    """By the build backend that it names. Nothing in it is run."""
    if archive.size() > MAX_STUB:
        return False
    try:
        with archive.open() as view, tarfile.open(fileobj=view, mode="r|gz") as sdist:
            for member in sdist:
                is_project = member.name.split("/")[1:] == ["pyproject.toml"]
                if is_project and (text := sdist.extractfile(member)):
                    project = data.parse_toml(text.read(MAX_STUB).decode())
                    return project["build-system"]["build-backend"] in backends
    except (tarfile.TarError, EOFError, ValueError, LookupError, TypeError):
        pass  # Whatever it is, the reader of real source has the last word on it.
    return False
