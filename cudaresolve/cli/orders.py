"""The flags of the commands that resolve, as the orders and destinations that the jobs take."""

from __future__ import annotations

import argparse
import os
from dataclasses import replace
from typing import Any

from cudaresolve.api.jobs import Job
from cudaresolve.api.order import Order
from cudaresolve.api.projects import for_the_locks_target, with_inputs
from cudaresolve.cli import named_targets, options, sources, targets
from cudaresolve.cli.printing import say
from cudaresolve.cli.progress import TerminalProgress
from cudaresolve.errors import InputError
from cudaresolve.inputs.kinds import is_input_file
from cudaresolve.locks.destination import STDOUT, Destination, format_of


def add_flags(parser: argparse.ArgumentParser, takes_inputs: bool = True) -> None:
    """Add the inputs, and the flags for the target, the sources, the policy and relocking."""
    if takes_inputs:
        parser.add_argument(
            "files",
            nargs="*",
            metavar="FOLDER|FILE|NAME",
            help="a project's folder; or requirements files, a pyproject.toml, a conda"
            " environment.yml, - for stdin, and requirements as pip takes them (default: what the"
            " lock was made from, or else this folder)",
        )
        editable = "a folder or a repository to install as editable, as in pip; repeatable"
        parser.add_argument("-e", "--editable", action="append", metavar="PATH", help=editable)
    script = "a script of the project whose imports are needed too; repeatable"
    parser.add_argument("--script", action="append", metavar="PATH", help=script)
    targets.add_flags(parser)
    sources.add_flags(parser)
    options.add(parser, "what may be locked", options.POLICY)
    group = parser.add_argument_group("relocking (existing pins stay where they still fit)")
    group.add_argument("-U", "--upgrade", action="store_true", help="ignore the existing pins")
    group.add_argument(
        "-P",
        "--upgrade-package",
        action="append",
        metavar="NAME",
        help="move this pin to the newest release that fits, or as in 'torch<2.9'; repeatable",
    )


def add_run_builds(parser: argparse.ArgumentParser) -> None:
    """Add the flag without which a command that only looks runs no package's code."""
    text = "run an sdist's build where only that tells what it requires"
    parser.add_argument("--run-builds", action="store_true", help=text)


def order_of(args: argparse.Namespace, wanted: list[options.Option] = options.POLICY) -> Order:
    """The order that the flags make. Of the policy's options, only `wanted` are read."""
    given, words = vars(options.values(args, wanted)), getattr(args, "files", None) or ()
    renamed = {
        "extra": "extras",
        "group": "groups",
        "constraint": "constraint_files",
        "override": "override_files",
    }
    fields: dict[str, Any] = {}
    for flag, value in given.items():
        fields[renamed.get(flag, flag)] = tuple(value) if isinstance(value, list) else value
    return Order(
        requirements=tuple(word for word in words if not is_input_file(word)),
        files=tuple(filter(is_input_file, words)),
        editables=tuple(getattr(args, "editable", None) or ()),
        scripts=tuple(map(os.path.relpath, getattr(args, "script", None) or ())),
        run_builds=getattr(args, "run_builds", False),
        upgrade=getattr(args, "upgrade", False),
        upgrade_packages=tuple(getattr(args, "upgrade_package", None) or ()),
        **fields,
    )


def _job(given: argparse.Namespace, name: str | None = None, alone: bool = True) -> Job:
    args = argparse.Namespace(**vars(given))
    kind, output = getattr(args, "format", None), getattr(args, "output", None)
    destination = Destination(output, kind)
    if name:
        own = named_targets.values(name, named_targets.SETTINGS)
        vars(args).update({k: v for k, v in own.items() if not getattr(args, k, None)})
        args.target = [name]
        if not output and own["output"] and kind in (None, format_of(own["output"])):
            destination = Destination(own["output"], kind)
        elif not (output and alone) or format_of(output) == "uv":
            destination = Destination(output, kind, name)
    order = order_of(args)
    if destination.is_for_uv:
        order = order.for_uv(destination.filename)
    job = Job(order, targets.declarations(args), destination, sources.settings(args), name)
    command = getattr(args, "command", None)
    if command == "check" or (getattr(args, "repair", False) and not order.has_inputs):
        return job
    if command == "why":
        job = for_the_locks_target(job)
    entry = getattr(args, "entry", None) or ""
    job = with_inputs(job, follows_lock=command in ("run", "why"), entry=entry)
    if job.order.is_for_conda:
        job = job._replace(order=_without_project_settings(job.order, args))
    return job


def _without_project_settings(order: Order, args: argparse.Namespace) -> Order:
    """A project's standing extras and groups must not stop the lock of its conda file."""
    for flag, values in (("extra", order.extras), ("group", order.groups)):
        if values and not getattr(args, flag):
            say(f"warning: the setting {flag} does not apply to conda input")
    return replace(order, extras=tuple(args.extra or ()), groups=tuple(args.group or ()))


def _declared(args: argparse.Namespace) -> list[str] | None:
    """The strongest --target values. None where no GPU is declared in any way."""
    for layer in options.layers(args, options.TARGET):
        if layer["target"] or layer["gpu"]:
            return list(layer["target"] or ())
    return None


def one_job(args: argparse.Namespace) -> Job:
    """For a command with one target. Several --target values make one target together."""
    words = _declared(args) or []
    return _job(args, named_targets.find(words[0]) if len(words) == 1 else None)


def named_for_check(args: argparse.Namespace) -> list[Job]:
    """The named targets that a uv.lock is to be judged for. Flags may choose among them."""
    words = _declared(args)
    chosen = named_targets.names() if words is None else list(map(named_targets.find, words))
    if not all(chosen):
        return []
    args = argparse.Namespace(**vars(args), format="uv")
    named = (_job(args, name, alone=False) for name in dict.fromkeys(chosen))
    return [job for job in named if not job.order.is_for_conda]


def jobs(args: argparse.Namespace) -> list[Job]:
    """One for each named target that is chosen, or for all of them where nothing is declared."""
    chosen = _chosen_targets(args)
    if not chosen:
        return [for_its_python(one_job(args))]
    if len(chosen) > 1 and STDOUT in args.files:
        raise InputError("stdin can be read for only one target")
    made = [for_its_python(_job(args, name, alone=False)) for name in chosen]
    _check_apart(made)
    return made


def for_its_python(job: Job) -> Job:
    """A project is locked for the Python that `install` would give it."""
    if not job.order.project:
        return job
    from cudaresolve.api import sites

    return sites.for_its_python(job, TerminalProgress())


def _chosen_targets(args: argparse.Namespace) -> list[str]:
    """The named targets that each get a lock of their own. Empty where there is just one lock."""
    words, known = _declared(args), named_targets.names()
    if args.all_targets and (args.gpu or args.target):
        raise InputError("--all-targets cannot be combined with --gpu or --target")
    if args.all_targets and not known:
        raise InputError("pyproject.toml has no [tool.cudaresolve.targets.NAME] table")
    if args.all_targets or words is None:
        return known
    found = [named_targets.find(word) for word in words]
    chosen = list(dict.fromkeys(filter(None, found)))
    return chosen if all(found) and len(chosen) > 1 else []


def _check_apart(made: list[Job]) -> None:
    writers: dict[str, Job] = {}
    for job in made:
        if job.is_for_uv or not job.destination:
            continue
        path = job.destination.settled().path or ""
        other = writers.setdefault(os.path.realpath(path), job)
        if other is not job:
            raise InputError(f"the targets {other.name} and {job.name} both write {path}")
