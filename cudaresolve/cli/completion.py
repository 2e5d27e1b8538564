"""`cudaresolve completion`."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cudaresolve.cli import COMMANDS, make_parser
from cudaresolve.cli.flags import commands_of, flags_of
from cudaresolve.cli.printing import show


class _Words(NamedTuple):
    """What may follow one command."""

    command: str
    actions: list[str]
    flags: list[str]


def configure(parser: argparse.ArgumentParser) -> None:
    """Add this command's flags."""
    parser.add_argument("shell", choices=list(_SCRIPTS), help="the shell that the script is for")


def run(args: argparse.Namespace) -> int:
    """Print a script. It lists the flags itself, so that a key press starts no Python."""
    show(*_SCRIPTS[args.shell](list(map(_words, COMMANDS))))
    return 0


def _words(command: str) -> _Words:
    parser = commands_of(make_parser(command))[command]
    actions = commands_of(parser)
    flags = [flag for one in (parser, *actions.values()) for flag in flags_of(one)]
    names = {name for flag in flags for name in flag.names if name.startswith("--")}
    return _Words(command, list(actions), sorted(names))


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
