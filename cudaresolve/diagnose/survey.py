"""An installed distribution's files to its `Contents`, reading as little of them as is safe."""

from __future__ import annotations

import base64
import hashlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from cudaresolve import __version__
from cudaresolve.binaries import elf
from cudaresolve.binaries.archive import LocalArchive
from cudaresolve.binaries.contents import MAGICS, ContentsReader
from cudaresolve.binaries.facts import Binary, Contents, Exports, checksum
from cudaresolve.binaries.linkage import TORCH_LIBRARY
from cudaresolve.catalog import records
from cudaresolve.compat.links import library_for
from cudaresolve.compat.package import Package, matching
from cudaresolve.compat.rules import need_not_be_read
from cudaresolve.diagnose import headers
from cudaresolve.diagnose.distributions import LIBRARY_NAME, Distribution, NativeFile
from cudaresolve.diagnose.recognition import known_builds, tables_agree
from cudaresolve.errors import ArchiveError
from cudaresolve.index.metadata import Metadata
from cudaresolve.workspace import Workspace

# Linking, unlinking or unpacking an environment moves its files' change times one by one.
_SETTLING = 30 * 10**9


@dataclass(eq=False)
class Installed:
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
        return bool(self.replaced or self.missing)

    @property
    def is_broken(self) -> bool:
        return any(map(self.depends_on, [*self.missing, *self.unreadable]))

    @property
    def links_gpu_code(self) -> bool:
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
    """With `strict`, every file is read and hashed, whatever the database and the cache hold."""

    def __init__(self, workspace: Workspace, platform: str, strict: bool = False):
        self._workspace = workspace
        self._platform = platform
        self._strict = strict

    def read(self, distribution: Distribution, cpu_ok: bool = False) -> Installed:
        package = Package(
            distribution.name, distribution.version, self._platform, Contents(), cpu_ok
        )
        result = Installed(distribution, package)
        if need_not_be_read(package.name) and not (self._strict or distribution.built_here):
            return result
        states: dict[NativeFile, os.stat_result] = {}
        for file in distribution.files.values():
            if matching(Binary(file.path), package.rules.unused):
                continue
            try:
                states[file] = file.location.stat()
                if self._differs(file, states[file], distribution):
                    result.replaced.append(file.path)
            except FileNotFoundError:
                result.missing += [file.path] * bool(LIBRARY_NAME.search(file.path))
            except (OSError, ArchiveError) as error:
                states.pop(file, None)
                result.unreadable[file.path] = _cause(error)
        if not self._strict:
            self._recognise(result, states)
        result.package = replace(package, contents=self._contents(result, states))
        return result

    def _remembered(
        self, kind: str, file: NativeFile, state: os.stat_result, work: Callable[[], object]
    ) -> Any:
        """The result of `work` on a file, kept until anything about that file changes."""
        identity = (state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns)
        key, cache = ascii((__version__, kind, str(file.location))), self._workspace.cache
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
        fresh: list[Binary] = []
        cubins = ContentsReader()
        for file, state in unread.items():
            try:
                with file.location.open("rb") as stream:
                    head = stream.read(4096)
                if head.startswith(elf.MAGIC) and len(head) >= 64 and elf.is_cubin(head):
                    cubins.add(file.path, iter([head]), LocalArchive(file.location).chunks)
                elif head.startswith(MAGICS):
                    fresh += self._measure(file, state)
                elif file.path in result.replaced and LIBRARY_NAME.search(file.path):
                    raise ArchiveError("it is not a library")
            except IsADirectoryError:
                continue
            except (OSError, ArchiveError) as error:
                result.unreadable[file.path] = _cause(error).removeprefix(f"{file.path}: ")
        exports = published.exports
        names = (path.rpartition("/")[2] for path in gone)
        if any(binary.imports for binary in fresh) or any(map(TORCH_LIBRARY.match, names)):
            fresh, exports = _linked(fresh, kept, result.distribution)
        binaries = sorted(chain(kept, fresh, cubins.finish().binaries), key=lambda b: b.path)
        return Contents(tuple(binaries), exports)

    def _measure(self, file: NativeFile, state: os.stat_result) -> tuple[Binary, ...]:
        def measure() -> dict[str, Any]:
            reader, chunks = ContentsReader(), self._chunks(file, state)
            reader.add(file.path, chunks, LocalArchive(file.location).chunks)
            record = records.Record("", "", 0, Metadata("", "", None, (), ()), reader.finish())
            return {**records.encode(record), "symbols": sorted(record.symbols)}

        row = self._remembered("contents", file, state, measure)
        symbols = {checksum(symbol): symbol for symbol in row["symbols"]}
        return records.decode(row, symbols.__getitem__, tuple).contents.binaries


def _linked(
    fresh: list[Binary], kept: list[Binary], owner: Distribution
) -> tuple[list[Binary], Exports | None]:
    """Files are read one by one, so the symbols that they define for each other come after."""
    defined: set[str] = set()
    exports: set[str] = set()
    for binary in [*fresh, *kept]:
        if binary.path in owner.files and owner.files[binary.path].location.exists():
            with headers.opened(owner.files[binary.path].location) as file:
                symbols = file.linkage().exports
            defined |= symbols
            if TORCH_LIBRARY.match(binary.name):
                exports |= symbols
    linked = [replace(binary, imports=binary.imports - defined) for binary in fresh]
    return linked, Exports(lambda: map(checksum, exports)) if exports else None


def _cause(error: OSError | ArchiveError) -> str:
    return error.message if isinstance(error, ArchiveError) else error.strerror or str(error)
