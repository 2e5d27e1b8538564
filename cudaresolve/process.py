"""The one place that starts another program and waits for it."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from concurrent.futures import Future

NOT_STARTED = 127

_THREAD = threading.local()


class Finished(NamedTuple):
    """How a program ended, and what it printed."""

    code: int | None
    """Its exit code, which is negative for a signal. None if it ran past its time limit."""
    output: str = ""
    errors: str = ""

    @property
    def ok(self) -> bool:
        """Whether it ran to its end and succeeded."""
        return self.code == 0

    @property
    def text(self) -> str:
        """All that it printed."""
        return self.output + self.errors


class Team:
    """Threads whose programs run side by side. No program outlives the `with` block."""

    def __init__(self, size: int):
        from concurrent.futures import ThreadPoolExecutor

        self._threads = ThreadPoolExecutor(max(size, 1), initializer=self._join)
        self._lock = threading.Lock()
        self._running: set[subprocess.Popen[bytes]] = set()
        self._is_over = False

    def _join(self) -> None:
        _THREAD.team = self

    def submit[**Arguments, Result](
        self,
        work: Callable[Arguments, Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Future[Result]:
        """Start some work on one of the threads."""
        return self._threads.submit(work, *args, **kwargs)

    @contextmanager
    def watching(self, child: subprocess.Popen[bytes]) -> Iterator[None]:
        """Last while one of its threads waits for a program."""
        with self._lock:
            self._running.add(child)
            if self._is_over:
                child.kill()
        try:
            yield
        finally:
            with self._lock:
                self._running.remove(child)

    def __enter__(self) -> Team:
        return self

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._is_over = True
            for child in self._running:
                child.kill()
        self._threads.shutdown(cancel_futures=True)


def cores() -> int:
    """How many cores this process may use."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def run(
    command: Sequence[object],
    *,
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
    into: int | IO[bytes] | None = None,
    contained: bool = False,
) -> Finished:
    """Run a program with no input, and wait for it. A failure to start it is a result too.

    Its output is kept, unless `into` names a file or a descriptor to send that to. With
    `contained`, whatever it has started is ended with it, and is not waited for.
    """
    words = [str(word) for word in command]
    with ExitStack() as stack:
        sinks: list[Any] = [subprocess.PIPE if into is None else into] * 2
        if contained:
            import tempfile

            # A daemon would hold a pipe open long after the program itself had ended.
            sinks = [stack.enter_context(tempfile.TemporaryFile()) for _ in sinks]
        try:
            child = subprocess.Popen(
                words,
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=sinks[0],
                stderr=sinks[1],
                start_new_session=contained,
            )
        except OSError as error:
            return Finished(NOT_STARTED, errors=f"{words[0]}: {error.strerror}")
        stack.enter_context(child)
        stack.callback(_end, child, contained)
        if team := getattr(_THREAD, "team", None):
            stack.enter_context(team.watching(child))
        try:
            output, errors = child.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            return Finished(None, errors=f"{words[0]} gave no answer in {timeout:.0f} s")
        if contained:
            output, errors = map(_from_the_start, sinks)
    return Finished(child.returncode, _text(output), _text(errors))


def _end(child: subprocess.Popen[bytes], with_its_own: bool) -> None:
    if with_its_own and sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
    child.kill()


def _from_the_start(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()


def _text(data: bytes | None) -> str:
    return (data or b"").decode(errors="replace").replace("\r\n", "\n")


def windows_line(command: Sequence[str]) -> str:
    """A command as one line, quoted for Windows."""
    return subprocess.list2cmdline(command)
