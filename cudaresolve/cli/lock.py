"""`cudaresolve lock`."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from cudaresolve.cli import resolving, targets
from cudaresolve.cli.output import say, show_json
from cudaresolve.cli.summary import as_json, summarize
from cudaresolve.errors import InputError
from cudaresolve.files import write_atomically
from cudaresolve.formats import requirements_lock
from cudaresolve.resolve.locking import make_lock

DEFAULT_OUTPUT = "requirements.lock"


def configure(parser: argparse.ArgumentParser) -> None:
    resolving.add_flags(parser)
    parser.add_argument(
        "-o",
        "--output",
        default=DEFAULT_OUTPUT,
        metavar="PATH",
        help="where to write the lock, or - for stdout (default: %(default)s)",
    )
    parser.add_argument("--json", action="store_true", help="print the summary as JSON on stdout")


def run(args: argparse.Namespace) -> int:
    to_stdout = args.output == "-"
    if to_stdout and args.json:
        raise InputError("--json and -o - would both write to stdout")
    if os.path.realpath(args.output) in map(os.path.realpath, resolving.input_files(args)):
        raise InputError(f"{args.output} is an input, so the lock cannot be written there")
    target = targets.target(args)
    with resolving.opened(args) as (request, workspace):
        lock = make_lock(request, target, workspace)
    named = () if to_stdout or args.output == DEFAULT_OUTPUT else ("-o", args.output)
    command = resolving.remake_command(args, target, *named)
    text = requirements_lock.dumps(lock, command, DEFAULT_OUTPUT if to_stdout else args.output)
    if to_stdout:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
    else:
        write_atomically(Path(args.output), text)
    if args.json:
        show_json(as_json(lock))
    else:
        say(*summarize(lock, None if to_stdout else args.output))
    return 0
