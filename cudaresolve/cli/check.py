"""`cudaresolve check`."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from cudaresolve.checking.fixing import Fix, find_fix
from cudaresolve.checking.judging import Report, check, worst
from cudaresolve.cli import check_report, options, sources, targets
from cudaresolve.cli.output import say, show, show_json
from cudaresolve.cli.progress import TerminalProgress
from cudaresolve.cli.recorded import WAIVERS, Recorded
from cudaresolve.compat.verdict import Status
from cudaresolve.errors import IncompatibleError, InputError, UnfinishedError
from cudaresolve.files import write_atomically
from cudaresolve.formats import requirements_lock
from cudaresolve.formats.locked import Environment, LockFile
from cudaresolve.formats.pins import read_lock
from cudaresolve.index.dependencies import allows_python
from cudaresolve.index.files import normalize
from cudaresolve.resolve.request import Request
from cudaresolve.target import profile
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace

_POLICY = [*WAIVERS, *(o for o in options.POLICY if o.name in ("strict", "exclude-newer"))]
EXIT_CODES = {Status.RUNS: 0, Status.FAILS: 1, Status.UNCHECKED: 3}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "locks",
        nargs="*",
        default=["requirements.lock"],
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
    targets.add_flags(parser)
    sources.add_flags(parser)
    options.add(parser, "what is accepted", _POLICY)


def run(args: argparse.Namespace) -> int:
    if args.write_fix and (len(args.locks) > 1 or args.no_fix):
        raise InputError("--write-fix takes one lock, and cannot be combined with --no-fix")
    if args.write_fix and os.path.realpath(args.write_fix) == os.path.realpath(args.locks[0]):
        raise InputError(f"{args.write_fix} is the lock being checked; save the fix beside it")
    results: list[dict[str, Any]] = []
    for path in args.locks:
        show(*[""] * bool(results and not args.json))
        with _as_file(path) as file:
            results.append(_check(file, "stdin" if path == "-" else path, args))
    status = worst(result["status"] for result in results)
    if args.json:
        show_json({"status": status, "locks": results})
    return EXIT_CODES[status]


@contextmanager
def _as_file(name: str) -> Iterator[Path]:
    """A lock is read more than once, which a pipe does not allow."""
    path = Path(name)
    if name != "-" and not (path.is_fifo() or path.is_char_device()):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="cudaresolve-") as folder:
        copy = Path(folder, "stdin")
        copy.write_bytes(sys.stdin.buffer.read() if name == "-" else path.read_bytes())
        yield copy


def _check(file: Path, path: str, args: argparse.Namespace) -> dict[str, Any]:
    whole = read_lock(file)
    if not (whole.pins or whole.command or whole.tool != "requirements"):
        raise InputError(f"{path} holds no pins")
    recorded = Recorded(whole.command, path)
    target = profile.combine([declared.target() for declared in recorded.declarations(args)])
    lock = read_lock(file, _environment(args, whole, path, target))
    if not allows_python(lock.requires_python, target.host.markers["python_full_version"]):
        raise IncompatibleError(
            f"{path} is for Python {lock.requires_python}, but the target has"
            f" {target.host.python_label}",
            hints=["name the Python that it is installed with in --python-version"],
        )
    policy = replace(
        _policy(args, recorded), no_binary=lock.no_binary, only_binary=lock.only_binary
    )
    with Workspace(sources.settings(args), lock.index, TerminalProgress()) as workspace:
        report = check(lock, target, workspace, policy)
        if not args.json:
            show(*check_report.describe(path, report))
        wanted = report.status is Status.FAILS and not args.no_fix
        fix = _fix(args, report, workspace, policy) if wanted else None
    return check_report.as_json(path, report, fix)


def _environment(
    args: argparse.Namespace, lock: LockFile, path: str, target: Target
) -> Environment:
    extras, groups = (frozenset(map(normalize, names)) for names in (args.extra, args.group))
    for kind, asked, known in (("extra", extras, lock.extras), ("group", groups, lock.groups)):
        if unknown := asked - known:
            details = [f"it has {', '.join(sorted(known)) or 'none'}"]
            raise InputError(f"{path} has no {kind} named {min(unknown)}", details=details)
    return Environment(target.host.markers, extras, groups)


def _policy(args: argparse.Namespace, recorded: Recorded) -> Request:
    from cudaresolve.api import cutoff

    given = options.values(args, _POLICY)

    def names(key: str) -> frozenset[str]:
        return recorded.waived(key).union(map(normalize, getattr(given, key)))

    return Request(
        (),
        exclude_newer=cutoff(given.exclude_newer) if given.exclude_newer else None,
        strict=given.strict,
        cpu_ok=names("cpu_ok"),
        without=names("without"),
        allow_build=names("allow_build"),
    )


def _fix(
    args: argparse.Namespace, report: Report, workspace: Workspace, policy: Request
) -> Fix | None:
    try:
        fix = find_fix(report, workspace, policy)
    except (IncompatibleError, UnfinishedError) as error:
        say(f"warning: the search for a fix did not finish: {error.message}")
        say(*(f"hint: {hint}" for hint in error.hints))
        return None
    if not fix:
        say("hint: no change of versions makes it run; `cudaresolve lock` on its inputs says why")
        return None
    if not args.json:
        show(*check_report.describe_fix(fix))
    if args.write_fix:
        text = requirements_lock.dumps(fix.lock, None, args.write_fix)
        write_atomically(Path(args.write_fix), text)
        say(f"Saved the fixed lock in {args.write_fix}")
    elif not args.json:
        say("hint: --write-fix PATH saves that as a hashed lock")
    return fix
