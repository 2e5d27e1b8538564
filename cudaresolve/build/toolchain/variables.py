"""Adding a build's variables to those that the user has set."""

from __future__ import annotations

import os
from collections.abc import Mapping

# Each of these holds a list, so both values stay. Ours comes first: the first folder on a path
# wins, which must be the checked toolkit's, and the last flag wins, which should be the user's.
_SEPARATORS = {
    "CMAKE_ARGS": " ",
    "LDFLAGS": " ",
    "PATH": os.pathsep,
    "CPATH": os.pathsep,
    "LIBRARY_PATH": os.pathsep,
    "CMAKE_PREFIX_PATH": os.pathsep,
}


def extended(ours: Mapping[str, str], theirs: Mapping[str, str]) -> dict[str, str]:
    """The variables in `ours`, with each list followed by what `theirs` has in it."""
    result = dict(ours)
    for name, separator in _SEPARATORS.items():
        if name in ours and theirs.get(name):
            result[name] = f"{ours[name]}{separator}{theirs[name]}"
    return result
