"""The files of one package to its `Contents`, whatever archive or folder they come from."""

from __future__ import annotations

import posixpath
import re
import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from cudaresolve.binaries import elf, fatbin, pe
from cudaresolve.binaries.facts import Binary, Code, Contents, Exports, Modules, checksum
from cudaresolve.binaries.linkage import TORCH_LIBRARY, Linkage
from cudaresolve.binaries.stream import Chunks, Cursor, Windows
from cudaresolve.errors import ArchiveError

MAGICS = (elf.MAGIC, pe.MAGIC, fatbin.MARKER)
"""A file that starts with none of these is of no interest, whatever its name."""

_HEAD = 4096
_BANNER = b"Cuda compilation tools, release "
# Wide on purpose: the curated rules decide which of these names matter.
_GPU_LIBRARY = re.compile(r"(lib)?(cu(?!rl|ps)|nv|nccl|npp|torch|c10)", re.IGNORECASE)


class ContentsReader:
    """Takes a package's files one at a time."""

    def __init__(self) -> None:
        self._binaries: list[Binary] = []
        self._defined: set[int] = set()
        self._torch_exports: set[int] = set()
        self._cubins: list[fatbin.Fatbin] = []

    def add(self, path: str, chunks: Iterator[bytes], again: Chunks) -> None:
        """Read the file installed at `path`. `again` is called only for an unusual layout."""
        head = b""
        while len(head) < _HEAD and (chunk := next(chunks, b"")):
            head += chunk
        if len(head) < 64 or not head.startswith(MAGICS):
            return
        try:
            self._add(path, head, chain([head], chunks), again)
        except ArchiveError as error:
            raise ArchiveError(f"{path}: {error.message}") from error
        except (struct.error, ValueError, LookupError) as error:
            raise ArchiveError(f"{path}: its loader tables are damaged") from error

    def _add(self, path: str, head: bytes, chunks: Iterator[bytes], again: Chunks) -> None:
        if head.startswith(fatbin.MARKER):
            self._binaries.append(_binary(path, list(fatbin.scan(Cursor(chunks)))))
            return
        kind = elf if head.startswith(elf.MAGIC) else pe
        if kind is elf and elf.is_cubin(head):
            code = fatbin.cubin_code(head)
            self._cubins.append(fatbin.Fatbin(0, (code,), False, fatbin.cubin_toolkit(head)))
            return
        if not kind.is_loadable(head):
            return
        file = Windows(again)
        kind.plan(head, file)
        cursor = Cursor(file.watch(chunks))
        if posixpath.basename(path).startswith("ptxas") and cursor.pass_over(_BANNER):
            release = fatbin.tool_release(_BANNER + cursor.read(8))
            self._binaries.append(Binary(path, toolkit=release))
            return
        fatbins = list(fatbin.scan(cursor))
        cursor.drain()
        linkage: Linkage = kind.read(file)
        loaded = [f for f in fatbins if not any(f.offset in part for part in linkage.unloaded)]
        self._link(_binary(path, loaded), linkage, lower=kind is pe)

    def _link(self, binary: Binary, linkage: Linkage, *, lower: bool) -> None:
        soname = binary.name.lower() if lower else linkage.soname
        needs = tuple(sorted(filter(_GPU_LIBRARY.match, linkage.needs)))
        defined = set(map(checksum, linkage.exports))
        self._defined |= defined
        if TORCH_LIBRARY.match(binary.name):
            self._torch_exports |= defined
        imports = linkage.imports
        if not any(map(TORCH_LIBRARY.match, needs)):
            imports = {symbol for symbol in imports if not symbol.startswith("torch_")}
        involved = needs or imports or _GPU_LIBRARY.match(binary.name)
        if binary.modules or (involved and not linkage.program):
            self._binaries.append(
                replace(
                    binary,
                    soname="" if soname == binary.name else soname,
                    needs=needs,
                    search=_outside_folders(binary.path, linkage.runpath) if needs else (),
                    imports=frozenset(imports),
                )
            )

    def finish(self) -> Contents:
        binaries = [
            replace(b, imports=frozenset(s for s in b.imports if checksum(s) not in self._defined))
            for b in self._binaries
        ]
        if self._cubins:
            binaries.append(_binary("*.cubin", self._cubins))
        exports = self._torch_exports
        return Contents(
            tuple(sorted(binaries, key=lambda binary: binary.path)),
            Exports(lambda: exports) if exports else None,
        )


def _binary(path: str, fatbins: list[fatbin.Fatbin]) -> Binary:
    counts = Counter((f.entries, f.stub) for f in fatbins)
    groups = [Modules(count, entries, stub) for (entries, stub), count in counts.items()]
    groups.sort(key=lambda g: (-g.count, g.stub, [Code.sort_key(code) for code in g.entries]))
    toolkits = Counter(f.toolkit for f in fatbins if f.toolkit)
    toolkit = max(toolkits, key=lambda release: (toolkits[release], release), default=None)
    return Binary(path, tuple(groups), toolkit=toolkit)


def _outside_folders(path: str, runpath: Iterable[str]) -> tuple[str, ...]:
    """The `$ORIGIN` folders that leave the binary's own folder, from the installation root."""
    here = posixpath.dirname(path)
    relative = (re.fullmatch(r"\$\{?ORIGIN\}?/(.*)", entry) for entry in runpath)
    folders = {posixpath.normpath(posixpath.join(here, found[1])) for found in relative if found}
    return tuple(sorted(f for f in folders - {here} if not f.startswith("..")))
