"""`cudaresolve detect`."""

from __future__ import annotations

import argparse

from cudaresolve.cli import targets
from cudaresolve.cli.printing import say, show, show_json, table
from cudaresolve.files import write
from cudaresolve.target import profile
from cudaresolve.target.model import NO_GPU
from cudaresolve.versions import dotted


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the flags of `detect` to its parser."""
    parser.add_argument(
        "-o", "--output", metavar="PATH", help="save a profile here, or - to print it"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    targets.add_flags(parser)


def run(args: argparse.Namespace) -> int:
    """Print the target or save it as a profile, and return the exit status."""
    target = targets.target(args)
    if args.output == "-":
        show(*profile.dumps(target).splitlines())
        return 0
    if args.output:
        write(args.output, profile.dumps(target), profile.KIND)
        say(f"Saved {args.output}; use it with --target {args.output}")
    if args.json:
        show_json(profile.describe(target))
        return 0
    host = target.host
    rows = [("GPU", str(gpu)) for gpu in target.gpus] or [("GPU", NO_GPU)]
    if target.gpus:
        rows.append(("Driver", f"{target.driver.version} (CUDA {dotted(target.driver.cuda)})"))
    rows += [("Python", host.python_label), ("Platform", host.platform)]
    rows += [("glibc", dotted(host.glibc))] if host.glibc else []
    show(*table(rows))
    return 0
