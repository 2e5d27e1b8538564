"""The CUDA libraries outside an environment's wheels: those that it needs, and those in its way."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from cudaresolve import data
from cudaresolve.audit.installed import headers
from cudaresolve.audit.installed.environment import Environment
from cudaresolve.audit.installed.survey import Installed
from cudaresolve.binaries.facts import Binary, Contents, Native
from cudaresolve.binaries.fatbin import tool_release
from cudaresolve.compat.links import Link, Route, links
from cudaresolve.compat.package import Package
from cudaresolve.compat.system import SystemNeed
from cudaresolve.target.model import Target

LD_CACHE = Path("/etc/ld.so.cache")
_TRUSTED = [("/usr/lib", "*-linux-gnu/"), ("/usr/lib64", ""), ("/usr/lib", ""), ("/lib64", "")]


class Shadow(NamedTuple):
    """A library that the loader takes in place of a wheel's."""

    owner: Installed
    name: str
    location: Path
    variable: str
    entries: tuple[str, ...]
    """The parts of `variable` that lead to copies older than the wheel's."""
    older: bool


def entries(variable: str) -> list[str]:
    """Split a variable such as LD_LIBRARY_PATH into its paths."""
    separators = "[: ]" if variable == "LD_PRELOAD" else os.pathsep
    return list(filter(None, re.split(separators, os.environ.get(variable, ""))))


class SystemLibraries:
    """Finds libraries as this machine's dynamic loader would."""

    def __init__(self, environment: Environment, installed: Sequence[Installed], target: Target):
        self._environment = environment
        self._installed = installed
        self._target = target
        # Another package's private copy, such as Triton's ptxas, is of no use to its neighbours.
        suppliers = (one for one in installed if _supplies(one.package))
        self._in_wheels = {name for one in suppliers for name in _contents(one).provides}

    @cached_property
    def _system(self) -> dict[str, Path]:
        cache = LD_CACHE.read_bytes() if LD_CACHE.exists() else b""
        paths = (Path(os.fsdecode(path)) for path in re.findall(rb"\0(/[^\0]+)", cache))
        return {path.name: path for path in paths if path.parent.name != "stubs"}

    def _find(self, name: str, one: Installed) -> Path | None:
        """Where the loader, or for a tool the shell, finds a file for this package."""
        on_path = sys.platform == "win32" or "." not in name
        folders = [Path(entry) for entry in entries("PATH" if on_path else "LD_LIBRARY_PATH")]
        if self._environment.is_conda:
            folders += [self._environment.prefix / f for f in ("lib", "bin", "Library/bin")]
        askers: list[Binary | Native] = [*one.package.required, *one.package.natives]
        for binary in askers:
            if name in binary.needs and (location := one.distribution.location_of(binary.path)):
                with headers.opened(location) as file:
                    own = file.linkage(symbols=False).runpath
                origin = str(location.parent)
                folders += [
                    Path(e.replace("${ORIGIN}", origin).replace("$ORIGIN", origin))
                    for e in own
                    if e
                ]
        found = (folder / name for folder in folders if os.path.isfile(folder / name))
        return next(found, self._system.get(name))

    def finds(self, need: SystemNeed, one: Installed) -> bool:
        """Whether a library that is not CUDA's is on this machine."""
        if self._find(need.name, one):
            return True
        # One that no system is known to have may be another package's, which loads it first.
        if not need.debian and need.name in self._library_names:
            return True
        # The loader also looks in these, whether or not ldconfig has been run.
        return any(any(Path(folder).glob(f"{inside}{need.name}")) for folder, inside in _TRUSTED)

    @cached_property
    def _library_names(self) -> set[str]:
        paths = (path for one in self._installed for path in one.distribution.files)
        return {path.rpartition("/")[2] for path in paths}

    def _find_tool(self, link: Link, one: Installed) -> Path | None:
        """A program of the system's toolkit, where that is of the package's own CUDA major."""
        toolkits = data.table("libraries")["system"]["toolkits"]
        places = [self._find(link.file, one), *(Path(t, "bin", link.file) for t in toolkits)]
        first = next((place for place in places if place and os.path.isfile(place)), None)
        release = tool_release(first.read_bytes()) if first else None
        return first if not release or release[0] == link.library.cuda else None

    def borrowed(self, one: Installed) -> dict[Link, Path]:
        """The libraries that no wheel gives this package, and that it finds on this machine."""
        found = {}
        for link in links(one.package, self._target):
            finds_wheel = link.route in (Route.WHEEL, Route.TORCH) and link.file in self._in_wheels
            if finds_wheel or link.route is Route.SYSTEM:
                continue
            if link.library.is_tool:
                location = self._find_tool(link, one)
            else:
                location = self._find(link.alias or link.file, one)
            if location:
                found[link] = location
        return found

    def shadows(self) -> Iterator[Shadow]:
        """Yield each of NVIDIA's libraries for which the loader would take another copy."""
        for one in self._installed:
            if not one.package.rules.promised:
                continue
            for binary in one.package.required:
                own = one.distribution.files.get(binary.path)
                if not own:
                    continue
                if shadow := self._shadow(one, binary.soname or binary.name, own.location):
                    yield shadow

    def _shadow(self, one: Installed, name: str, own: Path) -> Shadow | None:
        variable, copies = "LD_PRELOAD", _preloaded_copies(name)
        if not copies:
            variable, copies = "LD_LIBRARY_PATH", _copies_on_the_path(name)
            if not copies or self._pinned(name):
                return None
        first = next(iter(copies.values()))
        older = _is_older(first, one.package)
        if first.samefile(own) or (not older and first.stat().st_size == own.stat().st_size):
            return None
        harmful = tuple(entry for entry, place in copies.items() if _is_older(place, one.package))
        return Shadow(one, name, first, variable, harmful, older)

    def _pinned(self, name: str) -> bool:
        """Whether the wheel's copy comes first all the same: by an RPATH, or loaded by its path."""
        for one in self._installed:
            if _preloads(one.package, name):
                return True
            for binary in one.package.required:
                is_asker = name in binary.needs and binary.search
                if is_asker and (location := one.distribution.location_of(binary.path)):
                    with headers.opened(location) as file:
                        if file.has_rpath():
                            return True
        return False


