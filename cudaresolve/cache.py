"""The user's cache: one SQLite file of JSON values, safe to share between runs and to delete.

The cache only saves work. Where it is read-only, full or damaged, a run goes on without it.
"""

from __future__ import annotations

import json
import sqlite3
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

_FILE = "cache-1.sqlite"


def default_cache_dir() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("cudaresolve", appauthor=False)


class Cache:
    def __init__(self, folder: Path):
        self.folder = folder
        self._lock = threading.Lock()
        self._db = self._open(folder / _FILE)

    @staticmethod
    def _open(path: Path) -> sqlite3.Connection:
        def connect(address: str) -> sqlite3.Connection:
            db = sqlite3.connect(
                address, timeout=10, isolation_level=None, check_same_thread=False, uri=True
            )
            try:
                db.execute("PRAGMA synchronous = OFF")
                db.execute(
                    "CREATE TABLE IF NOT EXISTS entry"
                    " (kind TEXT, key TEXT, value TEXT, PRIMARY KEY (kind, key))"
                )
            except sqlite3.Error:
                db.close()
                raise
            return db

        with suppress(OSError, sqlite3.Error):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                return connect(path.absolute().as_uri())
            except sqlite3.OperationalError:
                raise
            except sqlite3.DatabaseError:
                path.unlink()
                return connect(path.absolute().as_uri())
        return connect(":memory:")

    def get(self, kind: str, key: str) -> Any:
        """The stored value, or None."""
        with suppress(sqlite3.Error, ValueError):
            with self._lock:
                query = "SELECT value FROM entry WHERE kind = ? AND key = ?"
                rows = self._db.execute(query, (kind, key)).fetchall()
            return json.loads(rows[0][0]) if rows else None
        return None

    def put(self, kind: str, key: str, value: object) -> None:
        text = json.dumps(value, separators=(",", ":"))
        with self._lock, suppress(sqlite3.Error):
            self._db.execute("INSERT OR REPLACE INTO entry VALUES (?, ?, ?)", (kind, key, text))

    def close(self) -> None:
        with self._lock:
            self._db.close()
