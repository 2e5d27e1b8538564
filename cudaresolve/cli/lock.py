"""`cudaresolve lock`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cudaresolve.api.jobs import Job, read
from cudaresolve.api.unchanged import is_current
from cudaresolve.cli import orders
from cudaresolve.cli.printing import say, show_json
from cudaresolve.cli.progress import TerminalProgress
from cudaresolve.errors import InputError
from cudaresolve.formats.destination import DEFAULTS, STDOUT

if TYPE_CHECKING:
    from cudaresolve.api.drafts import Draft


def configure(parser: argparse.ArgumentParser) -> None:
    """Add this command's flags."""
    orders.add_flags(parser)
    add = parser.add_argument
    where = f"where to write the lock, or - for stdout (default: {DEFAULTS['requirements']})"
    add("-o", "--output", metavar="PATH", help=where)
    by_name = "default: by the name, as in pylock.toml, constraints.txt or pyproject.toml"
    add("--format", choices=list(DEFAULTS), help=by_name)
    add("--all-targets", action="store_true", help="write a lock for each named target")
    add("--check", action="store_true", help="write nothing, and exit 1 if the lock is out of date")
    add("--json", action="store_true", help="print the summary as JSON on stdout")


def run(args: argparse.Namespace) -> int:
    """Make each lock. All are made before any is written, so that a failure leaves them in step."""
    if args.output == STDOUT and args.json:
        raise InputError("--json and -o - would both write to stdout")
    if args.output == STDOUT and args.check:
        raise InputError("--check needs a file to compare with, not -o -")
    jobs = orders.jobs(args)
    readings = {number: read(job) for number, job in enumerate(jobs) if not job.is_for_uv}
    if not args.json and len(readings) == len(jobs) and all(map(is_current, readings.values())):
        say(*(f"{reading.path} is up to date" for reading in readings.values()))
        return 0
    # This takes longer to import than an unchanged lock takes to recognise.
    from cudaresolve.api.locking import draft_all

    drafts = draft_all(jobs, TerminalProgress(), readings)
    if not args.check:
        _write(drafts)
    if args.json:
        _show_json(jobs, drafts, args.check)
    else:
        _report(jobs, drafts, args.check)
    return int(args.check and not all(made.is_current for made in drafts))


def _write(drafts: Sequence[Draft]) -> None:
    for made in drafts:
        made.write()
    if drafts[0].path == STDOUT:
        sys.stdout.buffer.write(drafts[0].outputs[-1].data)
        sys.stdout.flush()


def _show_json(jobs: Sequence[Job], drafts: Sequence[Draft], is_check: bool) -> None:
    from cudaresolve.cli import summary

    reports = []
    for job, made in zip(jobs, drafts, strict=True):
        report = summary.as_json(made) | {"name": job.name}
        if is_check:
            report["up_to_date"] = made.is_current
        reports.append(report)
    show_json(reports[0] if len(reports) == 1 else {"locks": reports})


def _report(jobs: Sequence[Job], drafts: Sequence[Draft], is_check: bool) -> None:
    from cudaresolve.cli import summary

    for job, made in zip(jobs, drafts, strict=True):
        if made is not drafts[0]:
            say("")
        if is_check:
            say(*_verdict(made))
            continue
        say(*summary.summarize(made, job.order.upgrade_packages))
        if made.install:
            say(f"Install it with `{made.install}`")


def _verdict(made: Draft) -> list[str]:
    if made.is_current:
        return [f"{made.path} is up to date"]
    same_versions = "the versions stand, but the files, their sources or the options differ"
    reasons = (
        ["there is no such lock yet"] if made.earlier is None else made.changes or [same_versions]
    )
    return [
        f"error: {made.path} is out of date",
        *(f"  {reason}" for reason in reasons),
        "hint: run this again without --check",
    ]
