"""Keeping secrets out of what other programs print."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

_LAST_WORDS = 5
"""The seconds to wait for the end of the output, which a daemon may keep open for ever."""


@contextmanager
def blanked(sink: IO[bytes], blank: Callable[[str], str]) -> Iterator[IO[bytes]]:
    """Yield a file for a program's output. Each line goes through `blank` on its way to `sink`."""
    read_end, write_end = os.pipe()

    def relay() -> None:
        # Progress bars end their lines with a carriage return alone, which `newline` keeps.
        with open(read_end, encoding="utf-8", errors="surrogateescape", newline="") as lines:
            for line in lines:
                # The program must not block on a full pipe because the sink has failed.
                with suppress(OSError, ValueError):
                    sink.write(blank(line).encode(errors="surrogateescape"))
                    sink.flush()

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        with open(write_end, "wb", buffering=0) as pipe:
            yield pipe
    finally:
        thread.join(_LAST_WORDS)
