"""Ctrl-C that does not wait for a slow server."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


def _close_clients() -> None:
    from cudaresolve.index.http import close_every_client

    close_every_client()


def _interrupt(*_: object) -> None:
    # On a thread of its own, since this one may have been stopped while it held a lock.
    threading.Thread(target=_close_clients, daemon=True).start()
    raise KeyboardInterrupt


@contextmanager
def promptly() -> Iterator[None]:
    """Only the main thread hears Ctrl-C, and it then waits for the others' downloads. End those."""
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, _interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
