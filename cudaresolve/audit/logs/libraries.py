"""A library of the system's that a log shows to be missing."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cudaresolve import data
from cudaresolve.audit.logs.failures import Failure

# A warning about a library that a program can do without does not start in this way.
_NOT_FOUND = re.compile(
    r"(?:Error|while loading shared libraries): [^\n]{0,200}?"
    r"\b(lib[\w+-]{1,60}(?:\.\d{1,3}){0,2}\.so[.\d]{0,20}): cannot open shared object file"
)


def missing_libraries(text: str, explained: set[int]) -> Iterator[Failure]:
    """One failure for each library that Debian has a package for, on lines not `explained` yet."""
    packages, seen = data.table("system")["libraries"]["debian"], set()
    for found in _NOT_FOUND.finditer(text):
        library = found[1]
        if library in seen or library not in packages:
            continue
        seen.add(library)
        line = text.count("\n", 0, found.end())
        if line not in explained:
            yield Failure(
                kind="missing-system-library",
                title=f"The system lacks {library}",
                cause="A wheel links it and does not bring it, so no other version will help.",
                next=(f"`apt-get install {packages[library]}`, or your system's like",),
                line=line,
                quote=found[0],
            )
