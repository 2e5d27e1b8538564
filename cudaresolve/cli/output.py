"""Printing. Data goes to stdout and messages to stderr; neither carries outside control codes."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence

from cudaresolve.errors import CudaResolveError
from cudaresolve.text import one_line


def show(*lines: str) -> None:
    for line in lines:
        print(one_line(line))


def say(*lines: str) -> None:
    for line in lines:
        print(one_line(line), file=sys.stderr)


def show_json(value: object) -> None:
    import json

    print(json.dumps(value, indent=2))


def table(rows: Iterable[Sequence[str]], indent: str = "") -> list[str]:
    """Rows of equal length as aligned lines."""
    cells = list(rows)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    padded = ("  ".join(map(str.ljust, row, widths)) for row in cells)
    return [(indent + line).rstrip() for line in padded]


def report_error(error: CudaResolveError, as_json: bool = False) -> None:
    say(f"error: {error.message}")
    say(*(f"  {line}" for line in error.details), *(f"hint: {hint}" for hint in error.hints))
    if as_json:
        show_json({"error": error.message, "details": error.details, "hints": error.hints})
