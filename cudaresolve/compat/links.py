"""The CUDA libraries that a package needs from outside, and where it can get them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum
from functools import cache, lru_cache
from typing import NamedTuple

from cudaresolve import data
from cudaresolve.binaries.facts import Binary
from cudaresolve.binaries.linkage import TORCH_LIBRARY
from cudaresolve.compat.package import Package, matching
from cudaresolve.target.model import Target


class Library(NamedTuple):
    """One row of index_data/libraries.toml."""

    name: str
    cuda: int
    files: tuple[str, ...]
    wheel: str | None
    """A requirement for NVIDIA's wheel of it."""
    folder: str | None

    @property
    def project(self) -> str:
        """The name of NVIDIA's wheel."""
        return re.split("[<>=]", self.wheel or "")[0]

    @property
    def is_tool(self) -> bool:
        """Whether it is a program to run, and not a library to load."""
        return "." not in self.files[0]


class Route(Enum):
    """How a binary gets a library."""

    SYSTEM = "system"
    WHEEL = "wheel"
    """It finds NVIDIA's wheel by its own means."""
    TORCH = "torch"
    """It has no way to find the library, but torch will have loaded it already."""
    LOADER = "loader"
    """It has no way to find NVIDIA's wheel, so a loader has to load that first."""
    NONE = "none"


class Link(NamedTuple):
    """One library file that a package needs."""

    file: str
    library: Library
    route: Route
    called: bool
    """True where the package is known to run the library's code, and not just to link it."""
    alias: str | None = None
    """The name without a version by which the package opens it, which no wheel has."""


def loader_name(project: str) -> str:
    """The name of the generated wheel that loads a project's CUDA libraries."""
    return f"cudaresolve-loader-{project}"


def served_by(name: str) -> str | None:
    """The project whose libraries a wheel of this name loads, if it is such a loader."""
    start = loader_name("")
    return name.removeprefix(start) if name.startswith(start) else None


@cache
def libraries() -> list[Library]:
    """Every known library, in every CUDA major."""
    return [
        Library(name, int(major), tuple(row["files"]), row.get("wheel"), row.get("folder"))
        for major, rows in data.table("libraries")["cuda"].items()
        for name, row in rows.items()
    ]


@cache
def holders(file: str) -> list[Library]:
    """The libraries that have a file of this name. Some keep theirs across CUDA majors."""
    return [library for library in libraries() if file in library.files]


def library_for(file: str, cuda: int | None) -> Library | None:
    """The library that a package of this CUDA major means by a file's name."""
    rows = holders(file)
    return next((row for row in rows if row.cuda == cuda), rows[0] if rows else None)


@cache
def _symbol_patterns() -> dict[str, re.Pattern[str]]:
    return {name: re.compile(text) for name, text in data.table("libraries")["symbols"].items()}


def calls_into(binary: Binary, library: str) -> list[str]:
    """The functions that a binary needs from one library, or from the ``driver``."""
    pattern = _symbol_patterns().get(library.rstrip("0123456789"))
    return [symbol for symbol in binary.calls if pattern.match(symbol)] if pattern else []


def extends_torch(package: Package) -> bool:
    """Whether a package needs torch's libraries whatever it is used for."""
    if not package.contents or package.contents.holds_torch or package.is_managed:
        return False
    own = package.contents.provides
    return bool(package.alternatives) or any(
        binary.imports or any(TORCH_LIBRARY.match(n) and n not in own for n in binary.needs)
        for binary in package.required
    )


def links(package: Package, target: Target, extra: Binary | None = None) -> list[Link]:
    """Those of its required binaries and of `extra`, and those that it opens at run time."""
    return _links(package, target.system_cuda, target.host.is_windows, bool(target.gpus), extra)


@lru_cache(maxsize=1024)
def _links(
    package: Package, system: int | None, windows: bool, has_gpu: bool, extra: Binary | None
) -> list[Link]:
    if not package.contents or package.is_managed:
        return []
    major = _cuda_major(package, extra)
    binaries = [*package.required, extra] if extra else package.required
    found = _linked(package, binaries, major, system)
    if has_gpu and not package.cpu_ok:
        for library, alias in _opened(package, major):
            if file := _main_file(library, windows):
                route = _route_to_opened(package, binaries, library, file, alias, system)
                found[file] = Link(file, library, route, True, alias)
    return [link for link in found.values() if link.file not in package.contents.provides]


def _cuda_major(package: Package, extra: Binary | None) -> int | None:
    if extra and extra.toolkit:
        return extra.toolkit[0]
    return package.cuda[0] if package.cuda else None


def _main_file(library: Library, windows: bool) -> str | None:
    for file in library.files:
        if file.endswith(".dll") == windows:
            return file
    return None


def _linked(
    package: Package, binaries: list[Binary], major: int | None, system: int | None
) -> dict[str, Link]:
    """The libraries that the binaries need in order to load, by file name."""
    found = {}
    for file in dict.fromkeys(file for binary in binaries for file in binary.needs):
        if library := library_for(file, major):
            askers = [binary for binary in binaries if file in binary.needs]
            found[file] = Link(file, library, _route(package, library, askers, system), False)
    return found


def _route(package: Package, library: Library, askers: list[Binary], system: int | None) -> Route:
    """How a package gets a library that these of its binaries ask for by its full name."""
    if library.cuda == system:
        return Route.SYSTEM
    # Once one binary has loaded a library, the others in the process get that copy.
    on_runpath = any(library.folder in binary.search for binary in askers)
    if library.wheel and (package.rules.finds_wheels or on_runpath or library.is_tool):
        return Route.WHEEL
    if extends_torch(package):
        return Route.TORCH
    return Route.LOADER if library.wheel else Route.NONE


def _route_to_opened(
    package: Package,
    binaries: list[Binary],
    library: Library,
    file: str,
    alias: str | None,
    system: int | None,
) -> Route:
    """The same for one that it opens as it runs, by the name `alias` if that is given."""
    if alias and not library.wheel:
        return Route.NONE
    if alias and library.cuda != system:
        return Route.LOADER  # NVIDIA's wheels have no file under the bare name.
    opener = package.rules.quirks.opener
    askers = []
    for binary in binaries:
        names_it = not {file, alias}.isdisjoint([*binary.needs, *binary.opens])
        if names_it or (opener and matching(binary, [opener])):
            askers.append(binary)
    return _route(package, library, askers, system)


def _opened(package: Package, major: int | None) -> Iterator[tuple[Library, str | None]]:
    """The libraries that it opens by name: by its rules, or else by the names that it holds."""
    names = {name for binary in package.required if binary.kernels for name in binary.opens}
    core = data.table("libraries")["opened"]["core"]
    seen = set()
    for library in libraries():
        if library.cuda != major:
            continue
        bare = library.files[0].partition(".so")[0] + ".so"
        is_named = not names.isdisjoint(library.files)
        is_aliased = bare in names and not (is_named or package.rules.finds_wheels)
        if package.rules.curated:
            is_wanted = library.name in package.rules.loads
        else:
            # Two majors of cuDNN share a bare name, and only the first is taken for it.
            is_wanted = library.name in core and (is_named or (is_aliased and bare not in seen))
        if is_wanted:
            seen.add(bare)
            yield library, bare if is_aliased else None
