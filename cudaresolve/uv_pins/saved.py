"""A user's file that is edited, and so has to be saved again just as they saved it."""

from __future__ import annotations

import json
import os
from typing import NamedTuple

from cudaresolve.files import read_bytes
from cudaresolve.locks.destination import STDOUT


class Saved(NamedTuple):
    """A file's text with plain line ends, and how it was turned into bytes."""

    text: str = ""
    encoding: str = "utf-8"
    line_end: str = "\n"

    @classmethod
    def at(cls, path: str) -> Saved:
        """Read a file, which may be missing."""
        if path == STDOUT or not os.path.isfile(path):
            return cls()
        data = read_bytes(path)
        encoding = json.detect_encoding(data)
        # A byte that is not UTF-8, as in a comment that was saved as Latin-1, comes back as it was.
        text = data.decode(encoding, errors="surrogateescape")
        return cls(text.replace("\r\n", "\n"), encoding, "\r\n" if "\r\n" in text else "\n")

    def encoded(self, text: str) -> bytes:
        """Another text for the same file."""
        return text.replace("\n", self.line_end).encode(self.encoding, errors="surrogateescape")
