"""`cudaresolve run`."""

from __future__ import annotations

import argparse

from cudaresolve import starting
from cudaresolve.cli import install, shortcut
from cudaresolve.cli.printing import say
from cudaresolve.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    """Add this command's flags, which are those of `install`."""
    install.add_flags(parser, takes_inputs=False)
    text = "what to run in the environment, such as python demo.py"
    parser.add_argument("user_command", nargs=argparse.REMAINDER, metavar="COMMAND", help=text)


def run(args: argparse.Namespace) -> int:
    """Bring the project's environment up to date, and then become the command."""
    command = args.user_command
    if command[:1] == ["--"]:
        command = command[1:]
    if not command:
        raise InputError(
            "there is no command to run", hints=["as in: cudaresolve run python demo.py"]
        )
    result = install.install_and_report(args, starting.entry_of(command) or "")
    if args.dry_run:
        return 0
    if not result.python:
        raise InputError(f"{result.prefix} has no Python", hints=["add python to its file"])
    say("")
    return shortcut.start(command, str(result.python), str(result.prefix), result.paths)
