"""`cudaresolve lock` for a conda environment."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from cudaresolve.cli import conda_common, conda_report, resolving, summary, targets
from cudaresolve.cli.output import say, show_json
from cudaresolve.conda import lockfiles
from cudaresolve.conda.artifact import SUBDIRS
from cudaresolve.conda.environment import Environment
from cudaresolve.conda.locking import CondaLock, Earlier, make_lock
from cudaresolve.errors import IncompatibleError, InputError
from cudaresolve.files import write_atomically
from cudaresolve.formats import requirements_lock
from cudaresolve.index.files import normalize
from cudaresolve.target import profile
from cudaresolve.target.model import Target


def add_relock_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-U", "--upgrade", action="store_true")
    parser.add_argument("-P", "--upgrade-package", action="append", default=[])


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE")
    parser.add_argument("-o", "--output", metavar="PATH")
    parser.add_argument("--check", action="store_true")
    add_relock_flags(parser)
    conda_common.add_flags(parser)


def default_output(target: Target) -> str:
    return f"conda-{SUBDIRS[target.host.platform]}.lock"


def earlier(args: argparse.Namespace, path: str, target: Target) -> Earlier:
    """The pins of the lock at `path`, which stay where they still fit."""
    if args.upgrade or not os.path.isfile(path) or not os.path.getsize(path):
        return Earlier()
    try:
        locked = lockfiles.read_lock(Path(path), SUBDIRS[target.host.platform], may_be_empty=True)
    except InputError as error:
        hint = "choose another path with -o, or replace the file with --upgrade"
        raise InputError(error.message, hints=[hint]) from error
    freed = set(map(normalize, args.upgrade_package))
    return Earlier(
        frozenset(p.filename for p in locked.packages if normalize(p.name) not in freed),
        {name: version for name, version in locked.pip_versions.items() if name not in freed},
    )


def run(args: argparse.Namespace) -> int:
    to_stdout = args.output == "-"
    if to_stdout and (args.json or args.check):
        raise InputError("-o - cannot be combined with --json or --check")
    environment = conda_common.environment(args)
    declared = targets.declarations(args)
    target = conda_common.target_of(declared)
    path = default_output(target) if to_stdout or not args.output else args.output
    if to_stdout and environment.pip:
        raise InputError("with a pip section the lock is two files, so it cannot go to stdout")
    inputs = set(map(os.path.realpath, environment.files))
    with conda_common.opened(args, environment.pip) as (asked, workspace):
        inputs |= set(map(os.path.realpath, asked.files))
        for name in (n for n in (path, lockfiles.pip_part(path)) if os.path.realpath(n) in inputs):
            raise InputError(f"{name} is an input, so the lock cannot be written there")
        kept = Earlier() if to_stdout else earlier(args, path, target)
        pin_python = any(declaration.python_version for declaration in declared)
        lock = make_lock(environment, target, asked, workspace, pin_python, kept)
    texts = _texts(args, lock, environment, path)
    if args.check:
        _check(texts)
    elif to_stdout:
        sys.stdout.buffer.write(texts[path].encode())
    else:
        for name, text in texts.items():
            write_atomically(Path(name), text)
    if args.json:
        show_json(_as_json(lock))
    elif args.check:
        say(f"{path} is up to date")
    else:
        say(*_summary(lock, environment, None if to_stdout else path))
    return 0


def _texts(
    args: argparse.Namespace, lock: CondaLock, environment: Environment, path: str
) -> dict[str, str]:
    named = ("-o", path) if path != default_output(lock.target) else ()
    command = resolving.remake_command(args, lock.target, *named, policy=conda_common.POLICY)
    if lockfiles.is_yaml(path):
        return {path: lockfiles.conda_lock(lock, command, path, environment.files)}
    texts, beside = {}, lockfiles.pip_part(path)
    if lock.pip:
        texts[beside] = requirements_lock.dumps(lock.pip, command, beside)
    return {**texts, path: lockfiles.explicit(lock, command, path)}


def _check(texts: dict[str, str]) -> None:
    for name, text in texts.items():
        if not os.path.isfile(name) or Path(name).read_text("utf-8", "replace") != text:
            hint = "run the same command without --check"
            raise IncompatibleError(f"{name} is out of date", hints=[hint])


def _summary(lock: CondaLock, environment: Environment, path: str | None) -> Iterator[str]:
    count = f"{len(lock.packages)} conda package{'s' * (len(lock.packages) != 1)}"
    yield f"Locked {count}{f' in {path}' if path else ''} for {lock.target}"
    if lock.judged:
        yield from ["", *conda_report.rows(lock.judged, [spec.name for spec in environment.specs])]
    yield from conda_report.sections(
        {
            "Held back": lock.held_back,
            "Optional features that will not work": conda_report.lost_features(lock.judged),
            "Slow to start the first time, as the driver compiles their PTX": [
                str(j.package)
                for j in lock.judged
                if j.verdict.jit and not j.package.rules.promised
            ],
            "Notes": lock.notes,
        }
    )
    if lock.pip and path:
        where = path if lockfiles.is_yaml(path) else lockfiles.pip_part(path)
        yield from ["", "The pip section:", *summary.summarize(lock.pip, where)]


def _as_json(lock: CondaLock) -> dict[str, object]:
    return {
        "target": profile.describe(lock.target),
        "packages": conda_report.packages_as_json(lock.packages, lock.judged),
        "held_back": lock.held_back,
        "notes": lock.notes,
        "pip": lock.pip and summary.as_json(lock.pip),
    }
