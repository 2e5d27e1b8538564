"""The fields of core metadata that a resolver needs."""

from __future__ import annotations

import re
from typing import Any, NamedTuple


class Metadata(NamedTuple):
    """What a package says of itself: its name and version, and what it requires."""

    name: str
    version: str
    requires_python: str | None
    requires: tuple[str, ...]
    extras: tuple[str, ...]

    @classmethod
    def parse(cls, data: bytes) -> Metadata:
        """Read a METADATA or PKG-INFO file."""
        from email.parser import HeaderParser

        head = re.split(rb"\r?\n\r?\n", data, maxsplit=1)[0]
        fields = HeaderParser().parsestr(head.decode("utf-8-sig", errors="replace"))

        def every(key: str) -> tuple[str, ...]:
            return tuple(" ".join(value.split()) for value in fields.get_all(key, ()))

        name, version, python = (
            next(iter(every(key)), "") for key in ("Name", "Version", "Requires-Python")
        )
        return cls(name, version, python or None, every("Requires-Dist"), every("Provides-Extra"))

    @classmethod
    def from_json(cls, row: list[Any]) -> Metadata:
        """Take it back from the list that JSON makes of it."""
        return cls(row[0], row[1], row[2], tuple(row[3]), tuple(row[4]))
