"""`cudaresolve check`."""

from __future__ import annotations

import argparse
import os
from dataclasses import replace

from cudaresolve.api.check import Checked, check_lock
from cudaresolve.api.jobs import Job
from cudaresolve.api.projects import usual_lock
from cudaresolve.api.targets import declarations
from cudaresolve.cli import check_report, options, orders, sources, targets
from cudaresolve.cli.printing import say, show, show_json
from cudaresolve.cli.progress import TerminalProgress
from cudaresolve.compat.report import worst
from cudaresolve.errors import InputError
from cudaresolve.locks.destination import Destination

_POLICY = options.only("cpu-ok", "without", "allow-build", "strict", "exclude-newer", "resolution")


def configure(parser: argparse.ArgumentParser) -> None:
    """Add this command's flags."""
    parser.add_argument(
        "locks",
        nargs="*",
        metavar="LOCK",
        help="pinned requirements, a TOML lock, a conda lock (explicit, or conda-lock.yml),"
        " or - for stdin (default: requirements.lock)",
    )
    for flag, what in (("--extra", "extra"), ("--group", "dependency group")):
        text = f"also install this {what} of the lock's project"
        parser.add_argument(flag, action="append", default=[], metavar="NAME", help=text)
    parser.add_argument("--no-fix", action="store_true", help="do not search for a fix")
    parser.add_argument("--write-fix", metavar="PATH", help="save the fix as hashed requirements")
    parser.add_argument("--json", action="store_true", help="print JSON")
    orders.add_run_builds(parser)
    targets.add_flags(parser)
    sources.add_flags(parser)
    options.add(parser, "what is accepted", _POLICY)


def run(args: argparse.Namespace) -> int:
    """Check each lock. The exit code is that of the worst."""
    args.locks = args.locks or [usual_lock()]
    results: list[Checked] = []
    reports = []
    for path, job in _cases(args):
        if results and not args.json:
            show("")
        result = _check(path, job, args)
        results.append(result)
        if args.json:
            reports.append(check_report.as_json(result) | ({"name": job.name} if job.name else {}))
        else:
            _show(result, job, args.verbose)
        _advise(result, args)
    status = worst(result.status for result in results)
    if args.json:
        show_json({"status": status, "locks": reports})
    return status.exit_code


def _cases(args: argparse.Namespace) -> list[tuple[str, Job]]:
    """Each lock, with each target that it is to be judged for."""
    if args.write_fix and (len(args.locks) > 1 or args.no_fix):
        raise InputError("--write-fix takes one lock, and cannot be combined with --no-fix")
    order = replace(
        orders.order_of(args, _POLICY), extras=tuple(args.extra), groups=tuple(args.group)
    )
    given = Job(order, targets.declarations(args), Destination(), sources.settings(args))
    cases = [(path, job) for path in args.locks for job in _jobs(path, given, args)]
    if args.write_fix and len(cases) > 1:
        raise InputError("--write-fix takes one target", hints=["choose it with --target NAME"])
    return cases


def _check(path: str, job: Job, args: argparse.Namespace) -> Checked:
    progress, wants_fix = TerminalProgress(args.verbose), not args.no_fix
    return check_lock(
        path, job.machines, job.order, job.settings, progress, wants_fix, args.write_fix
    )


def _show(result: Checked, job: Job, verbose: bool) -> None:
    if job.name:
        show(f"Target {job.name}:")
    show(*check_report.describe(result, verbose))


def _advise(result: Checked, args: argparse.Namespace) -> None:
    say(*(f"hint: {hint}" for hint in result.hints))
    if result.fix and args.write_fix:
        say(f"Saved the fixed lock in {args.write_fix}")
    elif result.fix and not args.json:
        say("hint: --write-fix PATH saves that as a hashed lock")


def _jobs(path: str, given: Job, args: argparse.Namespace) -> list[Job]:
    """What a lock is judged for. A uv.lock serves each named target, with that one's extras."""
    if os.path.basename(path) not in ("uv.lock", "poetry.lock"):
        return [given]
    from cudaresolve.api import project_locks

    found = []
    for job in (path.endswith("uv.lock") and orders.named_for_check(args)) or [given]:
        order = project_locks.order_for(path, job.order, job.name)
        machines = project_locks.machines_for(path, declarations(job.machines))
        found.append(job._replace(order=order, machines=machines))
    return found
