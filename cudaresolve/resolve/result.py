"""A finished lock, ready for any writer."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from packaging.version import Version

from cudaresolve.catalog.catalog import Evidence
from cudaresolve.compat.package import Package
from cudaresolve.compat.report import Verdict
from cudaresolve.compat.rules import framework
from cudaresolve.index.files import File
from cudaresolve.index.settings import IndexOptions
from cudaresolve.metadata import Metadata
from cudaresolve.names import normalize
from cudaresolve.resolve.request import Dated
from cudaresolve.resolve.why import Ground
from cudaresolve.target.model import Target
from cudaresolve.versions import MajorMinor


@dataclass(frozen=True)
class Pin:
    """One package of a lock."""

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
    """What stands in the way of its newest release, where that was not the user's choice."""
    held_by: Ground | None = None
    editable: bool = False
    to_build: bool = False
    """True for a GPU package's source, admitted by --allow-build. Its kernels are not verified."""
    metadata: Metadata | None = field(default=None, repr=False)
    third_party: str | None = None
    """The index of rebuilds that it comes from, where it is not its maker's own build."""
    wheel: bytes | None = field(default=None, repr=False)
    """For a generated loader: the wheel itself, which has to be kept beside the lock."""

    @property
    def is_requested(self) -> bool:
        """Whether one of the user's own lines names it."""
        return any(source.startswith("-r ") for source in self.via)


class Change(NamedTuple):
    """One of the user's lines that `--relax` changed."""

    origin: str
    old: str
    new: str | None
    """What stands in its place. None where it is dropped."""
    name: str = ""


@dataclass(frozen=True)
class Lock:
    """Pinned, hashed packages that run on one target. It can be indexed by a project's name."""

    target: Target
    pins: tuple[Pin, ...]
    """Sorted by name. Any of conda's come first, in the order of their installation."""
    index: IndexOptions = field(default_factory=IndexOptions)
    """The index options that an installer needs, free of credentials."""
    pip_flags: tuple[str, ...] = ()
    """What pip needs beyond the file, such as --no-deps after an override."""
    notes: tuple[str, ...] = ()
    """What the lock relies on, and what was decided for the user."""
    relaxed: tuple[Change, ...] = ()
    build_limits: tuple[str, ...] = ()
    """The constraints that the tools which build its sdists need."""
    channels: tuple[str, ...] = ()
    """For a conda environment: the addresses of its channels."""
    kept: tuple[Package, ...] = ()
    """Installed packages that it relies on, and that no source offers."""
    date: Dated | None = None
    """The day whose releases were preferred, if the newest were not."""
    stand_ins: Mapping[str, str] = field(default_factory=dict)
    """Each required project that is left out, with the one that provides its modules."""

    @property
    def torch_cuda(self) -> MajorMinor | None:
        """The CUDA release that its torch is built for, whether that is pinned or kept."""
        packages = (*(pin.package for pin in self.pins), *self.kept)
        torch = next((package for package in packages if package.name == framework()), None)
        return (torch.toolkit or torch.cuda) if torch else None

    def __getitem__(self, name: str) -> Pin:
        return {pin.name: pin for pin in self.pins}[normalize(name)]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and normalize(name) in {pin.name for pin in self.pins}

    def __iter__(self) -> Iterator[Pin]:
        return iter(self.pins)
