"""`cudaresolve install`."""

from __future__ import annotations

import argparse

from cudaresolve.binaries.facts import dotted
from cudaresolve.cli import options, outputs, relocking, resolving, sources
from cudaresolve.cli.lock import lock_and_write
from cudaresolve.cli.output import say, show_json
from cudaresolve.cli.progress import TerminalProgress
from cudaresolve.cli.summary import as_json
from cudaresolve.diagnose.environment import Environment, of_python
from cudaresolve.errors import InputError
from cudaresolve.formats.inputs import read_inputs
from cudaresolve.installing.installer import choose
from cudaresolve.installing.process import install
from cudaresolve.target.declare import Declaration
from cudaresolve.workspace import Workspace


def configure(parser: argparse.ArgumentParser) -> None:
    resolving.add_flags(parser)
    relocking.add_flags(parser)
    add = parser.add_argument
    where = f"where to keep the lock (default: {outputs.DEFAULT_OUTPUT})"
    add("-o", "--output", metavar="PATH", help=where)
    add("--python", metavar="PATH", help="the interpreter to install for (default: the active one)")
    add("--installer", choices=["pip", "uv"], help="default: the environment's pip, or else uv")
    add("--json", action="store_true", help="print the summary as JSON on stdout")


def run(args: argparse.Namespace) -> int:
    environment = of_python(args.python)
    _lock_for(environment, args)
    job = outputs.one_job(args)
    installer = choose(environment, args.installer, pylock=job.format == "pylock")
    lock, path = lock_and_write(args)
    say("")
    # The lock has no logins, so they are read again from where the user gave them.
    chosen = job.args
    policy, settings = options.values(chosen, options.POLICY), sources.settings(chosen)
    inputs = read_inputs(
        resolving.input_files(chosen),
        policy.constraint,
        overrides=policy.override,
        groups=policy.group,
        offline=settings.offline,
    )
    lines = [*inputs.requirements, *inputs.constraints, *inputs.overrides]
    urls = [line.requirement.url for line in lines if line.requirement.url]
    urls += [url for _, url in settings.mirrors]
    with Workspace(settings, inputs.index.over(lock.index), TerminalProgress()) as workspace:
        built = install(lock, path, environment, installer, workspace, urls=urls, announce=say)
    count = f"{len(lock.pins)} package{'s' * (len(lock.pins) != 1)}"
    say(f"The {count} of {path} {'are' if len(lock.pins) != 1 else 'is'} in {environment.prefix}")
    if args.json:
        made = [{"name": one.name, "file": one.filename, "kernels": one.kernels} for one in built]
        place = {"path": str(path), "python": str(environment.python), "installer": installer.name}
        show_json(as_json(lock) | place | {"built": made})
    return 0


def _lock_for(environment: Environment, args: argparse.Namespace) -> None:
    """The environment decides Python, platform and glibc, even over a profile from elsewhere."""
    actual = Declaration(python_version=environment.python_version).host()
    given = options.values(args, options.HOST)
    python = given.python_version or environment.python_version
    asked = Declaration((), None, None, python, given.platform, given.glibc).host()
    fits = (
        asked.python[:2] == actual.python[:2]
        and asked.python <= actual.python
        and (asked.platform, asked.free_threaded) == (actual.platform, actual.free_threaded)
        and (asked.glibc or ()) <= (actual.glibc or ())
    )
    if not fits:
        raise InputError(
            f"a lock for {asked} cannot be installed in {environment.prefix}",
            details=[f"that has {actual}"],
            hints=["choose another environment with --python, or only lock: `cudaresolve lock`"],
        )
    args.python_version, args.platform = python, asked.platform
    args.glibc = asked.glibc and dotted(asked.glibc)
