"""An installed distribution's files to its `Contents`, reading as little of them as is safe."""

from __future__ import annotations

import base64
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from cudaresolve._version import __version__
from cudaresolve.audit.installed import headers
from cudaresolve.audit.installed.distributions import LIBRARY_NAME, Distribution, NativeFile
from cudaresolve.audit.installed.environment import text_of
from cudaresolve.audit.installed.recognition import known_builds, tables_agree
from cudaresolve.binaries import elf
from cudaresolve.binaries.archive import LocalArchive
from cudaresolve.binaries.contents import (
    ContentsReader,
    is_own_cuda_source,
    may_matter,
    without_symbols,
)
from cudaresolve.binaries.facts import Binary, Contents, Exports, checksum
from cudaresolve.binaries.linkage import NVIDIA_LIBRARY, TORCH_LIBRARY
from cudaresolve.binaries.natives import ElfFile, summarise
from cudaresolve.build.loader import files_loaded_by, module_of
from cudaresolve.catalog import records
from cudaresolve.catalog.database import FORMAT
from cudaresolve.compat.links import library_for, served_by
from cudaresolve.compat.package import Package, matching
from cudaresolve.compat.rules import is_unread
from cudaresolve.errors import ArchiveError
from cudaresolve.metadata import Metadata
from cudaresolve.workspace import Workspace

# Linking, unlinking or unpacking an environment moves its files' change times one by one.
_SETTLING = 30 * 10**9


@dataclass(eq=False)
class Installed:
    """A distribution, with what its files hold and how they differ from what was installed."""

    distribution: Distribution
    package: Package
    """As its files are now."""
    published: Contents | None = None
    """What its wheel holds, where the database knows that."""
    replaced: list[str] = field(default_factory=list)
    """The files that differ from its RECORD."""
    missing: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    """Each file that is damaged or cannot be opened, with the reason."""

    @property
    def is_damaged(self) -> bool:
        """Whether any of its files has been replaced or deleted."""
        return bool(self.replaced or self.missing)

    @property
    def is_broken(self) -> bool:
        """Whether a file that it always needs is missing or cannot be read."""
        return any(map(self.depends_on, [*self.missing, *self.unreadable]))

    @property
    def links_gpu_code(self) -> bool:
        """Whether any of its binaries links one of CUDA's libraries, or torch's."""
        binaries = self.package.contents.binaries if self.package.contents else ()
        return any(
            library_for(name, None) or TORCH_LIBRARY.match(name)
            for b in binaries
            for name in b.needs
        )

    def depends_on(self, path: str) -> bool:
        """Whether a file of its wheel is needed whatever the package is used for."""
        whole = replace(self.package, contents=self.published or Contents((Binary(path),)))
        return any(
            binary.path == path for binary in [*whole.required, *whole.alternatives.values()]
        )


