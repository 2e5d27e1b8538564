"""What a package's Linux libraries ask of the system, whether or not they hold GPU code."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from cudaresolve import data
from cudaresolve.binaries.facts import Native
from cudaresolve.binaries.linkage import GPU_LIBRARY, Linkage
from cudaresolve.dependencies import reach

# Every system that can run pip's wheels has these: glibc's parts, the C++ runtime, zlib and Python.
_ALWAYS_THERE = re.compile(
    r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|util|resolv|anl|gcc_s|stdc\+\+|z|python3.*))\.so"
)


class ElfFile(NamedTuple):
    """One library or program, with its loader tables."""

    path: str
    size: int
    linkage: Linkage

    @property
    def name(self) -> str:
        """The file's name, without its folders."""
        return posixpath.basename(self.path)


def summarise(files: Iterable[ElfFile], with_kernels: Collection[str] = ()) -> tuple[Native, ...]:
    """One entry for each library that is loaded for its own sake, most important first.

    A library that is only there because another links it counts as a part of that one. Those whose
    paths are in `with_kernels` get an entry in any case, since rules and verdicts name them.
    """
    usable = _for_one_processor(list(files))
    links = _Links(usable)
    libraries = [f for f in usable if not f.linkage.program or f.path in with_kernels]
    # A wheel cannot hold links, so a library often comes under several names. All are one part.
    parts = {name for file in libraries for name in file.linkage.needs}
    weighed = []
    for file in libraries:
        is_part = file.name in parts or file.linkage.soname in parts
        if is_part and not (file.linkage.is_module or file.path in with_kernels):
            continue
        closure = links.closure(file)
        weight = sum(member.size for member in closure)
        native = _native(file, closure, links)
        weighed.append((not native.is_module, -weight, native))
    return tuple(
        native for _, _, native in sorted(weighed, key=lambda row: (*row[:2], row[2].path))
    )


class _Links:
    """Which of a package's own files each of its libraries links."""

    def __init__(self, files: list[ElfFile]):
        self._by_path = {file.path: file for file in files}
        self._by_name = {file.linkage.soname: file for file in files}
        self._by_name |= {file.name: file for file in files}

    def find(self, name: str, asker: ElfFile) -> ElfFile | None:
        """The package's own copy of a library, if that is the one which gets loaded.

        A package may load its own libraries by any means. But a copy of one of the system's, off
        the asker's search path, is a spare, as Open3D's libGL for rendering in software is.
        """
        held = self._by_name.get(name)
        if not (held and asker.linkage.runpath):
            return held
        if name not in data.table("system")["libraries"]["debian"]:
            return held
        origin = posixpath.dirname(asker.path) or "."
        for entry in asker.linkage.runpath:
            folder = entry.replace("${ORIGIN}", origin).replace("$ORIGIN", origin)
            if copy := self._by_path.get(posixpath.normpath(f"{folder}/{name}")):
                return copy
        return None

    def closure(self, file: ElfFile) -> list[ElfFile]:
        """A file, and all of the package's own that are loaded with it."""

        def linked_by(path: str) -> list[str]:
            asker = self._by_path[path]
            found = (self.find(name, asker) for name in asker.linkage.needs)
            return [held.path for held in found if held]

        return [self._by_path[path] for path in reach([file.path], linked_by)]


def _for_one_processor(files: list[ElfFile]) -> list[ElfFile]:
    """Some packages carry a copy of a library for each processor. The commonest is taken."""
    machines = Counter(file.linkage.machine for file in files)
    usual = max(machines, key=lambda machine: (machines[machine], -machine), default=None)
    return [file for file in files if file.linkage.machine == usual]


def _native(file: ElfFile, closure: list[ElfFile], links: _Links) -> Native:
    """What a library and all that it links within its package ask for together."""
    tables = [member.linkage for member in closure]
    outside = set()
    for member in closure:
        for name in member.linkage.needs:
            is_elsewhere = _ALWAYS_THERE.match(name) or GPU_LIBRARY.match(name)
            if not (is_elsewhere or links.find(name, member)):
                outside.add(name)
    stacks = sorted(member.name for member in closure if member.linkage.executable_stack)
    return Native(
        path=file.path,
        is_module=file.linkage.is_module,
        needs=tuple(sorted(outside)),
        glibc=max((table.glibc for table in tables if table.glibc), default=None),
        glibcxx=max((table.glibcxx for table in tables if table.glibcxx), default=None),
        executable_stack=stacks[0] if stacks else "",
    )
