"""`cudaresolve lock`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from cudaresolve.api.jobs import Job, Reading, read
from cudaresolve.api.unchanged import is_current
from cudaresolve.cli import orders
from cudaresolve.cli.printing import say, show_json
from cudaresolve.cli.progress import TerminalProgress
from cudaresolve.errors import InputError
from cudaresolve.locks.destination import DEFAULTS, STDOUT

if TYPE_CHECKING:
    from cudaresolve.locks.draft import Draft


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
    saves = "also save every file of the lock in DIR, for a machine with no network"
    add("--download", metavar="DIR", help=saves)
    add("--json", action="store_true", help="print the summary as JSON on stdout")


def run(args: argparse.Namespace) -> int:
    """Make each lock. All are made before any is written, so that a failure leaves them in step."""
    _check_flags(args)
    jobs = orders.jobs(args)
    if args.download:
        from cudaresolve.api.download import check_can_download

        check_can_download(jobs[0])
    readings = {number: read(job) for number, job in enumerate(jobs) if not job.is_for_uv}
    needs_pins = args.json or args.download or len(readings) < len(jobs)
    if not needs_pins and all(map(is_current, readings.values())):
        say(*(f"{reading.path} is up to date" for reading in readings.values()))
        return 0
    # This takes longer to import than an unchanged lock takes to recognise.
    from cudaresolve.api.lock import draft_all

    drafts = draft_all(jobs, TerminalProgress(args.verbose), readings)
    if not args.check:
        _write(drafts)
    if args.json:
        _show_json(jobs, drafts, args.check)
    else:
        _report(jobs, drafts, args)
    if args.download:
        _download(drafts, readings, args.download)
    is_stale = not all(made.is_current for made in drafts)
    return 1 if args.check and is_stale else 0


def _check_flags(args: argparse.Namespace) -> None:
    if args.output == STDOUT and args.json:
        raise InputError("--json and -o - would both write to stdout")
    if args.output == STDOUT and args.check:
        raise InputError("--check needs a file to compare with, not -o -")
    if args.download and args.check:
        raise InputError("--check writes nothing, so it cannot go with --download")


def _write(drafts: Sequence[Draft]) -> None:
    for made in drafts:
        made.write()
    if drafts[0].path == STDOUT:
        sys.stdout.buffer.write(drafts[0].outputs[-1].data)
        sys.stdout.flush()


def _download(drafts: Sequence[Draft], readings: Mapping[int, Reading], folder: str) -> None:
    from cudaresolve.api.download import download_lock

    for number, made in enumerate(drafts):
        say("", *download_lock(made, readings[number], folder, TerminalProgress()).lines())


def _show_json(jobs: Sequence[Job], drafts: Sequence[Draft], is_check: bool) -> None:
    from cudaresolve.cli import summary

    reports = []
    for job, made in zip(jobs, drafts, strict=True):
        report = summary.as_json(made) | {"name": job.name}
        if is_check:
            report["up_to_date"] = made.is_current
        reports.append(report)
    show_json(reports[0] if len(reports) == 1 else {"locks": reports})


def _report(jobs: Sequence[Job], drafts: Sequence[Draft], args: argparse.Namespace) -> None:
    from cudaresolve.cli import summary

    for job, made in zip(jobs, drafts, strict=True):
        if made is not drafts[0]:
            say("")
        if args.check:
            say(*_verdict(made))
            continue
        say(*summary.summarize(made, job.order.upgrade_packages, args.verbose))
        if not args.download:  # That has steps of its own.
            say(*summary.next_steps(made))


def _verdict(made: Draft) -> list[str]:
    from cudaresolve.cli import changes

    if made.is_current:
        return [f"{made.path} is up to date"]
    same_versions = "the versions stand, but the files, their sources or the options differ"
    reasons = (
        ["there is no such lock yet"]
        if made.earlier is None
        else changes.describe(made) or [same_versions]
    )
    return [
        f"error: {made.path} is out of date",
        *(f"  {reason}" for reason in reasons),
        "hint: run this again without --check",
    ]
