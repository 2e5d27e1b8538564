"""The parser of every command's flags."""

from __future__ import annotations

import argparse

TYPE_CHECKING = False  # Importing typing would slow down every command's start.
if TYPE_CHECKING:
    from typing import NoReturn


class Parser(argparse.ArgumentParser):
    """A parser whose complaints hold no secret."""

    def error(self, message: str) -> NoReturn:
        """argparse quotes the words that it does not know, and those may hold a login."""
        from cudaresolve.net.credentials import masked
        from cudaresolve.text import one_line

        super().error(one_line(masked(message)))
