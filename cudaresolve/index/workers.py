"""Threads for work that is only a guess at what will be needed."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue


class Workers:
    """Unlike a ThreadPoolExecutor's, these threads do not hold up the exit for a slow server."""

    def __init__(self, limit: int):
        self._limit = limit
        self._started = 0
        self._closed = False
        self._idle = threading.Semaphore(0)
        self._lock = threading.Lock()
        self._queue: SimpleQueue[Callable[[], object] | None] = SimpleQueue()

    def submit(self, work: Callable[[], object]) -> None:
        """A failure is dropped: whoever needs the answer will ask, and meet it then."""
        with self._lock:
            if self._closed:
                return
            self._queue.put(work)
            if self._started < self._limit and not self._idle.acquire(blocking=False):
                self._started += 1
                threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while (work := self._queue.get()) and not self._closed:
            with suppress(BaseException):  # It may be the Ctrl-C that another thread met.
                work()
            self._idle.release()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for _ in range(self._started):
                self._queue.put(None)
