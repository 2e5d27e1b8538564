"""`cudaresolve completion`."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module

from cudaresolve.cli import COMMANDS
from cudaresolve.cli.printing import show

_Flags = Mapping[str, Sequence[str]]


def configure(parser: argparse.ArgumentParser) -> None:
    """Add this command's flags."""
    parser.add_argument("shell", choices=list(_SCRIPTS))


def run(args: argparse.Namespace) -> int:
    """Print a script. It lists the flags itself, so that a key press starts no Python."""
    show(*_SCRIPTS[args.shell]({name: _flags(name) for name in COMMANDS}))
    return 0


def _flags(command: str) -> list[str]:
    parser = argparse.ArgumentParser()
    import_module(f"cudaresolve.cli.{command}").configure(parser)
    return sorted(
        set(re.findall(r"^  (?:-\w[^,\n]*, )?(--[\w-]+)", parser.format_help(), re.MULTILINE))
    )


def _bash(flags: _Flags) -> Iterator[str]:
    yield from ("_cudaresolve() {", '  local word="${COMP_WORDS[COMP_CWORD]}" words=""')
    yield f'  if [ "$COMP_CWORD" = 1 ]; then words="{" ".join(flags)}"'
    yield '  elif [[ "$word" == -* ]]; then case "${COMP_WORDS[1]}" in'
    yield from (f'    {command}) words="{" ".join(own)}" ;;' for command, own in flags.items())
    yield from ("  esac; fi", '  COMPREPLY=($(compgen -W "$words" -- "$word"))', "}")
    yield "complete -o default -F _cudaresolve cudaresolve"


def _zsh(flags: _Flags) -> Iterator[str]:
    yield "autoload -Uz compinit bashcompinit && compinit && bashcompinit"
    yield from _bash(flags)


def _fish(flags: _Flags) -> Iterator[str]:
    yield f"complete -c cudaresolve -f -n __fish_use_subcommand -a '{' '.join(flags)}'"
    for command, own in flags.items():
        options = " ".join(f"-l {flag[2:]}" for flag in own)
        yield f"complete -c cudaresolve -n '__fish_seen_subcommand_from {command}' {options}"


_SCRIPTS = {"bash": _bash, "zsh": _zsh, "fish": _fish}
