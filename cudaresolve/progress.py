"""How long work tells its caller what it is doing. Only the command line prints."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cudaresolve.errors import CudaResolveError


class Progress:
    """Hears what a job is doing. This base class is silent."""

    @contextmanager
    def reading(self, filename: str, size: int | None) -> Iterator[Callable[[int], None]]:
        """Last while one file is measured. Yield a function to call with each step's bytes."""
        yield lambda count: None

    @contextmanager
    def doing(self, activity: str) -> Iterator[None]:
        """Last while a step runs that is worth mentioning only if it turns out to be slow."""
        yield

    def tell(self, message: str) -> None:
        """Hear of a step that the user should always know about, such as running a build."""

    def detail(self, line: str) -> None:
        """Hear a line of another program's output, which matters only to a curious user."""

    def warn(self, message: str) -> None:
        """Hear of something that is amiss, though the work goes on."""

    def refusing(self, error: CudaResolveError) -> None:
        """Hear of a refusal before the search for its hints. The error is raised afterwards."""


class Attempting(Progress):
    """For a lock that is only an attempt. Its refusal is not shown, and so needs no hints."""

    def __init__(self, outer: Progress, passes_warnings: bool):
        self._outer = outer
        self._passes_warnings = passes_warnings

    def warn(self, message: str) -> None:
        """Pass a warning on, where the attempt's lock will be used if there is one."""
        if self._passes_warnings:
            self._outer.warn(message)

    def refusing(self, error: CudaResolveError) -> None:
        """End the attempt."""
        raise error


def megabytes(size: int) -> str:
    """A size in words, such as ``2.5 MB``, ``640 MB`` or ``1.2 GB``."""
    if size >= 1e9:
        return f"{size / 1e9:.1f} GB"
    return f"{size / 1e6:.1f} MB" if size < 1e7 else f"{size / 1e6:.0f} MB"
