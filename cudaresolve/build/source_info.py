"""What is known of a source distribution without a build."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from cudaresolve.metadata import Metadata


class SourceInfo(NamedTuple):
    """What a source tree's files say, with none of its code run."""

    metadata: Metadata | None
    """None where only a build can tell."""
    has_cuda_source: bool
    sha256: str | None
    """None for a repository or a folder."""
    is_stub: bool = False
    """Whether its build downloads a wheel."""
    prebuilt: Sequence[str] = ()
    """The libraries and other compiled files that it carries."""
    build_requires: Sequence[str] = ()
    """The build tools that it names outright."""
    uses_torch: bool = False
    """Whether its build imports torch, as an extension's does."""

    imports: Sequence[str] = ()
    """The modules that its setup.py imports."""

    @classmethod
    def from_json(cls, row: Sequence[Any]) -> SourceInfo:
        """Take it back from the list that JSON makes of it."""
        return cls(row[0] and Metadata.from_json(row[0]), *row[1:])
