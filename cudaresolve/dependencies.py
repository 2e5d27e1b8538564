"""Which of a package's requirements apply on a given machine, and the one walk over them."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cache

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from cudaresolve.metadata import Metadata
from cudaresolve.names import normalize

_QUOTED = re.compile(r"""['"][\w.-]+['"]""")
_OPERATOR = r" (?:[<>=!~]+|in|not in) "
_KERNEL = r"platform_(?:release|version)"
_KERNEL_TEST = re.compile(rf'{_KERNEL}{_OPERATOR}"[^"]*"|"[^"]*"{_OPERATOR}{_KERNEL}')
parse_requirement = cache(Requirement)

Part = tuple[str, str]
"""A project and one of its extras. The project itself has the empty extra."""


def tests_kernel(marker: Marker | None) -> bool:
    """Whether a marker asks about the operating system's release, which no target states."""
    return bool(marker and _KERNEL_TEST.search(str(marker)))


def decidable(marker: Marker) -> Marker:
    """The marker with each test of the system's release taken as true, so that no line is lost."""
    text, count = _KERNEL_TEST.subn('python_version > "0"', str(marker))
    return Marker(text) if count else marker


def applies(marker: Marker | None, markers: Mapping[str, str], extra: str = "") -> bool:
    """Whether a requirement with this marker holds. Raises ValueError if it cannot be evaluated."""
    if marker is None:
        return True
    try:
        return decidable(marker).evaluate({**markers, "extra": extra})
    except KeyError as error:
        raise ValueError(f"{error} cannot be used in this marker") from error


def applicable(
    metadata: Metadata, markers: Mapping[str, str], extra: str = ""
) -> list[Requirement]:
    """What the plain package requires, or else what one extra adds to that.

    Raises ValueError for a requirement that is not valid.
    """
    extra = normalize(extra)
    # Most lines belong to extras, and parsing is the larger part of a resolve.
    lines = (line for line in metadata.requires if _only_for(line) in (None, extra))
    found = [r for r in map(parse_requirement, lines) if applies(r.marker, markers, extra)]
    return [r for r in found if not applies(r.marker, markers)] if extra else found


def _only_for(line: str) -> str | None:
    """The extra without which a line cannot apply, where its text makes that plain."""
    before, found, after = line.partition(";")[2].rpartition("extra == ")
    alone = not before.strip() or (before.endswith(" and ") and " or " not in before)
    return normalize(after[1:-1]) if found and alone and _QUOTED.fullmatch(after) else None


def mentioned(metadata: Metadata) -> set[str]:
    """Every project that a package names, under any marker or extra."""
    return {normalize(re.split(r"[^\w.-]", line, maxsplit=1)[0]) for line in metadata.requires}


def reach[Node: Hashable](
    starts: Iterable[Node], children: Callable[[Node], Iterable[Node]]
) -> list[Node]:
    """Every node that can be reached from `starts`, nearest first. Each is visited once."""
    found = dict.fromkeys(starts)
    for node in (queue := list(found)):
        for child in children(node):
            if child not in found:
                found[child] = None
                queue.append(child)
    return queue


def parts(requirement: Requirement) -> list[Part]:
    """The project that a requirement asks for, and then each extra of it."""
    name = normalize(requirement.name)
    return [(name, extra) for extra in ("", *sorted(map(normalize, requirement.extras)))]


def walk(
    starts: Iterable[Part], required_by: Callable[[str, str], Iterable[Requirement]]
) -> dict[Part, list[Requirement]]:
    """Follow requirements with their extras. Return each part reached, with what it requires."""
    found: dict[Part, list[Requirement]] = {}

    def children(part: Part) -> Iterable[Part]:
        found[part] = list(required_by(*part))
        return (child for requirement in found[part] for child in parts(requirement))

    reach(starts, children)
    return found


@cache
def allows_python(requires_python: str | None, version: str, caps: bool = True) -> bool:
    """Whether a version is in a range of Pythons. `caps` is whether upper bounds count.

    As in pip, text that cannot be parsed is no limit.
    """
    try:
        bounds = (s for s in SpecifierSet(requires_python or "") if caps or s.operator[0] != "<")
        return all(bound.contains(version, prereleases=True) for bound in bounds)
    except InvalidSpecifier:
        return True
