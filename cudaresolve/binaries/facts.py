"""What the reader finds in a package."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

Release = tuple[int, int]
"""A major and a minor number: a CUDA release, a PTX ISA version or a glibc version."""


def dotted(numbers: Iterable[int]) -> str:
    return ".".join(map(str, numbers))


def parse_release(text: str) -> Release:
    major, _, rest = text.partition(".")
    return int(major), int(rest.partition(".")[0] or 0)


class Code(NamedTuple):
    """One entry of a module: machine code (SASS) or PTX for one architecture."""

    arch: int
    suffix: str = ""
    """``a`` for one chip, ``f`` for one family, or empty."""
    isa: Release | None = None
    """The PTX ISA version. Machine code has none."""
    compression: str = ""
    """``lz4``, ``zstd`` or empty."""

    def __str__(self) -> str:
        return f"{'compute' if self.isa else 'sm'}_{self.arch}{self.suffix}"

    def sort_key(self) -> tuple[Release, int, str, str]:
        return self.isa or (0, 0), self.arch, self.suffix, self.compression


@dataclass(frozen=True)
class Modules:
    """The modules of one binary that have the same entries. A module is one fatbin."""

    count: int
    entries: tuple[Code, ...]
    stub: bool = False
    """True where no entry holds a kernel."""


@dataclass(frozen=True)
class Binary:
    """A library or program that holds GPU code, or is or links a CUDA or torch library."""

    path: str
    modules: tuple[Modules, ...] = ()
    soname: str = ""
    """Set only where it differs from the file's name."""
    needs: tuple[str, ...] = ()
    """The CUDA and torch libraries that the loader must find for it."""
    search: tuple[str, ...] = ()
    """The other folders on its RUNPATH, relative to the installation root."""
    toolkit: Release | None = None
    """The CUDA release that compiled most of its code. For ptxas, its own release."""
    imports: frozenset[str] = frozenset()
    """The torch symbols that it needs and that its own package does not define."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @cached_property
    def kernels(self) -> tuple[Modules, ...]:
        return tuple(group for group in self.modules if not group.stub)


def checksum(symbol: str) -> int:
    return zlib.crc32(symbol.encode())


class Exports:
    """The torch symbols that a package defines, as checksums that are loaded on first use."""

    def __init__(self, load: Callable[[], Iterable[int]]):
        self._load = load

    @cached_property
    def checksums(self) -> frozenset[int]:
        return frozenset(self._load())

    def missing(self, symbols: Iterable[str]) -> list[str]:
        return sorted(symbol for symbol in symbols if checksum(symbol) not in self.checksums)


@dataclass(frozen=True, eq=False)
class Contents:
    """Everything about one package file that bears on whether it runs on a GPU."""

    binaries: tuple[Binary, ...] = ()
    exports: Exports | None = field(default=None, repr=False)
    """Set for a package that holds torch's own libraries."""

    @cached_property
    def provides(self) -> frozenset[str]:
        """The names by which the loader can find this package's libraries."""
        return frozenset(n for b in self.binaries for n in (b.name, b.soname) if n)

    @property
    def has_kernels(self) -> bool:
        return any(binary.kernels for binary in self.binaries)
