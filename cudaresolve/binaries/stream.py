"""Reading a file that arrives in chunks and cannot seek."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator

import stringzilla

from cudaresolve.errors import ArchiveError

Chunks = Callable[[], Iterator[bytes]]
"""Starts a new pass over a file's bytes."""

WINDOW = 16 << 20
MAX_TABLE = 128 << 20
MAX_PASSES = 6


class Cursor:
    """A forward-only position in a stream of chunks."""

    def __init__(self, chunks: Iterable[bytes]):
        self._chunks = iter(chunks)
        self._buffer = b""
        self._at = 0
        self._base = 0

    @property
    def offset(self) -> int:
        """The number of bytes that lie behind it."""
        return self._base + self._at

    def _advance(self) -> bool:
        """Replace the buffer by the next chunk."""
        self._base += len(self._buffer)
        self._buffer = next(self._chunks, b"")
        self._at = 0
        return bool(self._buffer)

    def pieces(self, size: int) -> Iterator[memoryview]:
        """The next `size` bytes, or those that are left, without copying them."""
        while size > 0 and (self._at < len(self._buffer) or self._advance()):
            piece = memoryview(self._buffer)[self._at : self._at + size]
            self._at += len(piece)
            size -= len(piece)
            yield piece

    def read(self, size: int) -> bytes:
        """Read the next `size` bytes, or those that are left."""
        if self._at + size <= len(self._buffer):
            self._at += size
            return self._buffer[self._at - size : self._at]
        return b"".join(self.pieces(size))

    def skip(self, size: int) -> bool:
        """Move on by `size` bytes. False if the stream ends first."""
        while self._at + size > len(self._buffer):
            size -= len(self._buffer) - self._at
            if not self._advance():
                return False
        self._at += size
        return True

    def pass_over(self, marker: bytes) -> bool:
        """Move to just after the next `marker`. False if there is none."""
        overlap = len(marker) - 1
        while (found := stringzilla.find(self._buffer, marker, self._at)) < 0:
            carried = self._buffer[max(self._at, len(self._buffer) - overlap) :]
            if not self._advance():
                return False
            if len(self._buffer) < overlap or marker in carried + self._buffer[:overlap]:
                self._buffer = carried + self._buffer
                self._base -= len(carried)
        self._at = found + len(marker)
        return True

    def drain(self) -> None:
        """Move to the end, so that whatever watches the stream sees all of it."""
        while self._advance():
            pass


class Windows:
    """Keeps the parts of a passing file where its loader tables usually lie.

    Those are its start, its end, and the ranges named to `want`. A read of any other
    part costs one more pass over the file.
    """

    def __init__(self, chunks: Chunks):
        self._chunks = chunks
        self._wanted = [(0, WINDOW)]
        self._kept: dict[int, bytes] = {}
        self._tail: deque[tuple[int, bytes]] = deque()
        self._passes = 0
        self.size = 0

    def want(self, offset: int, size: int) -> None:
        """Ask for a range to be kept when the first pass reaches it."""
        self._wanted.append((offset, offset + min(size, WINDOW)))

    def watch(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Hand on the first pass's chunks."""
        for chunk in chunks:
            start, self.size = self.size, self.size + len(chunk)
            if any(start < high and self.size > low for low, high in self._wanted):
                self._kept[start] = chunk
            self._tail.append((start, chunk))
            while self._tail[0][0] + len(self._tail[0][1]) < self.size - WINDOW:
                self._tail.popleft()
            yield chunk
        self._kept.update(self._tail)

    def read(self, offset: int, size: int) -> bytes:
        """Read a range, once the first pass is over."""
        if not 0 <= offset <= offset + size <= self.size or size > MAX_TABLE:
            raise ArchiveError("a table lies outside the file")
        data = self._join(offset, size)
        if len(data) < size:
            self._pass_again(offset, offset + max(size, WINDOW))
            data = self._join(offset, size)
        return data

    def _join(self, offset: int, size: int) -> bytes:
        return b"".join(
            memoryview(chunk)[max(offset - start, 0) : offset + size - start]
            for start, chunk in sorted(self._kept.items())
            if start < offset + size and start + len(chunk) > offset
        )

    def _pass_again(self, low: int, high: int) -> None:
        self._passes += 1
        if self._passes > MAX_PASSES:
            raise ArchiveError("its tables are too scattered to read")
        overlapping = [s for s, chunk in self._kept.items() if s < high and s + len(chunk) > low]
        for start in overlapping:
            low, high = min(low, start), max(high, start + len(self._kept.pop(start)))
        cursor = Cursor(self._chunks())
        cursor.skip(low)
        self._kept[low] = cursor.read(high - low)
