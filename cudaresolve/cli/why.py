"""`cudaresolve why`."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from itertools import groupby

from cudaresolve.api.lock import explain_pin
from cudaresolve.cli import orders, verdicts
from cudaresolve.cli.printing import show, show_json
from cudaresolve.cli.progress import TerminalProgress
from cudaresolve.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    """Add this command's flags."""
    parser.add_argument("name", metavar="NAME", help="a package that the requirements bring in")
    orders.add_flags(parser)
    text = "the lock whose pins are kept (default: the one that `lock` would replace)"
    parser.add_argument("--lock", dest="output", metavar="PATH", help=text)
    orders.add_run_builds(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    """Print what brings a package in, and what stands in the way of each newer release."""
    if args.output and not os.path.exists(args.output):
        raise InputError(f"there is no lock at {args.output}")
    why = explain_pin(args.name, orders.one_job(args), TerminalProgress(args.verbose))
    if args.json:
        newer = [{"version": version, "reason": text} for version, text in why.newer]
        show_json(
            {**verdicts.identity(why.package), "required_by": why.required_by, "newer": newer}
        )
        return 0
    show(
        f"{why.package} is locked for {why.target}",
        *(f"  required by {text}" for text in why.required_by),
        "",
    )
    show("Newer releases:" if why.newer else "It is the newest release.")
    reasons = [text for _, text in why.newer] if args.verbose else _folded(why.newer)
    show(*(f"  {line}" for line in reasons))
    return 0


def _folded(newer: Sequence[tuple[str, str]]) -> list[str]:
    """Releases in a row that have the same reason take two lines between them."""
    lines = []
    for _, group in groupby(newer, key=lambda release: release[1].replace(release[0], "")):
        (_, reason), *others = group
        lines.append(reason)
        if len(others) == 1:
            lines.append(others[0][1])
        elif others:
            lines.append(f"  likewise {len(others)} more, down to {others[-1][0]}")
    return lines
