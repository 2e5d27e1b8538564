"""`cudaresolve why` for a conda environment."""

from __future__ import annotations

import argparse

from cudaresolve.cli import conda_common, conda_lock, targets
from cudaresolve.cli.output import show, show_json
from cudaresolve.conda.explain import chain, newer_versions
from cudaresolve.conda.locking import solve, with_python
from cudaresolve.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("files", nargs="*", metavar="FILE")
    parser.add_argument("--lock", metavar="PATH")
    conda_lock.add_relock_flags(parser)
    conda_common.add_flags(parser)


def run(args: argparse.Namespace) -> int:
    name, environment = args.name.lower(), conda_common.environment(args)
    declared = targets.declarations(args)
    target, pin_python = conda_common.target_of(declared), any(d.python_version for d in declared)
    kept = conda_lock.earlier(args, args.lock or conda_lock.default_output(target), target)
    with conda_common.opened(args, environment.pip) as (asked, workspace):
        solver, chosen = solve(environment, target, asked.policy, workspace, pin_python, kept)
        records = {record.name.normalized: record for record in chosen}
        if name not in records:
            similar = sorted(other for other in records if name in other)
            details = [f"the lock holds {', '.join(similar)}"] * bool(similar)
            details += ["for a pip package, see `via` in the lock"] * bool(environment.pip)
            raise InputError(f"the conda dependencies do not bring in {name}", details=details)
        artifact = solver.artifact(records[name])
        via = chain(solver.specs, chosen, name)
        newer = dict(newer_versions(solver, records[name]))
        target = with_python(target, list(map(solver.artifact, chosen)))
    if args.json:
        passed = [{"version": version, "reason": text} for version, text in newer.items()]
        about = {"name": name, "version": artifact.version, "build": artifact.build}
        show_json({**about, "required_by": [via], "newer": passed})
        return 0
    show(f"{artifact} is locked for {target}", f"  required by {via}", "")
    show("Newer releases:" if newer else "It is the newest release.")
    show(*(f"  {text}" for text in newer.values()))
    return 0
