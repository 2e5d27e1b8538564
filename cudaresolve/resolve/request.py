"""What the user asks to have locked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from cudaresolve.index.files import Release, normalize


class Line(NamedTuple):
    """One requirement, and where the user wrote it."""

    requirement: Requirement
    file: str = "the command line"
    number: int | None = None
    hashes: frozenset[str] = frozenset()
    """If any are given, the sha256 digests of the only files that may be used."""

    @property
    def name(self) -> str:
        return normalize(self.requirement.name)

    @property
    def origin(self) -> str:
        return f"{self.file}:{self.number}" if self.number else self.file


@dataclass(frozen=True)
class Request:
    """All names are normalized. In `no_binary` and `only_binary`, ``:all:`` is every project."""

    requirements: tuple[Line, ...]
    constraints: tuple[Line, ...] = ()
    overrides: tuple[Line, ...] = ()
    """These replace whatever packages themselves ask of the same project."""
    direct: Mapping[str, Release] = field(default_factory=dict)
    """Projects given by URL or path, each with its only release."""
    editable: frozenset[str] = frozenset()
    """Those of `direct` that are installed with -e."""
    preferred: Mapping[str, Version] = field(default_factory=dict)
    """Earlier pins, which stay where they still fit."""
    pre: bool = False
    exclude_newer: str | None = None
    """An ISO 8601 time in UTC. Files uploaded at it or after it are left out."""
    strict: bool = False
    cpu_ok: frozenset[str] = frozenset()
    without: frozenset[str] = frozenset()
    """Projects left out even where a package requires them."""
    allow_build: frozenset[str] = frozenset()
    no_binary: frozenset[str] = frozenset()
    only_binary: frozenset[str] = frozenset()
