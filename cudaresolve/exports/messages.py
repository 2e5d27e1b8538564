"""What an error's text says is missing: a module, a name in one, or a version of a package."""

from __future__ import annotations

import re
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from cudaresolve.exports.providers import provider_of, rows
from cudaresolve.names import normalize

_QUOTE = r"""\\?['"`‘’“”]"""  # noqa: RUF001  Web pages curl the quotes of a pasted log.
_MODULE = rf"{_QUOTE}(?P<module>[A-Za-z_][\w.]{{0,200}}){_QUOTE}"
_NAME = rf"{_QUOTE}?(?P<name>[A-Za-z_]\w{{0,100}}){_QUOTE}?"
_MISSING = [
    re.compile(rf"cannot import name {_NAME} from (?:partially initialized module )?{_MODULE}"),
    re.compile(rf"No module named {_MODULE}"),
    re.compile(rf"module {_QUOTE}?(?P<module>[\w.]{{1,200}}){_QUOTE}? has no attribute {_NAME}"),
    re.compile(r"`(?P<module>np)\.(?P<name>\w{1,100})` was removed in the NumPy"),
    re.compile(r"AttributeError: (?P<module>[a-z][\w.]{0,200})\.(?P<name>\w{1,100}) was removed"),
]

_PROJECT = r"[`'\"]?(?P<project>[A-Za-z][\w.-]{0,60}?)[`'\"]?"
_VERSION = r"v?\d{1,4}(?:\.\d{1,4}){0,3}"
_RANGE = rf"(?P<range>(?: ?,? ?(?:[<>]=?|[=!~]=) ?{_VERSION}){{1,4}})"
_FLOOR = rf"(?P<floor>{_VERSION})"
_NEEDS = r"(?:[Rr]equires?|[Nn]eeds?|[Ii]nstall(?: -U| --upgrade)?|[Uu]pgrade(?: to)?|because)"
_BOUNDS = [
    re.compile(rf"\b{_PROJECT}(?:\[\w+\])?{_RANGE}[`'\"]? is required"),
    re.compile(rf"{_NEEDS}:? (?:the )?{_PROJECT}(?:\[\w+\])?(?: version)?{_RANGE}"),
    re.compile(rf"{_NEEDS} {_PROJECT} (?:version )?{_FLOOR} or (?:newer|later|higher|above)"),
    re.compile(rf"{_NEEDS} {_PROJECT} (?:version )?(?P<cap>{_VERSION}) or (?:less|lower|older)"),
    re.compile(rf"{_NEEDS} {_PROJECT} to at least {_FLOOR}"),
    re.compile(rf"{_NEEDS} at least version {_FLOOR} of {_PROJECT}(?![\w-])"),
]
_SPELLINGS = {"pytorch": "torch"}


class Missing(NamedTuple):
    """A module, or a name in one, that some code asked for in vain."""

    module: str
    name: str = ""

    def __str__(self) -> str:
        return f"{self.module}.{self.name}" if self.name else self.module


def missing_in(text: str) -> Missing | None:
    """What an ImportError, a ModuleNotFoundError or an AttributeError on a module names."""
    for pattern in _MISSING:
        found = pattern.search(text)
        if found:
            module = "numpy" if found["module"] == "np" else found["module"]
            return Missing(module, found.groupdict().get("name", ""))
    return None


def bound_in(text: str) -> Requirement | None:
    """The range that an error itself asks for, such as ``tokenizers>=0.20,<0.21``.

    Only a project of the module table counts, so a word in a sentence cannot become a package.
    """
    for pattern in _BOUNDS:
        for found in pattern.finditer(text):
            project = _known_project(found["project"])
            if not project:
                continue
            try:
                return Requirement(project + _range_of(found.groupdict()))
            except InvalidRequirement:
                continue
    return None


def _known_project(word: str) -> str | None:
    name = _SPELLINGS.get(normalize(word), normalize(word))
    return name if name in rows() else provider_of(word)


def _range_of(parts: dict[str, str]) -> str:
    if "floor" in parts:
        return ">=" + parts["floor"].lstrip("v")
    if "cap" in parts:
        # "NumPy 2.1 or less" admits every patch of 2.1.
        *head, last = parts["cap"].lstrip("v").split(".")
        return "<" + ".".join([*head, str(int(last) + 1)])
    clauses = re.findall(rf"([<>=!~]+) ?({_VERSION})", parts["range"])
    return ",".join(operator + version.lstrip("v") for operator, version in clauses)
