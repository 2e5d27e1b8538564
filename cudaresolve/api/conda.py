"""conda as a back end of the jobs: its inputs and its solver, behind the same results."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from cudaresolve.api.drafts import Draft, Why
from cudaresolve.api.order import Order
from cudaresolve.api.requesting import make_request, moved
from cudaresolve.api.targets import ANY_PYTHON, Machines, declarations, target_of
from cudaresolve.audit.locks.fixing import Fix, Move
from cudaresolve.audit.locks.locating import Located
from cudaresolve.compat.report import Report
from cudaresolve.conda import lockfiles, locking
from cudaresolve.conda.artifact import SUBDIRS, Artifact, name_in
from cudaresolve.conda.environment import EnvironmentFile, Spec, read_environment
from cudaresolve.conda.explain import chain, newer_versions
from cudaresolve.conda.judging import CondaPackage, release_number
from cudaresolve.errors import IncompatibleError, InputError
from cudaresolve.files import read_text
from cudaresolve.formats.destination import (
    STDOUT,
    Destination,
    check_not_another_tools,
    check_writable,
)
from cudaresolve.formats.existing_lock import PINS
from cudaresolve.formats.inputs import Section
from cudaresolve.formats.kinds import is_yaml
from cudaresolve.formats.stated import Inputs
from cudaresolve.names import normalize
from cudaresolve.progress import Progress
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.result import Lock
from cudaresolve.settings import Settings
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace

_EARLIER = "the earlier pins"


class _CondaInputs(NamedTuple):
    """What a conda job has read, and where its lock goes."""

    environment: EnvironmentFile
    inputs: Inputs
    target: Target
    path: str
    pin_python: bool


def _read(
    order: Order, machines: Machines, destination: Destination, settings: Settings
) -> _CondaInputs:
    for name in (name for name in (*order.files, *order.requirements) if not is_yaml(name)):
        hint = f"name it in the environment's pip section, as -r {name}"
        raise InputError(f"{name} cannot be locked together with a conda file", hints=[hint])
    refused = {"--extra": order.extras, "--group": order.groups, "--format": destination.format}
    if given := [flag for flag, value in refused.items() if value]:
        raise InputError(f"{given[0]} does not apply to conda input")
    environment, target = read_environment(order.files), target_of(machines, ANY_PYTHON)
    inputs = order.read(settings, environment.pip)
    inputs.files.update(map(os.path.realpath, order.files))
    for_pip = {
        "--constraint": order.constraint_files,
        "--override": order.override_files,
        "--no-binary": order.no_binary,
        "--only-binary": order.only_binary,
        "--allow-build": order.allow_build,
    }
    idle = (flag for flag, value in for_pip.items() if value and not environment.pip)
    inputs.warnings += (f"{flag} has no effect without a pip section" for flag in idle)
    path = destination.named(_default_path(target))
    return _CondaInputs(
        environment, inputs, target, path, any(d.python_version for d in declarations(machines))
    )


def _default_path(target: Target) -> str:
    return f"conda-{SUBDIRS[target.host.platform]}.lock"


def _earlier(order: Order, job: _CondaInputs) -> lockfiles.Locked | None:
    if job.path == STDOUT or not os.path.isfile(job.path) or not os.path.getsize(job.path):
        return None
    try:
        subdir = SUBDIRS[job.target.host.platform]
        return lockfiles.read_conda_lock(Path(job.path), subdir, may_be_empty=True)
    except InputError as error:
        if order.upgrade:
            return None
        hint = "choose another path with -o, or replace the file with --upgrade"
        raise InputError(error.message, hints=[hint]) from error


def _solve(
    order: Order, job: _CondaInputs, old: lockfiles.Locked | None, workspace: Workspace
) -> locking.Solved:
    freed = {line.name for line in moved(order)}
    staying = old.packages if old and not order.upgrade else ()
    kept = {package.filename for package in staying if normalize(package.name) not in freed}
    policy = order.policy(job.inputs, workspace.options)
    for warning in () if job.environment.pip else job.inputs.warnings:
        workspace.progress.warn(warning)
    return locking.solve(
        job.environment, job.target, policy, workspace, pin_python=job.pin_python, kept=kept
    )


def draft(
    order: Order,
    machines: Machines,
    destination: Destination | None,
    settings: Settings,
    progress: Progress,
) -> Draft:
    """Lock a conda environment, and write nothing."""
    job = _read(order, machines, destination or Destination(STDOUT), settings)
    if destination and job.path == STDOUT and job.environment.pip:
        raise InputError("with a pip section the lock is two files, so it cannot go to stdout")
    check_not_another_tools(os.path.basename(job.path))
    if job.environment.pip and job.path != STDOUT and not is_yaml(job.path):
        check_writable(lockfiles.pip_part(job.path), PINS, job.inputs.files)
    check_writable(job.path, lockfiles.kind_of(job.path), job.inputs.files)
    old = _earlier(order, job)
    kept = old.pip_versions if old and not order.upgrade else {}
    with Workspace(settings, job.inputs.index, progress) as workspace:

        def pip(target: Target) -> Request:
            return make_request(order, job.inputs, target.host, workspace, kept)

        lock = locking.make_lock(
            _solve(order, job, old, workspace), job.environment, pip, workspace
        )
    if not destination:
        return Draft(lock)
    name = _default_path(job.target) if job.path == STDOUT else job.path
    flags = ("-o", name) if name != _default_path(job.target) else ()
    *others, own = lockfiles.outputs(
        lock, order.command(lock.target, settings, *flags), name, order.files
    )
    outputs = [*others, own._replace(path=job.path)]
    is_current = all(
        os.path.isfile(path) and (isinstance(content, bytes) or read_text(path) == content)
        for path, content, _ in outputs
    )
    if not old:
        return Draft(lock, outputs)
    before = {package.name: release_number(package.version) for package in old.packages}
    return Draft(lock, outputs, list(_changes(old, lock)), is_current, before | old.pip_versions)


def _changes(old: lockfiles.Locked, lock: Lock) -> Iterator[str]:
    before = {package.name: package.version for package in old.packages}
    before |= {name: str(version) for name, version in old.pip_versions.items()}
    after = {pin.name: pin.package.spelling[0] for pin in lock.pins if not pin.by_url}
    for name in sorted({*before, *after}):
        if name not in after:
            yield f"{name} {before[name]} is removed"
        elif name not in before:
            yield f"{name} {after[name]} is added"
        elif before[name] != after[name]:
            yield f"{name} {before[name]} -> {after[name]}"


def explain_pin(
    name: str,
    order: Order,
    machines: Machines,
    destination: Destination,
    settings: Settings,
    progress: Progress,
) -> Why:
    """The job `why`, for one of the conda dependencies."""
    name, job = name.lower(), _read(order, machines, destination, settings)
    with Workspace(settings, job.inputs.index, progress) as workspace:
        solver, chosen, _ = _solve(order, job, _earlier(order, job), workspace)
        records = {record.name.normalized: record for record in chosen}
        if name not in records:
            similar = sorted(other for other in records if name in other)
            details = [f"the lock holds {', '.join(similar)}"] if similar else []
            if job.environment.pip:
                details.append("for a pip package, see `via` in the lock")
            raise InputError(f"the conda dependencies do not bring in {name}", details=details)
        target = locking.with_python(job.target, list(map(solver.artifact, chosen)))
        newer = tuple(newer_versions(solver, records[name]))
        return Why(
            solver.verdict(records[name]).package,
            target,
            [chain(solver.specs, chosen, name)],
            newer,
        )


def find_fix(
    report: Report, base: Request, workspace: Workspace, located: Sequence[Located] = ()
) -> Fix | None:
    """The nearest packages that run, in place of those of a conda lock that fails.

    `located` is the lock's pip part, which is locked again on top of the new conda packages.
    """
    artifacts = [p.artifact for p in report.packages.values() if isinstance(p, CondaPackage)]
    pip = _pip_request(located, report, base)
    environment = _as_environment(artifacts, has_pip=bool(pip.requirements))
    kept = {artifact.filename for artifact in artifacts}
    policy = replace(base.policy, relax=True)
    try:
        solved = locking.solve(
            environment, report.target, policy, workspace, kept=kept, add_pip=False
        )
        lock = locking.make_lock(solved, environment, lambda target: pip, workspace)
    except IncompatibleError:
        return None
    wheels = (name for name, package in report.packages.items() if not package.is_managed)
    left_out = [name for name in wheels if name not in pip.preferred and name not in pip.direct]
    moves = (move for move in _moves(report, lock) if move.name not in left_out)
    return Fix(replace(lock, relaxed=()), tuple(moves), tuple(left_out))


def _as_environment(artifacts: Sequence[Artifact], has_pip: bool) -> EnvironmentFile:
    """A lock does not say what was asked for: take Python, frameworks and what nothing needs."""
    needed = {name_in(text) for artifact in artifacts for text in artifact.depends}
    fronts = {a.name for a in artifacts if a.needs("python") and a.is_cuda_build}
    roots = [a for a in artifacts if a.name not in needed or a.name in (*fronts, "python")]
    specs = [Spec.parse(f"{a.name}={a.version}", _EARLIER) for a in roots]
    channels = list(dict.fromkeys(artifact.url.rsplit("/", 2)[0] for artifact in artifacts))
    sections = [Section("the lock", ())] if has_pip else []
    return EnvironmentFile(specs, [*channels, "nodefaults"], sections, ["the lock"])


def _pip_request(located: Sequence[Located], report: Report, base: Request) -> Request:
    """An index's project of the same name is no stand-in for a URL that could not be read."""
    direct = {
        item.pin.name: replace(item.build.release, version=item.package.version)
        for item in located
        if item.pin.url and item.build
    }
    versions = {item.pin.name: item.package.version for item in located if not item.pin.url}
    roots = (text for name, text in report.roots.items() if name in versions or name in direct)
    return replace(
        base,
        requirements=tuple(Line(Requirement(text), _EARLIER) for text in roots),
        preferred=versions,
        nearest=versions,
        direct=direct,
        editable=frozenset(item.pin.name for item in located if item.pin.editable),
    )


def _moves(report: Report, lock: Lock) -> Iterator[Move]:
    after = {pin.name: pin for pin in lock.pins}
    for name in sorted({*report.packages, *after}):
        old, new = report.packages.get(name), after.get(name)
        if not (old and new and old.spelling == new.package.spelling):
            package = new.package if new else report.packages[name]
            version = old.spelling[0] if old else None
            is_idle = isinstance(package, CondaPackage) and package.artifact.has_no_code
            on_gpu = bool(package.cuda) and not is_idle
            yield Move(name, version, new, on_gpu, package.rules.promised)
