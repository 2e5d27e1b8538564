"""`cudaresolve check` for conda's locks."""

from __future__ import annotations

import argparse
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from cudaresolve.cli import conda_common, conda_report, options, targets
from cudaresolve.cli.conda_input import is_conda_lock
from cudaresolve.cli.output import show, show_json
from cudaresolve.compat.verdict import Status
from cudaresolve.conda import checking, lockfiles
from cudaresolve.conda.artifact import SUBDIRS
from cudaresolve.conda.locking import policy_of, with_python
from cudaresolve.conda.pip_section import PipSection
from cudaresolve.errors import IncompatibleError, InputError, UnfinishedError
from cudaresolve.index.files import normalize
from cudaresolve.target import nvml, profile
from cudaresolve.target.declare import Declaration
from cudaresolve.target.model import Target

_EXIT_CODES = {Status.FAILS: 1, Status.UNCHECKED: 3, Status.RUNS: 0}
_WORDS = {Status.FAILS: "does not run", Status.UNCHECKED: "could not be fully checked"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("locks", nargs="+", metavar="LOCK")
    parser.add_argument("--no-fix", action="store_true")
    conda_common.add_flags(parser)


def run(args: argparse.Namespace) -> int:
    for path in (path for path in args.locks if not is_conda_lock(path)):
        raise InputError(f"{path} is not a conda lock, so check it in a command of its own")
    results = [_check(path, args) for path in args.locks]
    status = next(s for s in _EXIT_CODES if any(result["status"] is s for result in results))
    if args.json:
        show_json({"status": status, "locks": results})
    return _EXIT_CODES[status]


def _recorded(path: str) -> argparse.Namespace:
    """The target and waivers in the header of a lock of our own."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    options.add(parser, "recorded", [*options.TARGET, *conda_common.POLICY])
    try:
        return parser.parse_known_args(lockfiles.remake_words(Path(path)))[0]
    except (argparse.ArgumentError, ValueError) as error:
        raise InputError(f"{path}: the remake line in its header is damaged: {error}") from error


def _target(args: argparse.Namespace, recorded: argparse.Namespace) -> Target:
    """This machine, where it has a GPU and none is declared. Otherwise the header fills gaps."""
    declared = targets.declarations(args)
    try:
        detected = not any(d.gpus for d in declared) and nvml.detect_gpus()
    except InputError:
        detected = False
    if recorded.gpu and not detected:
        rest = (getattr(recorded, field.name) for field in fields(Declaration)[1:])
        header = Declaration(tuple(recorded.gpu), *rest)
        declared = [declaration.over(header) for declaration in declared]
    return conda_common.target_of(declared)


def _check(path: str, args: argparse.Namespace) -> dict[str, Any]:
    recorded = _recorded(path)
    target = _target(args, recorded)
    locked = lockfiles.read_lock(Path(path), SUBDIRS[target.host.platform])
    lines = [(Path(path), number, text) for number, text in enumerate(locked.pip, 1)]
    with conda_common.opened(args, lines) as (request, workspace):
        request = replace(
            request,
            cpu_ok=request.cpu_ok.union(map(normalize, recorded.cpu_ok or ())),
            without=request.without.union(map(normalize, recorded.without or ())),
        )
        packages, verdicts = checking.check(locked.packages, target, policy_of(request), workspace)
        target, status = with_python(target, packages), conda_report.status_of(verdicts)
        pip: list[str] = []
        try:
            if lines and status is not Status.FAILS:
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
