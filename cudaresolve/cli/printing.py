"""Printing. Data goes to stdout and messages to stderr; neither carries outside control codes."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from weakref import WeakSet

from cudaresolve.errors import CudaResolveError
from cudaresolve.text import one_line

_ANNOUNCED: WeakSet[CudaResolveError] = WeakSet()
_WRITING = threading.RLock()
_status_width = 0
"""How much of the terminal's last line the status takes up."""


def show(*lines: str) -> None:
    """Print lines of data."""
    for line in lines:
        print(one_line(line))


def say(*lines: str) -> None:
    """Print lines of a message."""
    with _WRITING:
        show_status("")
        sys.stderr.write("".join(f"{one_line(line)}\n" for line in lines))
        sys.stderr.flush()


def show_status(text: str) -> None:
    """On a terminal, show a line that the next status or message replaces. No text removes it."""
    global _status_width
    with _WRITING:
        if not (text or _status_width):
            return
        # A line that wraps could not be taken back. Some terminals give their width as 0.
        columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        text = one_line(text)[: columns - 1]
        sys.stderr.write(f"\r{' ' * _status_width}\r{text}")
        sys.stderr.flush()
        _status_width = len(text)


def show_json(value: object) -> None:
    """Print a value as JSON."""
    import json

    print(json.dumps(value, indent=2))


def table(rows: Iterable[Sequence[str]], indent: str = "") -> list[str]:
    """Rows of equal length as aligned lines."""
    cells = list(rows)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    padded = ("  ".join(map(str.ljust, row, widths, strict=True)) for row in cells)
    return [(indent + line).rstrip() for line in padded]


def sections(named: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """Each list that is not empty, under its title."""
    for title, lines in named.items():
        if lines:
            yield from ["", *([f"{title}:"] if title else []), *(f"  {line}" for line in lines)]


def _without_logins(lines: list[str]) -> list[str]:
    """An error may quote a word that was meant as a URL, and was taken for something else."""
    from cudaresolve.net.credentials import bare, without_credentials

    return [without_credentials(bare(line)) for line in lines]


def announce_error(error: CudaResolveError) -> None:
    """Print an error's headline and details, unless that has been done."""
    if error not in _ANNOUNCED:
        _ANNOUNCED.add(error)
        message, *details = _without_logins([error.message, *error.details])
        say(f"error: {message}", *(f"  {line}" for line in details))


def report_error(error: CudaResolveError, as_json: bool = False) -> None:
    """Print an error with its hints."""
    announce_error(error)
    say(*(f"hint: {hint}" for hint in error.hints))
    if as_json:
        message, *details = _without_logins([error.message, *error.details])
        show_json({"error": message, "details": details, "hints": error.hints})
