"""The files of one package to its `Contents`, whatever archive or folder they come from."""

from __future__ import annotations

import os
import posixpath
import re
import struct
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from cudaresolve import data
from cudaresolve.binaries import elf, fatbin, nested, pe
from cudaresolve.binaries.archive import LocalArchive
from cudaresolve.binaries.facts import Binary, Code, Contents, Exports, Form, Modules, checksum
from cudaresolve.binaries.fatbin import Fatbin
from cudaresolve.binaries.linkage import GPU_LIBRARY, NVIDIA_LIBRARY, TORCH_LIBRARY, Linkage
from cudaresolve.binaries.natives import ElfFile, summarise
from cudaresolve.binaries.stream import Chunks, Cursor, Windows
from cudaresolve.binaries.traces import Traces
from cudaresolve.errors import ArchiveError

MAX_DEPTH = 4
_HEAD = 4096
_PTX_HEAD = 64 << 10  # A licence can stand before the lines that name the target.
_OBJECTS = (b"!<arch>\n", b"\x64\x86")  # A static library, and an object file for Windows.
_PTX_STARTS = (b"//\n// Generated", b".version ")
_MAGICS = (
    elf.MAGIC,
    pe.MAGIC,
    fatbin.MARKER,
    fatbin.LTO_MARKER,
    *_OBJECTS,
    *_PTX_STARTS,
    *nested.MAGICS,
)
_BANNER = b"Cuda compilation tools, release "
_COMPILING = re.compile(
    rb"cpp_extension import[^\n(]{0,200}\b(load|load_inline|_jit_compile)\b"
    rb"|cpp_extension import \([^)]{0,400}\b(load|load_inline|_jit_compile)\b"
    rb"|cpp_extension\.(load|load_inline|_jit_compile)\(|['\"/]nvcc['\"]"
)


def may_matter(path: str, start: bytes) -> bool:
    """Whether a file may hold native or GPU code, going by its name and its first 16 bytes."""
    return start.startswith(_MAGICS) or path.endswith((".ptx", ".tar"))


def is_carried(path: str) -> bool:
    """Whether a file lies in a folder of examples, tests or other projects' code."""
    carried = data.table("source-builds")["carried"]["folders"]
    return any(folder.lower() in carried for folder in path.split("/")[:-1])


def is_own_cuda_source(path: str) -> bool:
    """Whether this is a .cu file of the project's own."""
    return path.endswith(".cu") and not is_carried(path)


def read_folder(root: Path, paths: Iterable[str] | None = None) -> Contents:
    """Read the files at `paths` below `root`, or by default all that are not hidden."""
    reader = ContentsReader()
    for path in files_below(root) if paths is None else paths:
        if (file := root / path).is_file() and not file.is_symlink():
            archive = LocalArchive(file)
            with archive.open() as stream:
                wanted = may_matter(path, stream.read(16))
            if wanted:
                reader.add(path, archive.chunks(), archive.chunks)
    return reader.finish()


def files_below(root: Path) -> Iterator[str]:
    """Yield the path of each file below `root`, leaving out hidden folders and environments."""
    for parent, folders, files in os.walk(root):
        folders[:] = sorted(
            name
            for name in folders
            if name[0] != "." and not os.path.exists(os.path.join(parent, name, "pyvenv.cfg"))
        )
        inside = Path(parent).relative_to(root)
        yield from ((inside / name).as_posix() for name in sorted(files))


