"""`cudaresolve why`."""

from __future__ import annotations

import argparse
import os

from cudaresolve.cli import outputs, relocking, resolving, targets
from cudaresolve.cli.output import show, show_json
from cudaresolve.errors import InputError
from cudaresolve.index.files import normalize
from cudaresolve.resolve.explain import chains
from cudaresolve.resolve.locking import solve
from cudaresolve.resolve.why import demands_on, newer_releases


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="a package that the requirements bring in")
    resolving.add_flags(parser)
    parser.add_argument(
        "--lock",
        dest="output",
        metavar="PATH",
        help=f"the lock whose pins are kept (default: {outputs.DEFAULT_OUTPUT})",
    )
    relocking.add_flags(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    job = outputs.one_job(args)
    if args.output and not os.path.exists(args.output):
        raise InputError(f"there is no lock at {args.output}")
    name, target = normalize(args.name), targets.target(job.args)
    with relocking.opened(job, relocking.existing(job), target) as (request, workspace):
        solution = solve(request, target, workspace)
        if name not in solution.pins:
            similar = sorted(build.name for build in solution.builds if name in build.name)
            details = [f"the lock holds {', '.join(similar)}"] * bool(similar)
            raise InputError(f"these requirements do not bring in {name}", details=details)
        build = solution.pins[name].build
        required_by = chains(demands_on(solution, name))
        newer = list(newer_releases(solution, name))
    if args.json:
        passed = [{"version": str(entry.version), "reason": entry.text} for entry in newer]
        show_json(
            {
                "name": name,
                "version": str(build.version),
                "required_by": required_by,
                "newer": passed,
            }
        )
        return 0
    show(f"{build} is locked for {target}", *(f"  required by {text}" for text in required_by), "")
    show(
        "Newer releases:" if newer else "It is the newest release.", *(f"  {e.text}" for e in newer)
    )
    return 0