class Survey:
    """Reads the files of installed distributions.

    With `strict`, every file is read and hashed, whatever the database and the cache hold.
    """

    def __init__(self, workspace: Workspace, platform: str, strict: bool = False):
        self._workspace = workspace
        self._platform = platform
        self._strict = strict

    def read(self, distribution: Distribution, cpu_ok: bool = False) -> Installed:
        """Find out what a distribution's files hold, and which of them have changed."""
        package = Package(
            distribution.name,
            distribution.version,
            self._platform,
            Contents(),
            cpu_ok,
            distribution.metadata,
        )
        result = Installed(distribution, package)
        if served_by(distribution.name):
            # Its own small libraries only stand in for others, which its code has loaded by then.
            source = text_of(distribution.root / f"{module_of(distribution.name)}.py")
            result.package = replace(package, preloads=files_loaded_by(source))
            return result
        if not self._strict and is_unread(distribution.name):
            return result
        libraries, looks_plain = _libraries(distribution)
        if self._strict or not (looks_plain and self._is_listed_as_plain(distribution)):
            states = self._check_files(result)
            if not self._strict:
                self._recognise(result, states)
            contents = self._contents(result, states)
        else:
            contents = Contents()
        natives = summarise(libraries, {b.path for b in contents.binaries if b.kernels})
        result.package = replace(package, contents=replace(contents, natives=natives))
        return result

    def _is_listed_as_plain(self, distribution: Distribution) -> bool:
        """Installers do not record the index, so this alone does not show that it is."""
        plain = self._workspace.catalog.database.plain
        return distribution.name in plain and not distribution.built_here

    def _check_files(self, result: Installed) -> dict[NativeFile, os.stat_result]:
        """Note in `result` the files that have changed, and return the state of those there."""
        distribution, rules = result.distribution, result.package.rules
        states = {}
        # The rules spell paths as a wheel does, which they cannot for a program in bin/.
        programs = () if rules.curated else distribution.programs
        for file in (*distribution.files.values(), *programs):
            if matching(Binary(file.path), rules.unused):
                continue
            try:
                state = file.location.stat()
                if self._differs(file, state, distribution):
                    result.replaced.append(file.path)
                states[file] = state
            except FileNotFoundError:
                if LIBRARY_NAME.search(file.path):
                    result.missing.append(file.path)
            except (OSError, ArchiveError) as error:
                result.unreadable[file.path] = _cause(error)
        return states

    def _remembered(
        self, kind: str, file: NativeFile, state: os.stat_result, work: Callable[[], object]
    ) -> Any:
        """The result of `work` on a file, kept until anything about that file changes."""
        identity = (state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns)
        key, cache = ascii((__version__, FORMAT, kind, str(file.location))), self._workspace.cache
        stored = None if self._strict else cache.get("installed", key)
        if not stored or stored[0] != [*identity, file.path]:
            stored = [[*identity, file.path], work()]
            cache.put("installed", key, stored)
        return stored[1]

    def _differs(self, file: NativeFile, state: os.stat_result, owner: Distribution) -> bool:
        """Installers write RECORD last, so only a file that changed after it needs hashing."""
        if not (owner.info and file.digest.startswith("sha256=")):
            return False
        if file.size is not None and file.size != state.st_size:
            return True
        written, settled = owner.times
        touched = state.st_mtime_ns > written or state.st_ctime_ns > settled + _SETTLING
        if not (touched or self._strict):
            return False

        def digest() -> str:
            hashed = hashlib.sha256()
            for chunk in self._chunks(file, state):
                hashed.update(chunk)
            return hashed.hexdigest()

        actual = self._remembered("hash", file, state, digest)
        encoded = base64.urlsafe_b64encode(bytes.fromhex(actual)).decode().rstrip("=")
        # Some build tools write hexadecimal, or keep the padding.
        return file.digest.partition("=")[2].rstrip("=") not in (encoded, actual)

    def _recognise(self, result: Installed, unread: dict[NativeFile, os.stat_result]) -> None:
        """Take out of `unread` what the database knows."""
        distribution = result.distribution
        intact = {f.path: f for f in unread if f.digest and f.path not in result.replaced}
        for contents in known_builds(distribution, self._workspace.catalog.database):
            package = replace(result.package, contents=contents)
            listed = [(b, intact[b.path]) for b in contents.binaries if b.path in intact]
            odd = [b for b, file in listed if not tables_agree(b, file.location, package)]
            # Bindings differ a little from one Python to the next. Those are read; kernels decide.
            if not odd or (contents.has_kernels and not any(binary.modules for binary in odd)):
                result.published = contents
                for path in intact.keys() - {binary.path for binary in odd}:
                    del unread[intact[path]]
                return

    def _chunks(self, file: NativeFile, state: os.stat_result) -> Iterator[bytes]:
        with self._workspace.progress.reading(file.path, state.st_size) as advance:
            for chunk in LocalArchive(file.location).chunks():
                advance(len(chunk))
                yield chunk

    def _contents(self, result: Installed, unread: dict[NativeFile, os.stat_result]) -> Contents:
        published = result.published or Contents()
        gone = {*(file.path for file in unread), *result.missing, *result.unreadable}
        kept = [binary for binary in published.binaries if binary.path not in gone]
        loose = ContentsReader()
        read = self._read_files(result, unread, loose)
        fresh = [binary for part in read for binary in part.binaries]

        exports = published.exports
        if any(map(_exports_symbols, gone)) or any(b.imports or b.calls for b in fresh):
            fresh, exports = _linked(fresh, kept, result.distribution)
        if not result.published:
            _add_scripts(result.distribution, loose)
        rest = loose.finish()
        return _joined([published, *read, rest], [*kept, *fresh, *rest.binaries], exports)

    def _read_files(
        self, result: Installed, unread: dict[NativeFile, os.stat_result], loose: ContentsReader
    ) -> list[Contents]:
        """A file that cannot be read is noted in `result`, and the others are still read."""
        parts = []
        for file, state in unread.items():
            try:
                if part := self._read_file(file, state, loose, file.path in result.replaced):
                    parts.append(part)
            except IsADirectoryError:
                continue
            except (OSError, ArchiveError) as error:
                result.unreadable[file.path] = _cause(error).removeprefix(f"{file.path}: ")
        return parts

    def _read_file(
        self, file: NativeFile, state: os.stat_result, loose: ContentsReader, is_replaced: bool
    ) -> Contents | None:
        """What one file holds. Cubins and PTX files count together, so those go to `loose`."""
        with file.location.open("rb") as stream:
            head = stream.read(4096)
        is_cubin = head.startswith(elf.MAGIC) and len(head) >= 64 and elf.is_cubin(head)
        if is_cubin or file.path.endswith(".ptx"):
            chunks = LocalArchive(file.location).chunks
            loose.add(file.path, iter([head]) if is_cubin else chunks(), chunks)
        elif may_matter(file.path, head):
            return self._measure(file, state)
        elif is_replaced and LIBRARY_NAME.search(file.path):
            raise ArchiveError("it is not a library")
        return None

    def _measure(self, file: NativeFile, state: os.stat_result) -> Contents:
        def measure() -> dict[str, Any]:
            reader, chunks = ContentsReader(), self._chunks(file, state)
            reader.add(file.path, chunks, LocalArchive(file.location).chunks)
            record = records.Record("", "", 0, Metadata("", "", None, (), ()), reader.finish())
            return {**records.encode(record), "symbols": sorted(record.symbols)}

        row = self._remembered("contents", file, state, measure)
        symbols = {checksum(symbol): symbol for symbol in row["symbols"]}
        return records.decode(row, symbols.__getitem__, tuple).contents


