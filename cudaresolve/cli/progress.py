"""Progress on stderr: bars on a terminal, and one line for each file elsewhere."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from cudaresolve.cli.output import say
from cudaresolve.progress import Progress, megabytes
from cudaresolve.text import one_line

if TYPE_CHECKING:
    import rich.progress

_WORTH_SHOWING = 5_000_000


class TerminalProgress(Progress):
    def __init__(self) -> None:
        self._lock = threading.Lock()

    def warn(self, message: str) -> None:
        say(f"warning: {message}")

    @cached_property
    def _bars(self) -> rich.progress.Progress:
        from rich import progress
        from rich.console import Console

        return progress.Progress(
            progress.TextColumn("measuring {task.description}", markup=False),
            progress.BarColumn(),
            progress.DownloadColumn(),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )

    @contextmanager
    def reading(self, filename: str, size: int | None) -> Iterator[Callable[[int], None]]:
        small = size is not None and size < _WORTH_SHOWING
        if small or not sys.stderr.isatty():
            with self._lock:
                if not small:
                    say(f"measuring {filename}" + (f" ({megabytes(size)})" if size else ""))
            yield lambda count: None
            return
        with self._lock:
            self._bars.start()
            task = self._bars.add_task(one_line(" ".join(filename.split("-")[:2])), total=size)
        try:
            yield lambda count: self._bars.advance(task, count)
        finally:
            with self._lock:
                self._bars.remove_task(task)
                if not self._bars.tasks:
                    self._bars.stop()
