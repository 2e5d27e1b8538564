"""What a library holds outside its fatbins and tables: bare GPU code, and telling strings."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import islice

import stringzilla

from cudaresolve.binaries import elf, fatbin
from cudaresolve.binaries.fatbin import Fatbin

_BEFORE, _AFTER = 1024, 4096
_MAX_MODULES = 100_000
# Four bytes also turn up by chance, so the format's version and its header's size must follow.
_LTO_HEADER = re.compile(re.escape(fatbin.LTO_MARKER) + rb"\x01.{7}\x18\x00", re.DOTALL)
_OPENED = re.compile(
    rb"(?<![\w-])(?:lib(?:cu|nv|nccl|npp)\w{0,30}\.so(?:\.\d{1,2}){0,2}"
    rb"|(?:cu|nv|npp)\w{0,30}\.dll)(?=[\0;])"
)


class Traces:
    """Watches a library's bytes go by. The search is by SIMD, to keep up with inflation."""

    def __init__(self, *, windows: bool):
        self.modules: list[Fatbin] = []
        """Each bare cubin or piece of PTX, as a module of its own."""
        self.lto_offsets: list[int] = []
        """Where each bare piece of LTO IR starts."""
        self.wants_modules = True
        self.names: set[str] = set()
        """The names of CUDA libraries that it holds as whole strings."""
        self._extension = b".dll" if windows else b".so"
        self._uses_numpy = self._names_old_numpy = self._names_new_numpy = False

    @property
    def numpy_1(self) -> bool:
        """Whether it looks for NumPy's C interface only where NumPy 1 kept it."""
        return self._uses_numpy and self._names_old_numpy and not self._names_new_numpy

    def watch(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Hand on the chunks. Each byte is searched once enough of what follows it has come."""
        held, base, start = b"", 0, 0
        for chunk in chunks:
            held += chunk
            if (stop := len(held) - _AFTER) > start:
                self._search(held, base, start, stop)
                dropped = max(stop - _BEFORE, 0)
                held, base, start = held[dropped:], base + dropped, stop - dropped
            yield chunk
        self._search(held, base, start, len(held))

    def _search(self, data: bytes, base: int, start: int, stop: int) -> None:
        def places(marker: bytes) -> Iterator[int]:
            at = stringzilla.find(data, marker, start)
            while 0 <= at < stop:
                yield at
                at = stringzilla.find(data, marker, at + 1)

        for at in places(self._extension):
            if found := _OPENED.search(data, max(at - 40, 0), at + 12):
                self.names.add(found[0].decode())
        for at in places(b"numpy."):
            self._names_old_numpy |= data.startswith(b"numpy.core", at)
            self._names_new_numpy |= data.startswith(b"numpy._core", at)
        self._uses_numpy = self._uses_numpy or any(True for _ in places(b"_ARRAY_API"))
        if not self.wants_modules or len(self.modules) > _MAX_MODULES:
            return
        for at in places(elf.MAGIC):
            head = data[at : at + _AFTER]
            if len(head) >= 64 and elf.is_cubin(head) and (code := fatbin.cubin_code(head)).arch:
                self.modules.append(Fatbin(base + at, (code,), False, fatbin.cubin_toolkit(head)))
        pieces = (at for at in places(fatbin.LTO_MARKER) if _LTO_HEADER.match(data, at))
        self.lto_offsets += (
            base + at for at in islice(pieces, _MAX_MODULES - len(self.lto_offsets))
        )
        for at in places(b".target"):
            if stated := fatbin.ptx_code(data[max(at - _BEFORE, 0) : at + 64]):
                self.modules.append(Fatbin(base + at, (stated,), False))
