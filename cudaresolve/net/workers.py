"""Threads that do not hold up Ctrl-C or the exit, as a ThreadPoolExecutor's would."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from queue import SimpleQueue
from typing import Any


class Workers:
    """A pool that starts its threads as they are needed."""

    def __init__(self, limit: int):
        self._limit = limit
        self._started = 0
        self._closed = False
        self._idle = threading.Semaphore(0)
        self._lock = threading.Lock()
        self._queue: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()

    def submit[Result](self, work: Callable[[], Result]) -> Future[Result]:
        """Queue some work. Its failure is raised only to a caller that asks for its result."""
        answer: Future[Result] = Future()
        with self._lock:
            self._queue.put((work, answer))
            has_room = self._started < self._limit and not self._closed
            if has_room and not self._idle.acquire(blocking=False):
                self._started += 1
                threading.Thread(target=self._serve, daemon=True).start()
        return answer

    def _serve(self) -> None:
        while (job := self._queue.get()) and not self._closed:
            settle(*job)
            self._idle.release()

    def close(self) -> None:
        """Drop the work that has not started."""
        with self._lock:
            self._closed = True
            for _ in range(self._started):
                self._queue.put(None)


def settle[Result](work: Callable[[], Result], answer: Future[Result]) -> None:
    """Do the work, and put its result or its failure in `answer`."""
    try:
        answer.set_result(work())
    except BaseException as error:  # Whoever waits for the answer must hear of Ctrl-C too.
        answer.set_exception(error)


def in_parallel[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], limit: int
) -> list[Result]:
    """Do `work` on each item, `limit` at a time. The results are in the order of the items."""
    with closing(Workers(limit)) as workers:
        answers = [workers.submit(partial(work, item)) for item in items]
        return [answer.result() for answer in answers]


class Once:
    """Answers each question once, whichever thread asks first."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._answers: dict[object, Future[Any]] = {}

    def __call__[Result](self, key: object, work: Callable[[], Result]) -> Result:
        """The answer for `key`, from `work` if nobody has asked before."""
        with self._lock:
            is_first = key not in self._answers
            if is_first:
                self._answers[key] = Future()
            answer: Future[Result] = self._answers[key]
        if is_first:
            settle(work, answer)
        return answer.result()
