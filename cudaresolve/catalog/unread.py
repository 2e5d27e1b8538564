"""What the wheels of a project with no GPU code ask of the system, without reading each of them.

The survey reads some releases. Where two differ, it reads those between until it has found the
release at which they change. So each span of releases has been read at both of its ends.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from packaging.version import Version

from cudaresolve.binaries.facts import Contents, Native
from cudaresolve.catalog import records
from cudaresolve.compat.package import Package
from cudaresolve.target.host import PLATFORMS


class Span(NamedTuple):
    """Releases whose main libraries ask the same of the system, with those of the last of them."""

    first: Version
    last: Version
    natives: tuple[Native, ...]


def find_spans(
    versions: Sequence[Version], sample: Collection[int], read: Callable[[int], Package]
) -> list[Span]:
    """Divide `versions`, oldest first, into spans. `sample` and `read` go by place among them."""
    known = {place: read(place) for place in sample}
    gaps = list(pairwise(sorted(known)))
    while gaps:
        low, high = gaps.pop()
        if high - low > 1 and _demands(known[low]) != _demands(known[high]):
            middle = (low + high) // 2
            known[middle] = read(middle)
            gaps += [(low, middle), (middle, high)]

    spans: list[Span] = []
    previous = None
    for place in sorted(known):
        demands = _demands(known[place])
        first = spans.pop().first if demands == previous else versions[place]
        spans.append(Span(first, versions[place], _telling(known[place])))
        previous = demands
    return spans if any(span.natives for span in spans) else []


def _demands(package: Package) -> tuple[frozenset[str], bool]:
    main = package.main_natives
    needs = frozenset(name for native in main for name in native.needs)
    return needs, any(native.executable_stack for native in main)


def _telling(package: Package) -> tuple[Native, ...]:
    """Its main libraries, and then one for each library that only its other parts need.

    Versions of glibc are left out: one release has wheels for several, and their tags tell.
    """
    main = package.main_natives
    kept, seen = list(main), {name for native in main for name in native.needs}
    for native in package.natives:
        if not seen.issuperset(native.needs):
            kept.append(native)
            seen.update(native.needs)
    if not (seen or any(native.executable_stack for native in main)):
        return ()
    if not main:  # With this one beside them, none of the others is taken for its main library.
        kept.insert(0, Native("*"))
    return tuple(native._replace(glibc=None, glibcxx=None) for native in kept)


def contents_at(spans: Sequence[Span], version: Version, platform: str | None) -> Contents | None:
    """What a release that was not read is taken to hold. None where it asks for nothing."""
    if not spans or platform not in PLATFORMS or platform.startswith("windows"):
        return None
    span = next((span for span in reversed(spans) if span.first <= version), spans[0])
    natives = span.natives
    # An executable stack is a slip in one build, and it can refuse a lock. So it is not guessed at.
    if not (platform == PLATFORMS[0] and span.first <= version <= span.last):
        natives = tuple(native._replace(executable_stack="") for native in natives)
    return Contents(natives=natives) if natives else None


def dumps(spans: Sequence[Span]) -> str:
    """Write spans as one line of JSON."""
    rows = []
    for span in spans:
        natives = [records.encode_native(native) for native in span.natives]
        rows.append([str(span.first), str(span.last), natives])
    return json.dumps(rows, separators=(",", ":"))


def loads(text: str) -> list[Span]:
    """Undo `dumps`."""
    spans = []
    for first, last, natives in json.loads(text):
        decoded = tuple(map(records.decode_native, natives))
        spans.append(Span(Version(first), Version(last), decoded))
    return spans
