"""Keeping the pins of the existing lock, and the flags that move them."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from cudaresolve.api import lines
from cudaresolve.cli import resolving
from cudaresolve.cli.outputs import STDOUT, Job
from cudaresolve.errors import InputError, UnfinishedError
from cudaresolve.formats import existing_lock
from cudaresolve.formats.existing_lock import Existing
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.result import Lock
from cudaresolve.resolve.search import ImpossibleError
from cudaresolve.resolve.solver import Solver
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace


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


@contextmanager
def opened(job: Job, old: Existing | None, target: Target) -> Iterator[tuple[Request, Workspace]]:
    """The job's request, preferring the pins that are to stay."""
    asked = moved(job.args)
    names = {line.name for line in asked}
    old = None if getattr(job.args, "upgrade", False) else old
    kept = old.versions if old else {}
    with resolving.opened(job.args, old.commits(names) if old else None) as (request, workspace):
        request = replace(
            request,
            constraints=(*request.constraints, *(a for a in asked if a.requirement.specifier)),
            preferred={name: version for name, version in kept.items() if name not in names},
        )
        if request.preferred and any(line.name in names for line in request.requirements):
            request = _giving_way(request, names, target, workspace)
        yield request, workspace


def _giving_way(request: Request, names: set[str], target: Target, workspace: Workspace) -> Request:
    """Decide `names` first, so that pins which hold them back move too, but only upwards."""
    floors = (Line(Requirement(f"{n}>={v.public}")) for n, v in request.preferred.items())
    trial = replace(
        request,
        requirements=tuple(sorted(request.requirements, key=lambda line: line.name not in names)),
        constraints=(*request.constraints, *floors),
    )
    try:
        builds = Solver(trial, target, workspace).solve().builds
    except ImpossibleError:
        return request
    return replace(request, preferred={build.name: build.version for build in builds})


def check_not_forced(old: Existing, request: Request, lock: Lock, workspace: Workspace) -> None:
    """A pin must not move just because the vendor's index that holds it did not answer."""
    if not (outages := workspace.vendors.outages()):
        return
    for pin in lock.pins:
        kept = request.preferred.get(pin.name, pin.version)
        offered = (release.version for release in workspace.repository.releases(pin.name))
        if pin.name in old.elsewhere and kept != pin.version and kept not in offered:
            raise UnfinishedError(
                f"could not check whether the pin {pin.name} {kept} still fits",
                details=outages,
                hints=["try again, or pass --upgrade to lock from the sources that answer"],
            )
