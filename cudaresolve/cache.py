"""The user's cache: one SQLite file, safe to share between runs and to delete.

The cache only saves work. Where it is read-only, full or damaged, a run goes on without it.
"""

from __future__ import annotations

import json
import sqlite3
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

_FILE = "cache-3.sqlite"
_OLDER_FILES = ["cache-2.sqlite"]
"""These are deleted, as their keys may hold tokens from the paths of indexes."""


def default_cache_dir() -> Path:
    """Return cudaresolve's folder in the platform's usual place for a user's caches."""
    import platformdirs

    return platformdirs.user_cache_path("cudaresolve", appauthor=False)


class Cache:
    """Values by kind and key. `identity` turns a key that may be a URL into the one to store."""

    def __init__(self, folder: Path, identity: Callable[[str], str] = str):
        self.folder = folder
        self._identity = identity
        self._lock = threading.Lock()
        self._db = self._open(folder / _FILE)

    @staticmethod
    def _open(path: Path) -> sqlite3.Connection:
        def connect(address: str) -> sqlite3.Connection:
            db = sqlite3.connect(
                address, timeout=10, isolation_level=None, check_same_thread=False, uri=True
            )
            try:
                db.execute("PRAGMA page_size = 16384")
                db.execute("PRAGMA synchronous = OFF")
                db.execute("PRAGMA journal_mode = TRUNCATE")
                db.execute(
                    "CREATE TABLE IF NOT EXISTS entry"
                    " (kind TEXT, key TEXT, crc INTEGER, value BLOB, PRIMARY KEY (kind, key))"
                )
            except sqlite3.Error:
                db.close()
                raise
            return db

        with suppress(OSError, sqlite3.Error):
            path.parent.mkdir(parents=True, exist_ok=True)
            for older in _OLDER_FILES:
                path.with_name(older).unlink(missing_ok=True)
            try:
                return connect(path.absolute().as_uri())
            except sqlite3.OperationalError:
                raise
            except sqlite3.DatabaseError:
                path.unlink()
                return connect(path.absolute().as_uri())
        return connect(":memory:")

    def _execute(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            try:
                return self._db.execute(statement, values).fetchall()
            except sqlite3.Error as error:
                # This very class means damage. Its subclasses mean other things.
                if type(error) is sqlite3.DatabaseError:
                    self._db.close()
                    with suppress(OSError):
                        (self.folder / _FILE).unlink()
                    self._db = self._open(self.folder / _FILE)
                return []

    def get_bytes(self, kind: str, key: str) -> bytes | None:
        """None too where the value fails its checksum: SQLite keeps none of its own."""
        query = "SELECT value, crc FROM entry WHERE kind = ? AND key = ?"
        for value, crc in self._execute(query, kind, self._identity(key)):
            if isinstance(value, bytes) and zlib.crc32(value) == crc:
                return value
        return None

    def put_bytes(self, kind: str, key: str, value: bytes) -> None:
        """Store bytes with their checksum, replacing any entry of the same kind and key."""
        statement = "INSERT OR REPLACE INTO entry VALUES (?, ?, ?, ?)"
        self._execute(statement, kind, self._identity(key), zlib.crc32(value), value)

    def get(self, kind: str, key: str) -> Any:
        """The stored JSON value, or None."""
        return json.loads(self.get_bytes(kind, key) or "null")

    def put(self, kind: str, key: str, value: object) -> None:
        """Store a value as JSON."""
        self.put_bytes(kind, key, json.dumps(value, separators=(",", ":")).encode())

    def close(self) -> None:
        """Close the connection to the SQLite file."""
        with self._lock:
            self._db.close()
