"""The failures that a pasted traceback or build log shows, by index_data/log-patterns.toml."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass

from cudaresolve import data
from cudaresolve.target.declare import Declaration

_COLOUR = re.compile(r"\x1b\[[0-9;]{0,40}[A-Za-z]")
_BEFORE, _AFTER = 80, 120


@dataclass(frozen=True)
class Failure:
    """A known error that a log shows, with its cause and what to do about it."""

    kind: str
    title: str
    cause: str
    next: tuple[str, ...]
    line: int
    quote: str


def plain(text: str) -> str:
    """Without colours, and with a line break before and after every line."""
    return "\n" + _COLOUR.sub("", text).replace("\r\n", "\n") + "\n"


def target_flags(machine: Declaration) -> str:
    """What is known of the GPUs and driver, to follow a command."""
    words = [word for gpu in machine.gpus for word in ("--gpu", gpu)]
    words += ["--driver", machine.driver] if machine.driver else []
    words += ["--driver-cuda", machine.driver_cuda] if machine.driver_cuda else []
    return "".join(f" {shlex.quote(word)}" for word in words)


def failures(text: str, machine: Declaration) -> list[Failure]:
    """Each kind once, at its first match. `text` has been through `plain`."""
    flags = target_flags(machine)
    found: dict[str, Failure] = {}
    for row in data.table("log-patterns")["failure"]:
        matches = filter(None, (re.search(pattern, text) for pattern in row["patterns"]))
        first = min(matches, key=lambda match: match.end(), default=None)
        if first and not found.keys() & set(row.get("unless", ())):
            steps = tuple(step.format(target=flags) for step in row["next"])
            line = text.count("\n", 0, first.end())
            quote = _quote(text, first)
            found[row["kind"]] = Failure(
                row["kind"], row["title"], row["cause"], steps, line, quote
            )
    return list(found.values())


def _quote(text: str, match: re.Match[str]) -> str:
    """The line on which a match ends. A compiler's can be thousands of characters long."""
    start, end = text.rfind("\n", 0, match.end()) + 1, text.index("\n", match.end())
    left, right = max(start, match.start() - _BEFORE), min(end, match.end() + _AFTER)
    before, after = "..." if left > start else "", "..." if right < end else ""
    return before + text[left:right].strip() + after
