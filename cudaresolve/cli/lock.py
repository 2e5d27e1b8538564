"""`cudaresolve lock`."""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace
from typing import TYPE_CHECKING

from cudaresolve.api import unchanged
from cudaresolve.cli import orders
from cudaresolve.cli.orders import Job
from cudaresolve.cli.printing import say, show_json
from cudaresolve.cli.progress import TerminalProgress
from cudaresolve.errors import CudaResolveError, InputError
from cudaresolve.formats.destination import DEFAULTS, STDOUT, Destination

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
    has_uv = any(orders.is_for_uv(job.destination) for job in jobs)
    if not (args.json or has_uv) and all(unchanged.is_current(*job[:4]) for job in jobs):
        say(*(f"{job.destination.settled().path} is up to date" for job in jobs))
        return 0
    from cudaresolve.api.locking import check_moved
    from cudaresolve.cli import summary

    drafts = _drafts(jobs)
    check_moved(jobs[0].order, drafts)
    for made in () if args.check else drafts:
        made.write()
        if made.path == STDOUT and made is drafts[0]:
            sys.stdout.buffer.write(str(made.outputs[-1].content).encode(errors="surrogateescape"))
            sys.stdout.flush()
    if args.json:
        reports = [
            summary.as_json(made) | {"name": job.name}
            for job, made in zip(jobs, drafts, strict=True)
        ]
        if args.check:
            reports = [
                report | {"up_to_date": made.is_current}
                for report, made in zip(reports, drafts, strict=True)
            ]
        show_json(reports[0] if len(reports) == 1 else {"locks": reports})
    for number, (job, made) in enumerate(zip(jobs, drafts, strict=True) if not args.json else ()):
        if number:
            say("")
        say(
            *(_verdict(made) if args.check else summary.summarize(made, job.order.upgrade_packages))
        )
        if made.install and not args.check:
            say(f"Install it with `{made.install}`")
    return int(args.check and not all(made.is_current for made in drafts))


def _drafts(jobs: list[Job]) -> list[Draft]:
    """One for each job. The targets that go into one uv project are locked together."""
    made: dict[int, Draft] = {}
    projects: dict[Destination, list[int]] = {}
    for number, job in enumerate(jobs):
        if orders.is_for_uv(job.destination) and not job.order.is_for_conda:
            place = replace(job.destination, label=None).settled()
            projects.setdefault(place, []).append(number)
        else:
            made[number] = _draft(job, alone=len(jobs) == 1)
    for place, numbers in projects.items():
        from cudaresolve.api import uv_project

        chosen = (jobs[number] for number in numbers)
        members = [uv_project.Member(j.order, j.machines, j.settings, j.name) for j in chosen]
        drafts = uv_project.draft(members, place, TerminalProgress())
        made.update(zip(numbers, drafts, strict=True))
    return [made[number] for number in range(len(jobs))]


def _draft(job: Job, alone: bool) -> Draft:
    from cudaresolve.api.locking import draft

    try:
        return draft(job.order, job.machines, job.destination, job.settings, TerminalProgress())
    except CudaResolveError as error:
        if not alone:
            error.hints += (f"this is for the target {job.name}; no lock was written",)
        raise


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