def _contents(one: Installed) -> Contents:
    return one.package.contents or Contents()


def _supplies(package: Package) -> bool:
    """Whether other packages can use its CUDA libraries: it is one of NVIDIA's, or torch."""
    return package.rules.promised or bool(package.contents and package.contents.holds_torch)


def _preloads(package: Package, name: str) -> bool:
    return any(
        package.name == row["project"]
        and package.version >= Version(row["since"])
        and name.startswith(tuple(row["libraries"]))
        for row in data.table("symptoms")["preload"]
    )


def _preloaded_copies(name: str) -> dict[str, Path]:
    """The entries of LD_PRELOAD that are this library, under its name or a longer version."""
    copies = {}
    for entry in entries("LD_PRELOAD"):
        if f"{Path(entry).name}.".startswith(f"{name}.") and os.path.isfile(entry):
            copies[entry] = Path(entry)
    return copies


def _copies_on_the_path(name: str) -> dict[str, Path]:
    """The folders of LD_LIBRARY_PATH that hold this library, each with its copy."""
    copies = {}
    for entry in entries("LD_LIBRARY_PATH"):
        if os.path.isfile(Path(entry, name)):
            copies[entry] = Path(entry, name)
    return copies


def _is_older(location: Path, package: Package) -> bool:
    """NVIDIA's toolkits put a library's whole version in its name, as libcublas.so.12.1.0.26."""
    found = re.search(r"\.so\.(\d+)\.(\d+)", location.resolve().name)
    return bool(found and (int(found[1]), int(found[2])) < package.version.release[:2])


def with_borrowed(package: Package, borrowed: dict[Link, Path]) -> Package:
    """The package as if it held what it borrows. A path with a star overlaps no other package's."""
    if not (borrowed and package.contents):
        return package
    binaries = (*package.contents.binaries, *(Binary(f"*/{link.file}") for link in borrowed))
    return replace(package, contents=replace(package.contents, binaries=binaries))
