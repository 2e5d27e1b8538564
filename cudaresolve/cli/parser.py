"""The parser of every command's flags."""

from __future__ import annotations

import argparse

TYPE_CHECKING = False  # Importing typing would slow down every command's start.
if TYPE_CHECKING:
    from typing import Any, NoReturn


class Parser(argparse.ArgumentParser):
    """A parser whose complaints hold no secret, and whose help is loaded only when it is shown."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(formatter_class=_formatter, allow_abbrev=False, **settings)

    def format_usage(self) -> str:
        """The one line that comes before a complaint."""
        from cudaresolve.cli import help_text

        return f"usage: {help_text.usage(self)}\n"

    def format_help(self) -> str:
        """The text of --help."""
        from cudaresolve.cli import help_text

        return help_text.page(self)

    def error(self, message: str) -> NoReturn:
        """argparse quotes the words that it does not know, and those may hold a login."""
        from cudaresolve.net.credentials import masked
        from cudaresolve.text import one_line

        super().error(one_line(masked(message)))


class CommandParser(Parser):
    """The parser of one command, or of one of its actions. Each takes -v."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.add_argument(
            "-v",
            "--verbose",
            action="store_true",
            default=argparse.SUPPRESS,  # An action's default must not undo its command's flag.
            help="also show architectures, evidence and other programs' output",
        )


def _formatter(prog: str) -> argparse.HelpFormatter:
    # Asking the terminal for its width takes a tenth of the start-up time.
    return argparse.HelpFormatter(prog, width=100)
