"""A parser's flags as plain values, for its help, for completion and for the reference."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from typing import Any, NamedTuple

_UNTITLED = ("positional arguments", "options")
"""argparse's own headings, for what was added to no group."""


class Flag(NamedTuple):
    """One flag or positional argument."""

    names: tuple[str, ...]
    """Such as -o and --output. A positional argument has none."""
    value: str
    """What stands for its value. It is empty for a switch."""
    help: str
    group: str
    """The title of its group, if it is in one."""

    def __str__(self) -> str:
        return f"{', '.join(self.names)} {self.value}".strip()


class _Collector(argparse.HelpFormatter):
    """argparse lists a parser's arguments to nobody but a formatter, so this one keeps them."""

    def __init__(self) -> None:
        super().__init__("", width=100)
        self.found: list[tuple[str, argparse.Action]] = []
        self._title = ""

    def start_section(self, heading: str | None) -> None:
        super().start_section(heading)
        self._title = "" if heading in _UNTITLED else heading or ""

    def add_usage(self, *args: Any, **kwargs: Any) -> None:
        """The usage line is not needed."""

    def add_arguments(self, actions: Iterable[argparse.Action]) -> None:
        self.found += [(self._title, action) for action in actions]


def _arguments(parser: argparse.ArgumentParser) -> list[tuple[str, argparse.Action]]:
    collector, usual = _Collector(), parser.formatter_class
    parser.formatter_class = lambda prog: collector
    try:
        argparse.ArgumentParser.format_help(parser)
    finally:
        parser.formatter_class = usual
    return collector.found


def flags_of(parser: argparse.ArgumentParser) -> list[Flag]:
    """Each argument that the user is told of, group by group."""
    flags = []
    for group, action in _arguments(parser):
        if action.nargs != argparse.PARSER and action.help != argparse.SUPPRESS:
            names = tuple(action.option_strings)
            flags.append(Flag(names, _value_of(action), action.help or "", group))
    return flags


def _value_of(action: argparse.Action) -> str:
    if action.nargs == 0:
        return ""
    if action.metavar:
        return str(action.metavar)
    if action.choices:
        return "|".join(action.choices)
    return action.dest.upper()


def commands_of(parser: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    """The parser of each command, or of each action of a command."""
    for _, action in _arguments(parser):
        if action.nargs == argparse.PARSER and isinstance(action.choices, dict):
            return action.choices
    return {}
