"""A fix for one platform, written so that a lock for several goes on serving the others."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence

from cudaresolve.locks import requirements_lock
from cudaresolve.locks.locked import LockedPin
from cudaresolve.locks.places import as_words, safe_url
from cudaresolve.locks.pylock import environment
from cudaresolve.resolve.result import Lock


def dumps(fix: Lock, filename: str, others: Sequence[LockedPin]) -> str:
    """The fix's pins for its own platform, and then `others` as they were for all the rest."""
    if not others:
        return requirements_lock.dumps(fix, None, filename)
    here = environment(fix.target.host)
    elsewhere = here.replace(" == ", " != ").replace(" and ", " or ")
    # One --hash makes pip demand one of every line, so the fix follows the lines that it keeps.
    hashed = all(pin.hashes for pin in others) and all(pin.files[0].sha256 for pin in fix.pins)
    pins = [pin for pin in fix.pins if not pin.to_build]
    if hashed:
        lines = [
            _marked(requirements_lock.requirement_line(pin, hashed=True), here) for pin in pins
        ]
    else:
        lines = [_marked(" ".join(as_words(pin)), here) for pin in pins]
    installs = [f"pip install -r {shlex.quote(filename)}"]
    return requirements_lock.joined(
        requirements_lock.header(fix, "lock", None, installs),
        requirements_lock.index_options(fix, filename),
        lines,
        ["# For other platforms, as they were:", *_kept(others, elsewhere, hashed)],
        requirements_lock.builds(fix),
    )


def _marked(line: str, marker: str) -> str:
    first, *hashes = line.split(" \\\n")
    return " \\\n".join([first if first.startswith("-e ") else f"{first} ; {marker}", *hashes])


def _kept(pins: Sequence[LockedPin], elsewhere: str, hashed: bool) -> Iterator[str]:
    for pin in (pin for pin in pins if not (pin.editable or pin.to_build)):
        which = f" @ {safe_url(pin.url)}" if pin.url else pin.specifier
        marker = f"({pin.marker}) and ({elsewhere})" if pin.marker else elsewhere
        hashes = [f"    --hash=sha256:{digest}" for digest in sorted(pin.hashes) if hashed]
        yield " \\\n".join([f"{pin.name}{which} ; {marker}", *hashes])
