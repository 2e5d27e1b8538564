"""`cudaresolve check` for conda's locks."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

from cudaresolve.checking.judging import worst
from cudaresolve.cli import conda_common, conda_report
from cudaresolve.cli.check import EXIT_CODES
from cudaresolve.cli.conda_input import is_conda_lock
from cudaresolve.cli.output import show, show_json
from cudaresolve.cli.recorded import Recorded
from cudaresolve.compat.verdict import Status
from cudaresolve.conda import checking, lockfiles
from cudaresolve.conda.artifact import SUBDIRS
from cudaresolve.conda.locking import policy_of, with_python
from cudaresolve.conda.pip_section import PipSection
from cudaresolve.errors import IncompatibleError, InputError, UnfinishedError
from cudaresolve.target import profile

_WORDS = {Status.FAILS: "does not run", Status.UNCHECKED: "could not be fully checked"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("locks", nargs="+", metavar="LOCK")
    parser.add_argument("--no-fix", action="store_true")
    conda_common.add_flags(parser)


def run(args: argparse.Namespace) -> int:
    for path in (path for path in args.locks if not is_conda_lock(path)):
        raise InputError(f"{path} is not a conda lock, so check it in a command of its own")
    results = [_check(path, args) for path in args.locks]
    status = worst(result["status"] for result in results)
    if args.json:
        show_json({"status": status, "locks": results})
    return EXIT_CODES[status]


def _check(path: str, args: argparse.Namespace) -> dict[str, Any]:
    recorded = Recorded(lockfiles.remake_line(Path(path)), path)
    target = conda_common.target_of(recorded.declarations(args))
    locked = lockfiles.read_lock(Path(path), SUBDIRS[target.host.platform])
    lines = [(Path(path), number, text) for number, text in enumerate(locked.pip, 1)]
    with conda_common.opened(args, lines) as (asked, workspace):
        cpu_ok = asked.policy.cpu_ok | recorded.waived("cpu_ok")
        without = asked.policy.without | recorded.waived("without")
        policy = policy_of(replace(asked.policy, cpu_ok=cpu_ok))
        packages, verdicts = checking.check(locked.packages, target, policy, workspace)
        target, status = with_python(target, packages), conda_report.status_of(verdicts)
        pip: list[str] = []
        try:
            if lines and status is not Status.FAILS:
                request = replace(asked.pip(target), cpu_ok=cpu_ok, without=without)
                again = PipSection(packages, verdicts, target, workspace).lock(request)
                lacking = {pin.name for pin in again.pins} - {r.name for r in request.requirements}
                if lacking:
                    raise IncompatibleError(f"the pip part lacks {', '.join(sorted(lacking))}")
        except (IncompatibleError, UnfinishedError) as error:
            status = Status.FAILS if isinstance(error, IncompatibleError) else Status.UNCHECKED
            pip = [error.message, *(f"  {detail}" for detail in error.details)]
    if not args.json:
        show(f"{path} {_WORDS.get(status, 'runs')} on {target}")
        show(*[""] * bool(verdicts), *conda_report.rows(verdicts))
        found = {
            "Problems": [*conda_report.problems(verdicts), *pip],
            "Optional features that will not work": conda_report.lost_features(verdicts),
        }
        show(*conda_report.sections(found))
        if status is Status.FAILS:
            show("", "hint: `cudaresolve lock` on its environment file finds builds that run")
    return {
        "lock": path,
        "status": status,
        "target": profile.describe(target),
        "packages": conda_report.packages_as_json(packages, verdicts),
        "pip_problems": pip,
    }