class ContentsReader:
    """Takes a package's files one at a time, and gathers what they hold."""

    def __init__(self) -> None:
        self._binaries: list[Binary] = []
        self._elf_files: list[ElfFile] = []
        self._defined: set[int] = set()
        self._exports: set[int] = set()
        self._cubins: list[Fatbin] = []
        self._ptx_files: list[Fatbin] = []
        self._unjudged: set[str] = set()
        self._compiles = self._numpy_1 = False

    def add_script(self, text: bytes) -> None:
        """Read a Python file of a package that also holds CUDA source."""
        if b"cpp_extension" in text or b"nvcc" in text:
            self._compiles = self._compiles or bool(_COMPILING.search(text))

    def add(self, path: str, chunks: Iterator[bytes], again: Chunks, depth: int = 0) -> None:
        """Read the file installed at `path`. `again` is called only for an unusual layout."""
        head, wanted = b"", _PTX_HEAD if path.endswith(".ptx") else _HEAD
        while len(head) < wanted and (chunk := next(chunks, b"")):
            head += chunk
        whole = chain([head], chunks)
        if nested.is_nested(head):
            if depth >= MAX_DEPTH:
                raise ArchiveError(f"{path} is nested past the limit of {MAX_DEPTH} archives")
            installed = len(self._elf_files)
            nested.visit(path, whole, lambda inner, read: self.add(inner, read(), read, depth + 1))
            del self._elf_files[installed:]  # No import loads a library from inside an archive.
            return
        if len(head) < 64 or not may_matter(path, head):
            return
        try:
            self._add(path, head, whole, again)
        except ArchiveError as error:
            raise ArchiveError(f"{path}: {error.message}") from error
        except (struct.error, ValueError, LookupError) as error:
            raise ArchiveError(f"{path}: its loader tables are damaged") from error

    def _add(self, path: str, head: bytes, chunks: Iterator[bytes], again: Chunks) -> None:
        is_elf = head.startswith(elf.MAGIC)
        if head.startswith(fatbin.MARKER):
            self._add_fatbins(path, chunks, Form.LOADED)
        elif is_elf and elf.is_cubin(head):
            code = fatbin.cubin_code(head)
            self._cubins.append(Fatbin(0, (code,), False, fatbin.cubin_toolkit(head)))
        elif head.startswith(_OBJECTS) or (is_elf and not elf.is_loadable(head)):
            self._add_fatbins(path, chunks, Form.OBJECT)
        elif is_elf or (head.startswith(pe.MAGIC) and pe.is_loadable(head)):
            self._add_native(path, head, chunks, again)
        elif stated := fatbin.ptx_code(head):
            self._ptx_files.append(Fatbin(0, (stated,), False))
        elif head.startswith(fatbin.LTO_MARKER) or path.endswith(".ptx"):
            self._unjudged.add(path)

    def _add_fatbins(self, path: str, chunks: Iterator[bytes], form: Form) -> None:
        found = list(fatbin.scan(Cursor(chunks)))
        starts_damaged = form is Form.LOADED and found and not found[0].entries
        if starts_damaged or any(module.unreadable for module in found):
            self._unjudged.add(path)
        if modules := [module for module in found if module.entries]:
            self._binaries.append(_binary(path, modules, form))

    def _add_native(self, path: str, head: bytes, chunks: Iterator[bytes], again: Chunks) -> None:
        kind = elf if head.startswith(elf.MAGIC) else pe
        file, traces = Windows(again), Traces(windows=kind is pe)
        kind.plan(head, file)
        cursor = Cursor(traces.watch(file.watch(chunks)))
        if posixpath.basename(path).startswith("ptxas") and cursor.pass_over(_BANNER):
            release = fatbin.tool_release(_BANNER + cursor.read(8))
            self._binaries.append(Binary(path, toolkit=release))
            return
        # A library's text lies before its GPU code, so its sign has gone by when its modules come.
        is_nvidias_own = NVIDIA_LIBRARY.match(posixpath.basename(path))
        found = []
        for module in fatbin.scan(cursor, None if is_nvidias_own else traces.signs):
            found.append(module)
            if not module.stub:
                traces.wants_modules = False
        cursor.drain()
        linkage: Linkage = kind.read(file)
        if kind is elf:
            tables = replace(linkage, imports=set(), exports=set(), cuda_exports=set())
            self._elf_files.append(ElfFile(path, file.size, tables))
        self._numpy_1 |= traces.numpy_1
        binary = self._gpu_code(path, found, traces, linkage)
        self._link(binary, linkage, traces.names, windows=kind is pe)

    def _gpu_code(self, path: str, found: list[Fatbin], traces: Traces, linkage: Linkage) -> Binary:
        """What a library holds: its fatbins, or failing those its bare or unlinked code."""
        loaded = [module for module in found if not _within(module.offset, linkage.unloaded)]
        if any(_is_lost(module, linkage) for module in loaded):
            self._unjudged.add(path)
        if traces.wants_modules and (bare := self._bare_code(path, found, traces, linkage)):
            return _binary(path, bare, Form.RAW)
        if modules := [module for module in loaded if module.entries]:
            return _binary(path, modules)
        unlinked = [module for module in found if module.entries]
        return _binary(path, unlinked, Form.OBJECT if unlinked else Form.LOADED)

    def _bare_code(
        self, path: str, found: list[Fatbin], traces: Traces, linkage: Linkage
    ) -> list[Fatbin]:
        """The cubins and PTX that lie outside every fatbin. LTO IR there cannot be judged."""
        spans = [*linkage.fatbin_sections, *(range(m.offset, m.offset + m.size) for m in found)]
        if not all(_within(offset, spans) for offset in traces.lto_offsets):
            self._unjudged.add(path)
        return [module for module in traces.modules if not _within(module.offset, spans)]

    def _link(self, binary: Binary, linkage: Linkage, named: set[str], *, windows: bool) -> None:
        soname = binary.name.lower() if windows else linkage.soname
        needs = tuple(sorted(filter(GPU_LIBRARY.match, linkage.needs)))
        named = set(map(str.lower, named)) if windows else named
        opens = tuple(sorted(named - {*linkage.needs, soname, binary.name}))
        self._defined.update(map(checksum, linkage.exports))
        if TORCH_LIBRARY.match(binary.name):
            self._exports.update(map(checksum, linkage.exports))
        elif NVIDIA_LIBRARY.match(binary.name):
            # A bundled copy serves only the binaries that link it, so their calls stay on record.
            self._exports.update(map(checksum, linkage.cuda_exports))
        else:
            self._defined.update(map(checksum, linkage.cuda_exports))
        imports = linkage.imports
        if not any(map(TORCH_LIBRARY.match, needs)):
            imports = {symbol for symbol in imports if not symbol.startswith("torch_")}
        involved = needs or imports or opens or GPU_LIBRARY.match(binary.name)
        if binary.modules or (involved and not linkage.program):
            self._binaries.append(
                replace(
                    binary,
                    soname="" if soname == binary.name else soname,
                    needs=needs,
                    search=_outside_folders(binary.path, linkage.runpath),
                    imports=frozenset(imports),
                    calls=frozenset(linkage.calls),
                    opens=opens,
                )
            )

    def finish(self) -> Contents:
        """Return what all the files hold, less the symbols that they define for each other."""
        binaries = [
            without_symbols(b, lambda name: checksum(name) in self._defined) for b in self._binaries
        ]
        if self._cubins:
            binaries.append(_binary("*.cubin", self._cubins))
        if self._ptx_files:
            binaries.append(_binary("*.ptx", self._ptx_files, Form.RAW))
        exports = self._exports
        return Contents(
            binaries=tuple(sorted(binaries, key=lambda binary: binary.path)),
            exports=Exports(lambda: exports) if exports else None,
            unjudged=tuple(sorted(self._unjudged)),
            compiles=self._compiles,
            numpy_1=self._numpy_1,
            natives=summarise(self._elf_files, {b.path for b in binaries if b.kernels}),
        )


