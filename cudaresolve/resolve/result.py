"""A finished lock, ready for any writer."""

from __future__ import annotations

from dataclasses import dataclass, field

from packaging.version import Version

from cudaresolve.catalog.catalog import Evidence
from cudaresolve.compat.package import Package
from cudaresolve.compat.verdict import Verdict
from cudaresolve.index.files import File
from cudaresolve.index.settings import IndexOptions
from cudaresolve.target.model import Target


@dataclass(frozen=True)
class Pin:
    name: str
    version: Version
    files: tuple[File, ...]
    """The files that passed, best first. Each has its hash, unless it is a repository or folder."""
    source: str
    """The URL of the index, page or folder that lists them."""
    by_url: bool
    """True where an installer would not find the file from the name and version."""
    via: tuple[str, ...]
    """The files (as ``-r NAME``) and projects that require it."""
    extras: tuple[str, ...]
    package: Package = field(repr=False)
    verdict: Verdict
    evidence: Evidence | None = None
    """Set for a GPU package."""
    kernels: str | None = None
    """What its general modules hold, in words."""
    held_back: str | None = None
    """For a GPU package: what stands in the way of its newest release."""
    editable: bool = False
    to_build: bool = False
    """True for a GPU package's source, admitted by --allow-build. Its kernels are not verified."""


@dataclass(frozen=True)
class Lock:
    target: Target
    pins: tuple[Pin, ...]
    """Sorted by name."""
    index: IndexOptions = field(default_factory=IndexOptions)
    """The index options that an installer needs, free of credentials."""
    pip_flags: tuple[str, ...] = ()
    """What pip needs beyond the file, such as --no-deps after an override."""
    notes: tuple[str, ...] = ()
    """What the lock relies on, and what was decided for the user."""

    def __getitem__(self, name: str) -> Pin:
        return {pin.name: pin for pin in self.pins}[name]
