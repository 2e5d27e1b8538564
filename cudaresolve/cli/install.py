"""`cudaresolve install`."""

from __future__ import annotations

import argparse
import os
import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from cudaresolve.api.fitting import with_host
from cudaresolve.api.install import InstallResult, install_job
from cudaresolve.api.jobs import Job
from cudaresolve.api.sites import Manner
from cudaresolve.api.targets import declarations
from cudaresolve.cli import changes, offers, options, orders, proofs, shortcut, summary
from cudaresolve.cli.printing import say, sections, show_json
from cudaresolve.cli.progress import TerminalProgress
from cudaresolve.installing import environments
from cudaresolve.paths import path_from
from cudaresolve.progress import megabytes
from cudaresolve.resolve.locking import NoLockError
from cudaresolve.resolve.result import Lock
from cudaresolve.target.declare import Declaration
from cudaresolve.text import counted, some

_NAMES_SHOWN = 4


def configure(parser: argparse.ArgumentParser) -> None:
    """Add this command's flags."""
    add_flags(parser, takes_inputs=True)
    parser.add_argument("--json", action="store_true", help="print the summary as JSON on stdout")


def add_flags(parser: argparse.ArgumentParser, takes_inputs: bool) -> None:
    """Add the flags that `run` has too."""
    orders.add_flags(parser, takes_inputs)
    add = parser.add_argument
    where = "where to keep the lock (default: requirements.lock; for names alone it is not kept)"
    add("-o", "--output", metavar="PATH", help=where)
    add(
        "--python",
        metavar="PATH",
        help="the environment's Python (default: the active one, or ./.venv)",
    )
    add("--system", action="store_true", help="install into the Python on PATH, even a base one")
    add("--prefix", metavar="DIR", help="where to create a conda environment (default: .conda)")
    add("--installer", choices=["pip", "uv"], help="default: uv")
    add("--no-verify", action="store_true", help="import nothing, and launch no kernel")
    add("--dry-run", action="store_true", help="show the changes and the download, and do nothing")
    add("--sync", action="store_true", help="also remove what is not in the lock")
    add("--repair", action="store_true", help="mend whatever is broken in the environment")
    add("--wheel-dir", metavar="DIR", help="keep the wheels that --allow-build compiles here")


def run(args: argparse.Namespace) -> int:
    """Install, and say what was done."""
    result = install_and_report(args)
    if not args.dry_run:
        say(*_next_step(result, args))
    if args.json:
        show_json(_as_json(result))
    return 0


def install_and_report(args: argparse.Namespace, entry: str | None = None) -> InstallResult:
    """Do what the flags say. `entry` is what `run` is about to start."""
    job, manner = _job(args, entry), _manner(args, entry)
    progress = TerminalProgress(args.verbose)
    planned: list[Lock] = []

    def announce(plan: InstallResult) -> None:
        planned.append(plan.lock)
        if entry is not None and not plan.changes and not args.verbose:
            return  # The user's own program is what is of interest.
        say(
            *summary.summarize(
                replace(plan.draft, outputs=()), job.order.upgrade_packages, args.verbose
            ),
            "",
        )
        if plan.download >= summary.WORTH_TELLING and not args.dry_run:
            say(f"Installing {megabytes(plan.download)} of downloads")

    try:
        result = install_job(job, manner, progress, announce)
    except NoLockError as refusal:
        mended = offers.accepted(job, refusal)
        if not mended:
            raise
        result = install_job(mended, manner, progress, announce)

    if not args.dry_run:
        say(*_outcome(result, planned[-1] if planned else None))
        return result
    if not planned and job.order.has_inputs:
        announce(result)
    say(f"This would change {counted(len(result.changes), 'package')} in {result.prefix}")
    say(*(f"  {line}" for line in result.changes))
    say(f"It would download {megabytes(result.download)}.")
    return result


def _job(args: argparse.Namespace, entry: str | None) -> Job:
    job = orders.one_job(argparse.Namespace(**vars(args), entry=entry))
    stated = Declaration(**vars(options.values(args, options.HOST)))
    machines = [with_host(declared, stated) for declared in declarations(job.machines)]
    order = job.order
    # The lock of names alone, or of a repair, would take the place of the folder's own.
    is_recorded = order.has_inputs and not orders.order_of(args).has_inputs
    is_kept = order.files or order.project or args.output or is_recorded
    return job._replace(machines=machines, destination=job.destination if is_kept else None)


def _manner(args: argparse.Namespace, entry: str | None) -> Manner:
    return Manner(
        python=args.python,
        system=args.system,
        prefix=args.prefix,
        installer=args.installer,
        verify=not args.no_verify,
        dry_run=args.dry_run,
        sync=args.sync,
        repair=args.repair,
        wheel_dir=args.wheel_dir,
        entry=entry,
        key=shortcut.key_for(args.words),
        named=shortcut.files_named(args.words),
    )


def _next_step(result: InstallResult, args: argparse.Namespace) -> list[str]:
    """How to use an environment that is not active, and that the user did not name."""
    if args.python or args.system or not result.python or environments.active():
        return []
    folder = path_from(result.python.parent)
    if (result.prefix / "conda-meta").is_dir():
        activate = (
            f"conda activate {shlex.quote(os.path.join(os.curdir, path_from(result.prefix)))}"
        )
    elif os.name == "nt":
        activate = os.path.join(folder, "activate")
    else:
        activate = f"source {shlex.quote(f'{folder}/activate')}"
    if result.started:
        return [
            "",
            f"Start your script with `cudaresolve run python SCRIPT`, or after `{activate}`",
        ]
    return ["", f"Use it after `{activate}`"]


def _outcome(result: InstallResult, planned: Lock | None) -> Iterator[str]:
    """What was done. `planned` is the lock that was shown before the proof."""
    lock = result.lock
    changed = [line for line in result.changes if not (planned and line.endswith(" is added"))]
    has_moved = planned and planned.relaxed != lock.relaxed
    yield from sections(
        {
            "Relaxed after the proof, while your files stay as they are": (
                changes.as_diff(lock.relaxed) if has_moved else []
            ),
            "Changed in the environment": changed,
        }
    )
    if not planned:
        yield f"{result.prefix} passes `cudaresolve doctor`" + ("" if changed else " as it is")
    else:
        source = f" of {result.draft.path}" if result.draft.outputs else ""
        verb = "is" if len(lock.pins) == 1 else "are"
        text = f"The {counted(len(lock.pins), 'package')}{source} {verb} in {result.prefix}"
        requested = {pin.package.project for pin in lock.pins if pin.is_requested}
        if requested & set(result.imported):
            count = len(requested & set(result.imported))
            text += f", and {counted(count, 'requirement')} of yours imported"
        yield text
    if result.started:
        yield f"The imports of {some(result.started, _NAMES_SHOWN)} work"
    yield from proofs.describe(result.excused, result.ran_on)


def _as_json(result: InstallResult) -> dict[str, Any]:
    built = [{"name": b.name, "file": b.filename, "kernels": b.kernels} for b in result.built]
    return summary.as_json(result.draft) | {
        "python": result.python and str(result.python),
        "installer": result.installer,
        "built": built,
        "environment_changes": result.changes,
        "download": result.download,
        "imported": result.imported,
        "started": result.started,
        "excused": result.excused,
        "ran_on": result.ran_on,
    }
