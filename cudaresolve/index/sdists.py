"""What a source distribution needs, and whether it compiles CUDA code."""

from __future__ import annotations

from typing import NamedTuple

from cudaresolve.binaries.archive import Archive
from cudaresolve.errors import UnfinishedError
from cudaresolve.index.files import File
from cudaresolve.index.metadata import Metadata


class SourceInfo(NamedTuple):
    metadata: Metadata
    has_cuda_source: bool
    sha256: str | None
    """None for a repository or a folder."""


def read_sdist(file: File, archive: Archive) -> SourceInfo:
    raise UnfinishedError(f"{file.filename} is source only, and only wheels can be locked")
