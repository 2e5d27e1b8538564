"""The header line by which an unchanged lock is known, with no index and no search.

It holds three digests: of what was asked, of the sources that were configured, and of the lock
itself. Each also covers this program's version and rules, so that new rules judge a lock afresh.
"""

from __future__ import annotations

import hashlib
import re
from functools import cache
from typing import NamedTuple

from cudaresolve import data
from cudaresolve._version import __version__

_LINE = re.compile(r"^# seal: (\w+) (\w+) (\w+)\n", re.MULTILINE)


class Seal(NamedTuple):
    """The digests of what a lock was made from."""

    asked: str
    sources: str


@cache
def _rules() -> bytes:
    digest = hashlib.sha256(__version__.encode())
    for path in [*sorted(data.ROOT.glob("*.t*")), data.ROOT / "measured" / "NEWEST"]:
        digest.update(path.read_bytes().replace(b"\r", b""))
    return digest.digest()


def digest(value: object) -> str:
    """A short digest of a value's text, under today's rules."""
    return hashlib.sha256(_rules() + ascii(value).encode()).hexdigest()[:16]


def seal_of(text: str) -> Seal | None:
    """A lock's seal, unless the lock or the rules have changed since it was sealed."""
    found = _LINE.search(text)
    return Seal(found[1], found[2]) if found and found[3] == digest(unsealed(text)) else None


def unsealed(text: str) -> str:
    """A lock without its seal."""
    return _LINE.sub("", text, count=1)


def sealed(text: str, seal: Seal) -> str:
    """A lock with the seal as the last line of its header."""
    header, gap, rest = text.partition("\n\n")
    return f"{header}\n# seal: {seal.asked} {seal.sources} {digest(text)}{gap}{rest}"
