"""What the reader finds in a package."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from cudaresolve.binaries.linkage import TORCH_LIBRARY
from cudaresolve.versions import MajorMinor


class Code(NamedTuple):
    """One entry of a module: machine code (SASS), PTX or LTO IR for one architecture."""

    arch: int
    suffix: str = ""
    """``a`` for one chip, ``f`` for one family, or empty."""
    isa: MajorMinor | None = None
    """The PTX ISA version. Only PTX has one."""
    compression: str = ""
    """``lz4``, ``zstd`` or empty."""
    lto: bool = False
    """True for the intermediate code that nvJitLink compiles at run time."""

    def __str__(self) -> str:
        kind = "lto" if self.lto else "compute" if self.isa else "sm"
        return f"{kind}_{self.arch}{self.suffix}"

    def sort_key(self) -> tuple[bool, MajorMinor, int, str, str]:
        """Order machine code before PTX, and PTX before LTO IR."""
        return self.lto, self.isa or (0, 0), self.arch, self.suffix, self.compression


@dataclass(frozen=True)
class Modules:
    """The modules of one binary that have the same entries. A module is one fatbin."""

    count: int
    entries: tuple[Code, ...]
    stub: bool = False
    """True where no entry holds a kernel."""
    library: str = ""
    """The library of NVIDIA's that they came from, where one was linked in statically."""


class Form(StrEnum):
    """How a binary carries its GPU code."""

    LOADED = ""
    """As fatbins or cubins, which nvcc's own start-up code or the program hands to the driver."""
    RAW = "raw"
    """As PTX files, or as bare cubins or PTX among a library's data."""
    OBJECT = "object"
    """In an object file or a static library, which only a linker reads."""


@dataclass(frozen=True)
class Binary:
    """A library or program that holds GPU code, or is, links or opens a CUDA or torch library."""

    path: str
    modules: tuple[Modules, ...] = ()
    soname: str = ""
    """Set only where it differs from the file's name."""
    needs: tuple[str, ...] = ()
    """The CUDA and torch libraries that the loader must find for it."""
    search: tuple[str, ...] = ()
    """The other folders on its RUNPATH, relative to the installation root."""
    toolkit: MajorMinor | None = None
    """The CUDA release that compiled most of its code. For ptxas, its own release."""
    imports: frozenset[str] = frozenset()
    """The torch symbols that it needs and that its own package does not define."""
    calls: frozenset[str] = frozenset()
    """Likewise the functions of the driver and of CUDA's libraries, as NAME or NAME@VERSION."""
    opens: tuple[str, ...] = ()
    """The CUDA libraries that it does not link but names, as it would to open them."""
    form: Form = Form.LOADED

    @property
    def name(self) -> str:
        """The file's name, without its folders."""
        return self.path.rpartition("/")[2]

    @cached_property
    def kernels(self) -> tuple[Modules, ...]:
        """The modules that are not empty."""
        return tuple(group for group in self.modules if not group.stub)


class Native(NamedTuple):
    """What one Linux library, with all that it links within its package, asks of the system."""

    path: str
    is_module: bool = False
    """Whether Python can import it."""
    needs: tuple[str, ...] = ()
    """The libraries from outside its package, apart from CUDA's and those that every system has."""
    glibc: MajorMinor | None = None
    """The newest version of glibc's symbols that it needs."""
    glibcxx: int | None = None
    """Likewise for libstdc++: the N of ``GLIBCXX_3.4.N``."""
    executable_stack: str = ""
    """The name of a file among them that asks for one."""

    @property
    def name(self) -> str:
        """The file's name, without its folders."""
        return self.path.rpartition("/")[2]


def checksum(symbol: str) -> int:
    """The number that stands for a symbol in a table of exports."""
    return zlib.crc32(symbol.encode())


class Exports:
    """The torch and CUDA symbols that a package defines, as checksums loaded on first use."""

    def __init__(self, load: Callable[[], Iterable[int]]):
        self._load = load

    @cached_property
    def checksums(self) -> frozenset[int]:
        """The checksum of each symbol, with its version where it has one."""
        return frozenset(self._load())

    def missing(self, symbols: Iterable[str]) -> list[str]:
        """Those of `symbols` that the loader would not find here."""
        return sorted(symbol for symbol in symbols if not self._defines(symbol))

    def _defines(self, symbol: str) -> bool:
        # The loader takes a definition that has no version for any version.
        name = symbol.partition("@")[0]
        return any(checksum(spelling) in self.checksums for spelling in (symbol, f"{name}@"))


@dataclass(frozen=True, eq=False)
class Contents:
    """Everything about one package file that bears on whether it runs on a GPU."""

    binaries: tuple[Binary, ...] = ()
    exports: Exports | None = field(default=None, repr=False)
    """Set for a package that holds torch's libraries, or NVIDIA's."""
    unjudged: tuple[str, ...] = ()
    """The files that hold GPU code in a form whose architectures cannot be read."""
    compiles: bool = False
    """Whether it holds CUDA source, and Python code that hands source to a compiler."""
    numpy_1: bool = False
    """Whether it has an extension that knows only the C interface of NumPy 1."""
    natives: tuple[Native, ...] = ()
    """Its Linux libraries of every kind: first those that Python imports, largest first."""

    @cached_property
    def provides(self) -> frozenset[str]:
        """The names by which the loader can find this package's libraries."""
        return frozenset(n for b in self.binaries for n in (b.name, b.soname) if n)

    @cached_property
    def holds_torch(self) -> bool:
        """Whether torch's own libraries are in it, with their symbols."""
        return bool(self.exports) and any(map(TORCH_LIBRARY.match, self.provides))

    @property
    def has_kernels(self) -> bool:
        """Whether any of its binaries holds GPU code."""
        return any(binary.kernels for binary in self.binaries)
