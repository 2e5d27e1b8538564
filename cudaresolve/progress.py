"""How long work tells its caller what it is doing. Only the command line prints."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """The base class is silent."""

    @contextmanager
    def reading(self, filename: str, size: int | None) -> Iterator[Callable[[int], None]]:
        """Lasts while one file is measured. Yields a function to call with each step's bytes."""
        yield lambda count: None

    def warn(self, message: str) -> None:
        """Something that the user should know, though the work goes on."""


def megabytes(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.{int(size < 1e7)}f} MB"
