"""Looking up each host's address once for the whole process."""

from __future__ import annotations

import socket
import threading
from collections import defaultdict
from functools import cache
from typing import Any


def remember_addresses() -> None:
    """A resolver may drop some of a burst of lookups, and each one dropped costs five seconds."""
    look_up = cache(socket.getaddrinfo)
    locks: defaultdict[object, threading.Lock] = defaultdict(threading.Lock)

    def once(host: Any, *args: Any, **kwargs: Any) -> Any:
        with locks[host]:
            return look_up(host, *args, **kwargs)

    socket.getaddrinfo = once
