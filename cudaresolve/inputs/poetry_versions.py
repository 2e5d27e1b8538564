"""Poetry's way of writing versions, such as ``^1.2`` and ``~3.11``, in the standard one."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cudaresolve.versions import dotted

_BOUND = re.compile(r"(\^|~=|~|===|==|=|!=|<=|>=|<|>)?\s*([\w.*+!-]+)[\s,]*")


def ranges(text: str) -> list[SpecifierSet]:
    """The alternatives that a constraint allows. Raises ValueError if it is not one."""
    found = []
    for one in (one.strip() for one in re.split(r"\|\|?", text)):
        if _BOUND.sub("", one):
            raise ValueError(text)
        bounds = (bound for pair in _BOUND.findall(one) for bound in _standard(*pair))
        found.append(SpecifierSet(",".join(bounds)))
    return found


def span(alternatives: Sequence[SpecifierSet]) -> SpecifierSet:
    """One range that holds them all, and whatever lies between them."""
    if len(alternatives) == 1:
        return alternatives[0]
    floors = [_bounds(one, (">", ">=", "==", "~=")) for one in alternatives]
    ceilings = [_bounds(one, ("<",)) for one in alternatives]
    bounds = []
    if all(floors):
        bounds.append(f">={min(map(max, floors)).public}")
    if all(ceilings):
        bounds.append(f"<{max(map(min, ceilings)).public}")
    return SpecifierSet(",".join(bounds))


def _bounds(alternative: SpecifierSet, operators: tuple[str, ...]) -> list[Version]:
    chosen = (bound.version for bound in alternative if bound.operator in operators)
    return [Version(text.removesuffix(".*")) for text in chosen]


def platform_marker(text: str) -> str:
    """The marker for a constraint such as ``linux || darwin`` or ``!=win32``. It may be empty."""
    alternatives = []
    for alternative in re.split(r"\|\|?", text):
        tests = [
            f"sys_platform {'!=' if operator == '!=' else '=='} '{name}'"
            for operator, name in re.findall(r"(!=|==?)?\s*([\w.-]+)", alternative)
        ]
        alternatives.append(" and ".join(tests))
    return " or ".join(alternatives) if all(alternatives) else ""


def _standard(operator: str, version: str) -> Iterator[str]:
    version = re.sub(r"(\.[xX*])+$", ".*", version)
    if version == "*":
        return
    if operator in ("", "=", "==", "!="):
        yield f"{'!=' if operator == '!=' else '=='}{version}"
        return
    version = version.removesuffix(".*")
    if operator not in ("^", "~"):
        yield operator + version
        return
    parsed = Version(version)
    numbers = parsed.release
    # A caret keeps the first number that is not zero, and a tilde keeps the first two.
    first = next((place for place, number in enumerate(numbers) if number), 2)
    last = min(first if operator == "^" else 1, len(numbers) - 1)
    yield f">={parsed.public}"
    yield f"<{dotted((*numbers[:last], numbers[last] + 1))}"


def python_ranges(text: str) -> list[SpecifierSet]:
    """The same for Pythons, where a bare ``3.11`` means the whole series."""
    return ranges(re.sub(r"(^|\|)\s*(?:==?)?\s*(\d+(?:\.\d+)?)\s*(?=$|\|)", r"\1\2.*", text))


def python_marker(text: str) -> str:
    """The marker for a constraint on Python. It is empty where any Python will do."""
    alternatives = [
        " and ".join(
            f"python_{'full_' if bound.version.count('.') > 1 else ''}version"
            f" {bound.operator} '{bound.version}'"
            for bound in sorted(bounds, key=str)
        )
        for bounds in python_ranges(text)
    ]
    return " or ".join(alternatives) if all(alternatives) else ""
