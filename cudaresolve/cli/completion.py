"""`cudaresolve completion`."""

from __future__ import annotations

import argparse
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout, suppress
from typing import NamedTuple

from cudaresolve.cli import COMMANDS, make_parser
from cudaresolve.cli.printing import show


class _Words(NamedTuple):
    """What may follow one command."""

    command: str
    actions: list[str]
    flags: list[str]


def configure(parser: argparse.ArgumentParser) -> None:
    """Add this command's flags."""
    parser.add_argument("shell", choices=list(_SCRIPTS))


def run(args: argparse.Namespace) -> int:
    """Print a script. It lists the flags itself, so that a key press starts no Python."""
    show(*_SCRIPTS[args.shell](list(map(_words, COMMANDS))))
    return 0


def _help(*words: str) -> str:
    """argparse has no public list of a parser's flags, so they are read from its help."""
    with redirect_stdout(io.StringIO()) as text, suppress(SystemExit):
        make_parser(words[0], 200).parse_args([*words, "--help"])
    return re.sub(r"\x1b\[[\d;]*m", "", text.getvalue())


def _words(command: str) -> _Words:
    text = _help(command)
    actions = re.findall(r"^    ([a-z]+)  ", text, re.MULTILINE)
    text += "".join(_help(command, action) for action in actions)
    flags = re.findall(r"^  (?:-\w[^,\n]*, )?(--[\w-]+)", text, re.MULTILINE)
    return _Words(command, actions, sorted(set(flags)))


def _bash(commands: Sequence[_Words]) -> Iterator[str]:
    yield from ("_cudaresolve() {", '  local word="${COMP_WORDS[COMP_CWORD]}" words=""')
    yield '  case "$COMP_CWORD:${COMP_WORDS[1]}:$word" in'
    yield f'    1:*) words="{" ".join(COMMANDS)}" ;;'
    for command, actions, flags in commands:
        yield f'    *:{command}:-*) words="{" ".join(flags)}" ;;'
        if actions:
            yield f'    2:{command}:*) words="{" ".join(actions)}" ;;'
    yield from ("  esac", '  COMPREPLY=($(compgen -W "$words" -- "$word"))', "}")
    yield "complete -o default -F _cudaresolve cudaresolve"


def _zsh(commands: Sequence[_Words]) -> Iterator[str]:
    yield "(( $+functions[compdef] )) || { autoload -Uz compinit && compinit -i; }"
    yield "autoload -Uz bashcompinit && bashcompinit"
    yield from _bash(commands)


def _fish(commands: Sequence[_Words]) -> Iterator[str]:
    yield f"complete -c cudaresolve -f -n __fish_use_subcommand -a '{' '.join(COMMANDS)}'"
    for command, actions, flags in commands:
        start = f"complete -c cudaresolve -n '__fish_seen_subcommand_from {command}'"
        yield " ".join([start, *(f"-l {flag[2:]}" for flag in flags)])
        if actions:
            yield f"{start} -a '{' '.join(actions)}'"


_SCRIPTS = {"bash": _bash, "zsh": _zsh, "fish": _fish}
