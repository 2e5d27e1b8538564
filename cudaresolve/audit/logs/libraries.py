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
# These come from wheels or from the driver, and have kinds of their own.
_NOT_THE_SYSTEMS = re.compile(r"lib(?:cu(?!rl|ps)|nv|nccl|npp|torch|c10|caffe2)")


def missing_libraries(text: str, explained: set[int]) -> Iterator[Failure]:
    """One failure for each library that was not found, on lines not `explained` yet."""
    seen = set()
    for found in _NOT_FOUND.finditer(text):
        library = found[1]
        if library in seen or _NOT_THE_SYSTEMS.match(library):
            continue
        seen.add(library)
        line = text.count("\n", 0, found.end())
        if line not in explained:
            yield _failure(library, line, found[0])


def _failure(library: str, line: int, quote: str) -> Failure:
    package = data.table("system")["libraries"]["debian"].get(library)
    if package:
        title = f"The system lacks {library}"
        cause = "A wheel links it and does not bring it, so no other version will help."
        step = f"`apt-get install {package}`, or the same with your system's package manager"
    else:
        title = f"{library} was not found"
        cause = "A package links it. The system lacks it, or keeps it off the loader's path."
        step = f"`apt-file search {library}`, to name the Debian or Ubuntu package that holds it"
    return Failure("missing-system-library", title, cause, (step,), line, quote)
