"""Keeping the pins of the existing lock, and the flags that move them."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from cudaresolve.api import lines
from cudaresolve.cli.outputs import STDOUT, Job
from cudaresolve.errors import InputError
from cudaresolve.formats import existing_lock
from cudaresolve.formats.existing_lock import Existing
from cudaresolve.resolve.request import Line, Request


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("relocking (existing pins stay where they still fit)")
    group.add_argument("-U", "--upgrade", action="store_true", help="ignore the existing pins")
    group.add_argument(
        "-P",
        "--upgrade-package",
        action="append",
        metavar="NAME",
        help="move this pin to the newest release that fits, or as in 'torch<2.9'; repeatable",
    )


def existing(job: Job) -> Existing | None:
    if job.output == STDOUT:
        return None
    try:
        return existing_lock.read(Path(job.output), job.format)
    except InputError as error:
        if getattr(job.args, "upgrade", False):
            return None
        hints = [*error.hints, f"--upgrade replaces {job.output} without reading it"]
        raise InputError(error.message, details=error.details, hints=hints) from error


def moved(args: argparse.Namespace) -> list[Line]:
    asked = lines(getattr(args, "upgrade_package", None) or ())
    if any(line.requirement.url or line.requirement.extras for line in asked):
        raise InputError("--upgrade-package takes a name, with or without a version range")
    return [Line(line.requirement, "--upgrade-package") for line in asked]


def keeping(request: Request, old: Existing | None, args: argparse.Namespace) -> Request:
    asked = moved(args)
    names = {line.name for line in asked}
    ranges = tuple(line for line in asked if line.requirement.specifier)
    request = replace(request, constraints=request.constraints + ranges)
    if not old or getattr(args, "upgrade", False):
        return request
    return replace(
        request,
        # Earlier lines are decided first, so a kept pin gives way to one that is to move.
        requirements=tuple(sorted(request.requirements, key=lambda line: line.name not in names)),
        preferred={name: version for name, version in old.versions.items() if name not in names},
    )
