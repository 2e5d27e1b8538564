"""Which locks a run makes: for which targets, in which format, and under which names."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from cudaresolve.cli import named_targets, options, resolving
from cudaresolve.errors import InputError
from cudaresolve.resolve.request import Request

DEFAULT_OUTPUT = "requirements.lock"
STDOUT = "-"
DEFAULTS = {
    "requirements": DEFAULT_OUTPUT,
    "pylock": "pylock.toml",
    "constraints": "constraints.txt",
    "uv": "pyproject.toml",
}
_OTHER_TOOLS = ("uv.lock", "poetry.lock", "pdm.lock", "pixi.lock", "Pipfile.lock", "uv.toml")


class Job(NamedTuple):
    """One lock to make."""

    args: argparse.Namespace
    output: str
    format: str
    target_name: str | None = None

    @property
    def filename(self) -> str:
        """What the lock calls itself, even where it goes to stdout."""
        return DEFAULTS[self.format] if self.output == STDOUT else self.output

    def flags(self) -> list[str]:
        """Those that send a later run to the same place."""
        words = ["-o", self.filename] * (self.filename != DEFAULT_OUTPUT)
        return words + ["--format", self.format] * (self.format != format_of(self.filename))


def format_of(path: str) -> str:
    name = os.path.basename(path)
    if name.endswith(".toml"):
        return "uv" if name == DEFAULTS["uv"] else "pylock"
    return "constraints" if name.startswith("constraints") else "requirements"


def _with_name(output: str, name: str) -> str:
    if output == STDOUT or format_of(output) == "uv":
        place = "stdout" if output == STDOUT else output
        raise InputError(
            f"{place} can hold the lock of only one target",
            hints=[f"choose it, as in --target {name}"],
        )
    stem, suffix = os.path.splitext(output)
    return f"{stem}.{name}{suffix}"


def _job(given: argparse.Namespace, name: str | None = None, alone: bool = True) -> Job:
    args = argparse.Namespace(**vars(given))
    kind, output = getattr(args, "format", None), getattr(args, "output", None)
    if name:
        own = named_targets.values(name, named_targets.SETTINGS)
        vars(args).update({k: v for k, v in own.items() if not getattr(args, k, None)})
        args.target = [name]
        if output and not alone:
            output = _with_name(output, name)
        elif not output and own["output"] and kind in (None, format_of(own["output"])):
            output = own["output"]
        elif not output and not (kind == "uv" and alone):
            output = _with_name(DEFAULTS[kind or "requirements"], name)
    output = output or DEFAULTS[kind or "requirements"]
    return Job(args, output, kind or format_of(output), name)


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


def jobs(args: argparse.Namespace) -> list[Job]:
    """One for each named target that is chosen, or for all of them where nothing is declared."""
    words, known = _declared(args), named_targets.names()
    if args.all_targets and (args.gpu or args.target):
        raise InputError("--all-targets cannot be combined with --gpu or --target")
    if args.all_targets and not known:
        raise InputError("pyproject.toml has no [tool.cudaresolve.targets.NAME] table")
    if args.all_targets or (words is None and known):
        chosen = known
    else:
        found = [named_targets.find(word) for word in words or ()]
        chosen = list(dict.fromkeys(filter(None, found))) if all(found) else []
    if len(chosen) < 2 and (words or not chosen) and not args.all_targets:
        return [one_job(args)]
    if len(chosen) > 1 and STDOUT in args.files:
        raise InputError("stdin can be read for only one target")
    made = [_job(args, name, alone=False) for name in chosen]
    writers: dict[str, Job] = {}
    for job in made:
        if (other := writers.setdefault(os.path.realpath(job.output), job)) is not job:
            raise InputError(
                f"the targets {other.target_name} and {job.target_name} both write {job.output}"
            )
    return made


def check_writable(job: Job) -> None:
    """Refuse a name that would cost the user a file, or that no installer would read."""
    if job.output == STDOUT:
        return
    name = Path(job.output).name
    if name in _OTHER_TOOLS:
        hints = ["-o pyproject.toml writes the settings that steer `uv lock`"] * ("uv" in name)
        raise InputError(f"{name} is another tool's file", hints=hints)
    if job.format == "uv" and name == DEFAULTS["uv"]:
        if not os.path.isfile(job.output):
            hint = "print the settings with --format uv -o -"
            raise InputError(f"there is no {job.output} to add uv's settings to", hints=[hint])
        return
    policy = options.values(job.args, options.POLICY)
    _check_apart(job, [*resolving.input_files(job.args), *policy.constraint, *policy.override])
    is_pylock = bool(re.fullmatch(r"pylock(\.[^.]+)?\.toml", name))
    if is_pylock != (job.format == "pylock") or name == DEFAULTS["uv"]:
        raise InputError(
            f"installers would not read {name} in the {job.format} format",
            details=["they know a pylock file by its name: pylock.toml or pylock.NAME.toml"],
        )


def check_not_included(job: Job, request: Request) -> None:
    """Which files the inputs take in with -r and -c is known only once they are read."""
    if job.output != STDOUT and format_of(job.output) != "uv":
        lines = (*request.requirements, *request.constraints, *request.overrides)
        _check_apart(job, {line.file for line in lines})


def _check_apart(job: Job, inputs: Iterable[str]) -> None:
    if os.path.realpath(job.output) in map(os.path.realpath, inputs):
        raise InputError(f"{job.output} is an input, so the lock cannot be written there")
