"""`cudaresolve install`."""

from __future__ import annotations

import argparse
from dataclasses import replace
from typing import TYPE_CHECKING

from cudaresolve.api.jobs import Job
from cudaresolve.api.targets import declarations
from cudaresolve.cli import options, orders
from cudaresolve.cli.printing import say, show_json
from cudaresolve.cli.progress import TerminalProgress
from cudaresolve.progress import megabytes
from cudaresolve.text import counted

if TYPE_CHECKING:
    from cudaresolve.api.install_flow import InstallResult
    from cudaresolve.formats.destination import Destination


def configure(parser: argparse.ArgumentParser) -> None:
    """Add this command's flags."""
    orders.add_flags(parser)
    add = parser.add_argument
    where = "where to keep the lock (default: requirements.lock; for names alone it is not kept)"
    add("-o", "--output", metavar="PATH", help=where)
    add("--python", metavar="PATH", help="the interpreter to install for (default: the active one)")
    add("--prefix", metavar="DIR", help="where to create a conda environment (default: .conda)")
    add("--installer", choices=["pip", "uv"], help="default: the environment's pip, or else uv")
    add("--no-verify", action="store_true", help="do not import the requirements afterwards")
    add("--dry-run", action="store_true", help="show the changes and the download, and do nothing")
    add("--sync", action="store_true", help="also remove what is not in the lock")
    add("--wheel-dir", metavar="DIR", help="keep the wheels that --allow-build compiles here")
    add("--json", action="store_true", help="print the summary as JSON on stdout")


def run(args: argparse.Namespace) -> int:
    """Install, and say what was done."""
    job = orders.one_job(args)
    # A profile comes from another machine, so only flags and settings can ask for a host.
    host = vars(options.values(args, options.HOST))
    job = job._replace(
        machines=[replace(declared, **host) for declared in declarations(job.machines)]
    )
    destination = job.destination if job.order.files or args.output else None
    return _install(args, job, destination)


def _install(args: argparse.Namespace, job: Job, destination: Destination | None) -> int:
    # These take longer to import than an unchanged lock takes to recognise.
    from cudaresolve.api.drafts import Draft
    from cudaresolve.api.install_flow import Manner
    from cudaresolve.api.installing import install_order
    from cudaresolve.cli import summary

    manner = Manner(
        args.python,
        args.prefix,
        args.installer,
        not args.no_verify,
        args.dry_run,
        args.sync,
        args.wheel_dir,
    )

    def announce(made: Draft) -> None:
        say(
            *summary.summarize(
                made if destination else Draft(made.lock), job.order.upgrade_packages
            ),
            "",
        )

    result = install_order(
        job.order, job.machines, destination, manner, job.settings, TerminalProgress(), announce
    )
    if args.dry_run:
        announce(replace(result.draft, outputs=()))
        say(f"This would change {counted(len(result.changes), 'package')} in {result.prefix}")
        say(
            *(f"  {line}" for line in result.changes),
            f"It would download {megabytes(result.download)}.",
        )
    else:
        say(_outcome(result))
    if args.json:
        built = [
            {"name": one.name, "file": one.filename, "kernels": one.kernels} for one in result.built
        ]
        about = {
            "python": result.python and str(result.python),
            "installer": result.installer,
            "built": built,
        }
        done = {
            "environment_changes": result.changes,
            "download": result.download,
            "imported": result.imported,
        }
        show_json(summary.as_json(result.draft) | about | done)
    return 0


def _outcome(result: InstallResult) -> str:
    count = len(result.lock.pins)
    source = f" of {result.draft.path}" if result.draft.outputs else ""
    verb = "is" if count == 1 else "are"
    text = f"The {counted(count, 'package')}{source} {verb} in {result.prefix}"
    return f"{text}, and each of your requirements imports" if result.imported else text
