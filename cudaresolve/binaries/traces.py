"""What a library holds outside its fatbins and tables: bare GPU code, and telling strings."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import stringzilla

from cudaresolve.binaries import elf, fatbin
from cudaresolve.binaries.fatbin import Fatbin
from cudaresolve.binaries.linked_in import linkable

_BEFORE, _AFTER = 1024, 4096
_MAX_MODULES = 100_000
# Four bytes also turn up by chance, so the format's version and its header's size must follow.
_LTO_HEADER = re.compile(re.escape(fatbin.LTO_MARKER) + rb"\x01.{7}\x18\x00", re.DOTALL)
# What import_array() of NumPy's own headers looks for, or says. NumPy 2 refuses such a module. It
# still serves one from an old pybind11, which names numpy.core too, and has neither of these.
_NUMPY_1_SIGNS = (b"numpy.core._multiarray_umath", b"numpy.core.multiarray failed to import")
_OPENED = re.compile(
    rb"(?<![\w-])(?:lib(?:cu|nv|nccl|npp)\w{0,30}\.so(?:\.\d{1,2}){0,2}"
    rb"|(?:cu|nv|npp)\w{0,30}\.dll)(?=[\0;])"
)


class _Window(NamedTuple):
    """Bytes that start at `base` in their file. What begins from `start` to `stop` is new."""

    data: bytes
    base: int
    start: int
    stop: int

    def places(self, marker: bytes) -> Iterator[int]:
        """Yield each new place in `data` where the marker begins."""
        at = stringzilla.find(self.data, marker, self.start)
        while 0 <= at < self.stop:
            yield at
            at = stringzilla.find(self.data, marker, at + 1)

    def holds(self, marker: bytes) -> bool:
        """Whether there is any such place."""
        return next(self.places(marker), None) is not None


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
        self.signs: dict[str, int] = {}
        """For each of NVIDIA's libraries that may be linked in, where its own text first comes."""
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
            self._search_for_signs(_Window(held, base, start, len(held)))
            if (stop := len(held) - _AFTER) > start:
                self._search(held, base, start, stop)
                dropped = max(stop - _BEFORE, 0)
                held, base, start = held[dropped:], base + dropped, stop - dropped
            yield chunk
        self._search(held, base, start, len(held))

    def _search(self, data: bytes, base: int, start: int, stop: int) -> None:
        window = _Window(data, base, start, stop)
        for at in window.places(self._extension):
            if found := _OPENED.search(data, max(at - 40, 0), at + 12):
                self.names.add(found[0].decode())
        for at in window.places(b"numpy."):
            self._names_old_numpy |= data.startswith(_NUMPY_1_SIGNS, at)
            self._names_new_numpy |= data.startswith(b"numpy._core", at)
        self._uses_numpy = self._uses_numpy or window.holds(b"_ARRAY_API")
        if self.wants_modules and len(self.modules) <= _MAX_MODULES:
            self._search_for_code(window)

    def _search_for_signs(self, window: _Window) -> None:
        """These are wanted as soon as they have come, since the modules that follow are named."""
        for library in linkable():
            if library.name in self.signs:
                continue
            places = [at for sign in library.signs for at in islice(window.places(sign), 1)]
            if places:
                self.signs[library.name] = window.base + min(places)

    def _search_for_code(self, window: _Window) -> None:
        data, base = window.data, window.base
        for at in window.places(elf.MAGIC):
            head = data[at : at + _AFTER]
            if len(head) >= 64 and elf.is_cubin(head) and (code := fatbin.cubin_code(head)).arch:
                self.modules.append(Fatbin(base + at, (code,), False, fatbin.cubin_toolkit(head)))
        for at in window.places(fatbin.LTO_MARKER):
            if len(self.lto_offsets) >= _MAX_MODULES:
                break
            if _LTO_HEADER.match(data, at):
                self.lto_offsets.append(base + at)
        for at in window.places(b".target"):
            if stated := fatbin.ptx_code(data[max(at - _BEFORE, 0) : at + 64]):
                self.modules.append(Fatbin(base + at, (stated,), False))