def _libraries(distribution: Distribution) -> tuple[list[ElfFile], bool]:
    """Its Linux libraries by their headers, and whether no header shows any sign of CUDA."""
    libraries, looks_plain = [], True
    for file in distribution.files.values():
        if not LIBRARY_NAME.search(file.path):
            continue
        # A file that is missing or damaged has a finding of its own, where that matters.
        with suppress(ArchiveError), headers.opened(file.location) as opened:
            linkage = opened.linkage(symbols=False)
            if linkage.machine:
                libraries.append(ElfFile(file.path, opened.size, linkage))
            if looks_plain:
                links_cuda = any(map(NVIDIA_LIBRARY.match, linkage.needs))
                looks_plain = not (links_cuda or next(opened.modules(), None))
    return libraries, looks_plain


def _exports_symbols(path: str) -> bool:
    name = path.rpartition("/")[2]
    return bool(TORCH_LIBRARY.match(name) or NVIDIA_LIBRARY.match(name))


def _add_scripts(distribution: Distribution, reader: ContentsReader) -> None:
    """Its Python files show whether it compiles the CUDA source that it holds."""
    if any(map(is_own_cuda_source, distribution.paths)):
        for path in distribution.paths:
            if path.endswith(".py") and not path.endswith("setup.py"):
                reader.add_script(text_of(distribution.root / path).encode())


def _joined(parts: list[Contents], binaries: list[Binary], exports: Exports | None) -> Contents:
    return Contents(
        binaries=tuple(sorted(binaries, key=lambda binary: binary.path)),
        exports=exports,
        unjudged=tuple(path for part in parts for path in part.unjudged),
        compiles=any(part.compiles for part in parts),
        numpy_1=any(part.numpy_1 for part in parts),
    )


def _linked(
    fresh: list[Binary], kept: list[Binary], owner: Distribution
) -> tuple[list[Binary], Exports | None]:
    """Files are read one by one, so the symbols that they define for each other come after."""
    defined: set[str] = set()
    exports: set[str] = set()
    for binary in [*fresh, *kept]:
        if binary.path in owner.files and owner.files[binary.path].location.exists():
            with headers.opened(owner.files[binary.path].location) as file:
                linkage = file.linkage()
            defined |= linkage.exports
            if TORCH_LIBRARY.match(binary.name):
                exports |= linkage.exports
            (exports if NVIDIA_LIBRARY.match(binary.name) else defined).update(linkage.cuda_exports)
    linked = [without_symbols(binary, defined.__contains__) for binary in fresh]
    return linked, Exports(lambda: map(checksum, exports)) if exports else None


def _cause(error: OSError | ArchiveError) -> str:
    return error.message if isinstance(error, ArchiveError) else error.strerror or str(error)
