"""Markers as projects and their locks use them, where several extras can be chosen at once."""

from __future__ import annotations

import re
from collections.abc import Iterable

from packaging.markers import Marker

from cudaresolve.names import normalize

_EXTRA_TEST = re.compile(r'\bextra (==|!=) "([^"]*)"|"([^"]*)" (==|!=) extra\b')


def both(one: Marker | None, other: Marker | None) -> Marker | None:
    """The marker that holds where these two do."""
    return Marker(f"({one}) and ({other})") if one and other else one or other


def either(one: Marker | None, other: Marker | None) -> Marker | None:
    """The marker that holds where one of these two does."""
    if one == other:
        return one
    return Marker(f"({one}) or ({other})") if one and other else None


def settled(marker: Marker, extras: Iterable[str]) -> Marker:
    """A marker with each test of an extra answered, since a target has none."""
    chosen = set(map(normalize, extras))

    def answer(test: re.Match[str]) -> str:
        is_chosen = normalize(test[2] or test[3] or "") in chosen
        is_true = is_chosen == ((test[1] or test[4]) == "==")
        return f'python_version {">" if is_true else "<"} "0"'

    text, count = _EXTRA_TEST.subn(answer, str(marker))
    return Marker(text) if count else marker
