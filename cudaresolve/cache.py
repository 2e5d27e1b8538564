"""The user's cache: one SQLite file of JSON values, safe to share between runs and to delete.

The cache only saves work. Where it is read-only, full or damaged, a run goes on without it.
"""

from __future__ import annotations

import json
import sqlite3
import threading
import zlib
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

    def _execute(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            try:
                return self._db.execute(statement, values).fetchall()
            except sqlite3.Error as error:
                if (
                    type(error) is sqlite3.DatabaseError
                ):  # Damage. Its subclasses mean other things.
                    self._db.close()
                    with suppress(OSError):
                        (self.folder / _FILE).unlink()
                    self._db = self._open(self.folder / _FILE)
                return []

    def get(self, kind: str, key: str) -> Any:
        """The stored value, or None."""
        for (value,) in self._execute(
            "SELECT value FROM entry WHERE kind = ? AND key = ?", kind, key
        ):
            with suppress(TypeError, ValueError, zlib.error):
                return json.loads(value if isinstance(value, str) else zlib.decompress(value))
        return None

    def put(self, kind: str, key: str, value: object) -> None:
        # zlib's framing is here for its checksum, which SQLite lacks.
        framed = zlib.compress(json.dumps(value, separators=(",", ":")).encode(), 0)
        self._execute("INSERT OR REPLACE INTO entry VALUES (?, ?, ?)", kind, key, framed)

    def close(self) -> None:
        with self._lock:
            self._db.close()
