"""Which of a file's requirements apply on a given machine."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from cudaresolve.index.files import normalize
from cudaresolve.index.metadata import Metadata

_QUOTED = re.compile(r"""['"][\w.-]+['"]""")

parse_requirement = cache(Requirement)


def applicable(
    metadata: Metadata, markers: Mapping[str, str], extra: str = ""
) -> list[Requirement]:
    """Those of the plain package, or of it with one extra. Raises ValueError for a broken one."""
    environment = {**markers, "extra": extra}
    extra = normalize(extra)
    # Most lines belong to extras, and parsing is the larger part of a resolve.
    lines = (line for line in metadata.requires if _only_for(line) in (None, extra))
    parsed = map(parse_requirement, lines)
    return [r for r in parsed if r.marker is None or r.marker.evaluate(environment)]


def _only_for(line: str) -> str | None:
    """The extra without which a line cannot apply, where its text makes that plain."""
    before, found, after = line.partition(";")[2].rpartition("extra == ")
    alone = not before.strip() or (before.endswith(" and ") and " or " not in before)
    return normalize(after[1:-1]) if found and alone and _QUOTED.fullmatch(after) else None


@cache
def allows_python(requires_python: str | None, version: str, caps: bool = True) -> bool:
    """`caps` is whether upper bounds count. As in pip, text that cannot be parsed is no limit."""
    try:
        bounds = (s for s in SpecifierSet(requires_python or "") if caps or s.operator[0] != "<")
        return all(bound.contains(version, prereleases=True) for bound in bounds)
    except InvalidSpecifier:
        return True
