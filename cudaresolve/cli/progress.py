"""Progress on stderr. A terminal gets bars and a passing line, and a log gets plain lines."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from cudaresolve.cli.printing import announce_error, say, show_status
from cudaresolve.errors import CudaResolveError
from cudaresolve.progress import Progress, megabytes
from cudaresolve.text import one_line

if TYPE_CHECKING:
    import rich.progress

_WORTH_SHOWING = 5_000_000
_PATIENCE = 2.0
"""The seconds of silence after which a step says what it is doing."""
_REMINDER = 15.0


class TerminalProgress(Progress):
    """Prints what a job is doing, whether stderr is a terminal or a log."""

    def __init__(self, verbose: bool = False) -> None:
        self._verbose = verbose
        self._lock = threading.Lock()
        self._activities: list[tuple[str, float]] = []
        self._spoke = time.monotonic()
        self._last = ""
        self._is_watching = False
        self._has_bars = False
        self._warned: set[str] = set()

    def tell(self, message: str) -> None:
        """Print a step."""
        self._spoke = time.monotonic()
        say(message)

    def detail(self, line: str) -> None:
        """Print another program's line, if the user has asked for those."""
        if self._verbose:
            self.tell(line)

    def warn(self, message: str) -> None:
        """Print a warning, once."""
        if message not in self._warned:
            self._warned.add(message)
            self.tell(f"warning: {message}")

    def refusing(self, error: CudaResolveError) -> None:
        """Print a refusal at once. Its hints follow."""
        self._spoke = time.monotonic()
        announce_error(error)

    @contextmanager
    def doing(self, activity: str) -> Iterator[None]:
        """Print the activity if the run has been silent for too long."""
        step = activity, time.monotonic()
        with self._lock:
            self._activities.append(step)
            if not self._is_watching:
                self._is_watching = True
                threading.Thread(target=self._watch, daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                self._activities.remove(step)
                if not self._activities:
                    show_status("")

    def _watch(self) -> None:
        while True:
            time.sleep(_PATIENCE / 8)
            with self._lock:
                if not self._activities:
                    self._is_watching = False
                    return
                self._mention(*self._activities[-1])

    def _mention(self, activity: str, started: float) -> None:
        now = time.monotonic()
        silence = now - self._spoke
        text = f"{activity} ({now - started:.0f} s)" if now - started >= 1 else activity
        if self._has_bars:
            return
        if sys.stderr.isatty():
            if silence >= _PATIENCE:
                show_status(text)
        elif silence >= (_REMINDER if activity == self._last else _PATIENCE):
            self._last = activity
            self.tell(text)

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
        """Show a bar on a terminal, and otherwise one line for each large file."""
        small = size is not None and size < _WORTH_SHOWING
        if small or not sys.stderr.isatty():
            with self._lock:
                if not small:
                    self.tell(f"measuring {filename}" + (f" ({megabytes(size)})" if size else ""))
            with self.doing(f"reading {filename}"):
                yield lambda count: None
            return
        with self._lock:
            show_status("")
            self._has_bars = True
            self._bars.start()
            task = self._bars.add_task(one_line(" ".join(filename.split("-")[:2])), total=size)
        try:
            yield lambda count: self._bars.advance(task, count)
        finally:
            with self._lock:
                self._bars.remove_task(task)
                if not self._bars.tasks:
                    self._bars.stop()
                    self._has_bars = False
