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
from cudaresolve.compat.package import Package
from cudaresolve.compat.reasons import Kind, Reason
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
        return re.split("[<>=]", self.wheel or "")[0]


class Route(Enum):
    """How a binary gets a library."""

    SYSTEM = "system"
    WHEEL = "wheel"
    TORCH = "torch"
    """It has no way to find the library, but torch will have loaded it already."""
    NONE = "none"


class Link(NamedTuple):
    file: str
    library: Library
    route: Route
    called: bool
    """True where the package is known to run the library's code, and not just to link it."""


@cache
def libraries() -> list[Library]:
    return [
        Library(name, int(major), tuple(row["files"]), row.get("wheel"), row.get("folder"))
        for major, rows in data.table("libraries")["cuda"].items()
        for name, row in rows.items()
    ]


@cache
def library_for(file: str, cuda: int | None) -> Library | None:
    """Some files keep their name across CUDA majors, so the package's own major decides."""
    rows = [library for library in libraries() if file in library.files]
    return next((row for row in rows if row.cuda == cuda), rows[0] if rows else None)


def extends_torch(package: Package) -> bool:
    if not package.contents or package.contents.exports:
        return False
    own = package.contents.provides
    return bool(package.alternatives) or any(
        binary.imports or any(TORCH_LIBRARY.match(n) and n not in own for n in binary.needs)
        for binary in package.required
    )


def links(package: Package, target: Target, extra: Binary | None = None) -> list[Link]:
    """Those of its required binaries and of `extra`, and those that it loads at run time."""
    return _links(package, target.system_cuda, target.host.is_windows, extra)


@lru_cache(maxsize=1024)
def _links(package: Package, system: int | None, windows: bool, extra: Binary | None) -> list[Link]:
    if not package.contents:
        return []
    major = extra.toolkit[0] if extra and extra.toolkit else package.cuda and package.cuda[0]
    beside_torch = extends_torch(package)
    # A package's binaries share one process, so what one of them can load serves them all.
    reachable = {folder for binary in package.required for folder in binary.search}

    def route(library: Library) -> Route:
        if library.cuda == system:
            return Route.SYSTEM
        if library.wheel and (package.rules.finds_wheels or library.folder in reachable):
            return Route.WHEEL
        return Route.TORCH if beside_torch else Route.NONE

    found = {}
    for binary in [*package.required, *filter(None, [extra])]:
        for file in binary.needs:
            if library := library_for(file, major):
                found[file] = Link(file, library, route(library), False)
    for library in libraries():
        if library.name in package.rules.loads and library.cuda == major and not package.cpu_ok:
            for file in [f for f in library.files if f.endswith(".dll") == windows][:1]:
                found[file] = Link(file, library, route(library), True)
    return [link for link in found.values() if link.file not in package.contents.provides]


def unreachable(package: Package, target: Target) -> Iterator[Reason]:
    missing = [link for link in links(package, target) if link.route is Route.NONE]
    if missing:
        yield Reason(
            Kind.LIBRARY,
            f"needs {', '.join(link.file for link in missing)} from the system",
            ("it does not look in the folders that NVIDIA's wheels install to",),
            system_cuda=missing[0].library.cuda,
        )