def without_symbols(binary: Binary, is_defined: Callable[[str], bool]) -> Binary:
    """A binary less the symbols that another file of its own package defines."""

    def foreign(symbols: frozenset[str]) -> frozenset[str]:
        return frozenset(symbol for symbol in symbols if not is_defined(symbol.partition("@")[0]))

    return replace(binary, imports=foreign(binary.imports), calls=foreign(binary.calls))


def _is_lost(module: Fatbin, linkage: Linkage) -> bool:
    """Whether this is real GPU code of which no entry could be read."""
    is_real = module.unreadable or _within(module.offset, linkage.fatbin_sections)
    return is_real and not module.entries


def _within(offset: int, spans: list[range]) -> bool:
    return any(offset in span for span in spans)


def _binary(path: str, fatbins: list[Fatbin], form: Form = Form.LOADED) -> Binary:
    counts = Counter((f.entries, f.stub, f.library) for f in fatbins)
    groups = [Modules(count, *kind) for kind, count in counts.items()]
    groups.sort(key=lambda g: (-g.count, g.stub, list(map(Code.sort_key, g.entries)), g.library))
    toolkits = Counter(f.toolkit for f in fatbins if f.toolkit)
    toolkit = max(toolkits, key=lambda release: (toolkits[release], release), default=None)
    return Binary(path, tuple(groups), toolkit=toolkit, form=form)


def _outside_folders(path: str, runpath: Iterable[str]) -> tuple[str, ...]:
    """The `$ORIGIN` folders that leave the binary's own package, from the installation root."""
    here = posixpath.dirname(path)
    relative = (re.fullmatch(r"\$\{?ORIGIN\}?/(.*)", entry) for entry in runpath)
    folders = {posixpath.normpath(posixpath.join(here, found[1])) for found in relative if found}
    # Bazel leaves hundreds of folders from its own build on the path.
    return tuple(sorted(f for f in folders - {here} if f[:2] != ".." and "_solib_" not in f))
