"""`cudaresolve lock`."""

from __future__ import annotations

import argparse
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from cudaresolve.cli import outputs, relocking, resolving, targets
from cudaresolve.cli.output import say, show_json
from cudaresolve.cli.outputs import DEFAULT_OUTPUT, STDOUT, Job
from cudaresolve.cli.summary import as_json, summarize
from cudaresolve.errors import CudaResolveError, InputError
from cudaresolve.files import write_atomically
from cudaresolve.formats import constraints, existing_lock, pylock, requirements_lock, uv_table
from cudaresolve.formats.existing_lock import Existing
from cudaresolve.formats.steering import Steering, steering
from cudaresolve.resolve.locking import make_lock
from cudaresolve.resolve.result import Lock

__all__ = ["DEFAULT_OUTPUT", "configure", "lock_and_write", "run"]


class _Made(NamedTuple):
    job: Job
    lock: Lock
    text: str
    old: Existing | None

    @property
    def changes(self) -> list[str]:
        whole = self.job.format != "uv"
        return existing_lock.changes(self.old, self.lock, whole) if self.old else []

    @property
    def is_current(self) -> bool:
        return bool(self.old and existing_lock.is_current(self.old, self.text, self.job.format))


def configure(parser: argparse.ArgumentParser) -> None:
    resolving.add_flags(parser)
    relocking.add_flags(parser)
    add = parser.add_argument
    add(
        "-o",
        "--output",
        metavar="PATH",
        help=f"where to write the lock, or - for stdout (default: {DEFAULT_OUTPUT})",
    )
    add(
        "--format",
        choices=list(outputs.DEFAULTS),
        help="default: by the name, as in pylock.toml, constraints.txt or pyproject.toml",
    )
    add("--all-targets", action="store_true", help="write a lock for each named target")
    add("--check", action="store_true", help="write nothing, and exit 1 if the lock is out of date")
    add("--json", action="store_true", help="print the summary as JSON on stdout")


def run(args: argparse.Namespace) -> int:
    if args.output == STDOUT and args.json:
        raise InputError("--json and -o - would both write to stdout")
    if args.output == STDOUT and args.check:
        raise InputError("--check needs a file to compare with, not -o -")
    made = _make_all(outputs.jobs(args), args)
    if not args.check:
        for one in made:
            _write(one)
    if args.json:
        reports = [_as_json(one, args.check) for one in made]
        show_json(reports[0] if len(made) == 1 else {"locks": reports})
    else:
        for one in made:
            say(*[""] * (one is not made[0]), *(_verdict(one) if args.check else _summary(one)))
    return int(args.check and not all(one.is_current for one in made))


def lock_and_write(args: argparse.Namespace) -> tuple[Lock, Path]:
    """For one target, with the summary on stderr. Flags that only `lock` has may be absent."""
    job = outputs.one_job(args)
    if job.output == STDOUT or job.format not in ("requirements", "pylock"):
        raise InputError(
            f"-o {job.output} gives no lock that can be installed by itself",
            hints=[f"name a file such as {DEFAULT_OUTPUT} or pylock.toml"],
        )
    (made,) = _make_all([job], args)
    _write(made)
    say(*_summary(made))
    return made.lock, Path(job.output)


def _make_all(jobs: list[Job], args: argparse.Namespace) -> list[_Made]:
    """All are made before any is written, so that a failure leaves them in step."""
    made = []
    for job in jobs:
        try:
            made.append(_make(job))
        except CudaResolveError as error:
            if len(jobs) > 1:
                error.details += (f"for the target {job.target_name}; no lock was written",)
            raise
    held = {pin.name for one in made for pin in one.lock.pins}
    if unknown := [line.name for line in relocking.moved(args) if line.name not in held]:
        raise InputError(f"these requirements do not bring in {unknown[0]}, so it cannot move")
    return made


def _make(job: Job) -> _Made:
    outputs.check_writable(job)
    args, target = job.args, targets.target(job.args)
    old = relocking.existing(job)
    with relocking.opened(job, old, target) as (request, workspace):
        outputs.check_not_included(job, request)
        lock = make_lock(request, target, workspace)
        if old:
            relocking.check_not_forced(old, request, lock, workspace)
        steers = job.format in ("constraints", "uv")
        steer = steering(lock, request, workspace) if steers else Steering()
    if steer.additions:
        note = f"constraints add no package, so also require {shlex.join(steer.additions)}"
        lock = replace(lock, notes=(*lock.notes, note))
    command = resolving.remake_command(args, target, *job.flags())
    if job.format == "uv":
        text = uv_table.dumps(lock, command, job.filename, steer)
    elif job.format == "constraints":
        text = constraints.dumps(lock, command, job.filename, steer, resolving.input_files(args))
    else:
        writer = pylock.dumps if job.format == "pylock" else requirements_lock.dumps
        text = writer(lock, command, job.filename)
    if job.format in ("requirements", "pylock"):
        text = existing_lock.with_branches(text, lock, workspace.commits)
    return _Made(job, lock, text, old)


def _write(made: _Made) -> None:
    output, text = made.job.output, made.text
    if output == STDOUT:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
    elif outputs.format_of(output) == "uv":
        write_atomically(Path(output), uv_table.merged(Path(output), text))
    else:
        write_atomically(Path(output), text)


def _summary(made: _Made) -> list[str]:
    output = made.job.output
    lines = list(summarize(made.lock, None if output == STDOUT else output, made.changes))
    names = {line.name for line in relocking.moved(made.job.args)}
    for pin in made.lock.pins:
        if pin.name in names and made.old and made.old.versions.get(pin.name) == pin.version:
            lines.append(f"{pin.package} did not move; `cudaresolve why {pin.name}` says why")
    return lines


def _verdict(made: _Made) -> list[str]:
    output = made.job.output
    if made.is_current:
        return [f"{output} is up to date"]
    same_versions = "the versions stand, but the files, their sources or the options differ"
    reasons = (made.changes or [same_versions]) if made.old else ["there is no such lock yet"]
    return [
        f"error: {output} is out of date",
        *(f"  {reason}" for reason in reasons),
        "hint: run this again without --check",
    ]


def _as_json(made: _Made, checking: bool) -> dict[str, Any]:
    report = {"name": made.job.target_name, "path": made.job.output, "changes": made.changes}
    return as_json(made.lock) | report | ({"up_to_date": made.is_current} if checking else {})
