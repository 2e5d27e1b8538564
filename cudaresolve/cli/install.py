"""`cudaresolve install`."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from cudaresolve.api.fitting import with_host
from cudaresolve.api.install import InstallResult, install_job
from cudaresolve.api.jobs import Job
from cudaresolve.api.sites import Manner
from cudaresolve.api.targets import declarations
from cudaresolve.cli import options, orders, proofs, summary
from cudaresolve.cli.printing import say, sections, show_json
from cudaresolve.cli.progress import TerminalProgress
from cudaresolve.locks.draft import Draft
from cudaresolve.progress import megabytes
from cudaresolve.resolve.result import Lock
from cudaresolve.target.declare import Declaration
from cudaresolve.text import counted


def configure(parser: argparse.ArgumentParser) -> None:
    """Add this command's flags."""
    orders.add_flags(parser)
    add = parser.add_argument
    where = "where to keep the lock (default: requirements.lock; for names alone it is not kept)"
    add("-o", "--output", metavar="PATH", help=where)
    add("--python", metavar="PATH", help="its interpreter (default: the active one, or ./.venv)")
    add("--system", action="store_true", help="install into the Python on PATH, even a base one")
    add("--prefix", metavar="DIR", help="where to create a conda environment (default: .conda)")
    add("--installer", choices=["pip", "uv"], help="default: uv")
    add("--no-verify", action="store_true", help="import nothing, and launch no kernel")
    add("--dry-run", action="store_true", help="show the changes and the download, and do nothing")
    add("--sync", action="store_true", help="also remove what is not in the lock")
    add("--repair", action="store_true", help="mend whatever is broken in the environment")
    add("--wheel-dir", metavar="DIR", help="keep the wheels that --allow-build compiles here")
    add("--json", action="store_true", help="print the summary as JSON on stdout")
    add("-v", "--verbose", action="store_true", help="show the installer's output")


def run(args: argparse.Namespace) -> int:
    """Install, and say what was done."""
    job = _job(args)
    planned: list[Lock] = []

    def announce(made: Draft) -> None:
        planned.append(made.lock)
        say(*summary.summarize(replace(made, outputs=()), job.order.upgrade_packages), "")

    result = install_job(job, _manner(args), TerminalProgress(args.verbose), announce)
    if args.dry_run:
        if not planned and job.order.has_inputs:
            announce(result.draft)
        say(f"This would change {counted(len(result.changes), 'package')} in {result.prefix}")
        say(*(f"  {line}" for line in result.changes))
        say(f"It would download {megabytes(result.download)}.")
    else:
        say(*_outcome(result, planned[0] if planned else None))
    if args.json:
        show_json(_as_json(result))
    return 0


def _job(args: argparse.Namespace) -> Job:
    job = orders.one_job(args)
    if args.repair and not args.files:
        job = job._replace(order=replace(job.order, files=(), extras=(), groups=()))
    stated = Declaration(**vars(options.values(args, options.HOST)))
    machines = [with_host(declared, stated) for declared in declarations(job.machines)]
    is_kept = job.order.files or args.output
    return job._replace(machines=machines, destination=job.destination if is_kept else None)


def _manner(args: argparse.Namespace) -> Manner:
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
    )


def _outcome(result: InstallResult, planned: Lock | None) -> Iterator[str]:
    """What was done. `planned` is the lock that was shown before the proof."""
    lock = result.lock
    changes = [line for line in result.changes if not (planned and line.endswith(" is added"))]
    has_moved = planned and planned.relaxed != lock.relaxed
    yield from sections(
        {
            "Relaxed after the proof, while your files stay as they are": (
                list(proofs.as_diff(lock.relaxed)) if has_moved else []
            ),
            "Changed in the environment": changes,
        }
    )
    if not planned:
        yield f"{result.prefix} passes `cudaresolve doctor`" + ("" if changes else " as it is")
    else:
        source = f" of {result.draft.path}" if result.draft.outputs else ""
        verb = "is" if len(lock.pins) == 1 else "are"
        text = f"The {counted(len(lock.pins), 'package')}{source} {verb} in {result.prefix}"
        requested = {pin.package.project for pin in lock.pins if pin.is_requested}
        if requested & set(result.imported):
            count = len(requested & set(result.imported))
            text += f", and {counted(count, 'requirement')} of yours imported"
        yield text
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
        "excused": result.excused,
        "ran_on": result.ran_on,
    }
