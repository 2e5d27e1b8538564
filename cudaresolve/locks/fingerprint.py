"""The header line by which an unchanged lock is known, with no index and no search.

It holds three digests: of what was asked, of this machine's sources and database, and of the lock
with the files beside it. Each also covers this program's version and rules, so that new rules
judge a lock afresh.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from cudaresolve import data
from cudaresolve._version import __version__

_LINE = re.compile(r"^# fingerprint: (\w+) (\w+) (\w+)\n", re.MULTILINE)
_BESIDE = re.compile(r"cudaresolve-files/([\w.+-]+)")


class Fingerprint(NamedTuple):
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


def named_beside(text: str) -> set[str]:
    """The names of the files that a lock keeps in the folder beside it."""
    return set(_BESIDE.findall(text))


def _of_contents(text: str, beside: Iterable[bytes]) -> str:
    # git may have changed the line ends of a text file.
    files = sorted(hashlib.sha256(content.replace(b"\r", b"")).hexdigest() for content in beside)
    return digest((text, files))


def recorded_in(text: str, beside: Iterable[bytes]) -> Fingerprint | None:
    """A lock's fingerprint, unless the lock, the files beside it or the rules have changed."""
    found = _LINE.search(text)
    if found and found[3] == _of_contents(without_fingerprint(text), beside):
        return Fingerprint(found[1], found[2])
    return None


def without_fingerprint(text: str) -> str:
    """A lock without its fingerprint."""
    return _LINE.sub("", text, count=1)


def with_fingerprint(text: str, beside: Iterable[bytes], fingerprint: Fingerprint) -> str:
    """A lock with the fingerprint as the last line of its header."""
    header, gap, rest = text.partition("\n\n")
    line = f"# fingerprint: {' '.join(fingerprint)} {_of_contents(text, beside)}"
    return f"{header}\n{line}{gap}{rest}"
