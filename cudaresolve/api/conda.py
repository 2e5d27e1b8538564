"""conda as a back end of the jobs: its inputs and its solver, behind the same results."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from cudaresolve.api.drafts import Adjust, Why
from cudaresolve.api.jobs import Reading, conda_lock_path
from cudaresolve.api.order import Order
from cudaresolve.api.project_lock import ProjectRequest
from cudaresolve.api.relocking import request_after
from cudaresolve.api.requesting import moved
from cudaresolve.audit.locks.fixing import Fix, Move
from cudaresolve.audit.locks.locating import Located
from cudaresolve.compat.report import Report
from cudaresolve.conda import lockfiles, locking
from cudaresolve.conda.artifact import SUBDIRS, Artifact, name_in
from cudaresolve.conda.environment import EnvironmentFile, Spec
from cudaresolve.conda.explain import chain, newer_versions
from cudaresolve.conda.judging import CondaPackage, release_number
from cudaresolve.errors import IncompatibleError, InputError
from cudaresolve.inputs.kinds import is_yaml
from cudaresolve.inputs.reading import Section
from cudaresolve.locks import existing_lock
from cudaresolve.locks.destination import (
    STDOUT,
    check_not_another_tools,
    check_writable,
)
from cudaresolve.locks.draft import Draft, is_written
from cudaresolve.locks.existing_lock import PINS
from cudaresolve.names import normalize
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.result import Lock
from cudaresolve.workspace import Workspace

_EARLIER = "the earlier pins"


def earlier(reading: Reading) -> lockfiles.Locked | None:
    """What the lock that is about to be replaced installs."""
    if not (reading.path and reading.earlier_text):
        return None
    try:
        subdir = SUBDIRS[reading.target.host.platform]
        return lockfiles.read_conda_lock(Path(reading.path), subdir, may_be_empty=True)
    except InputError as error:
        if reading.order.upgrade:
            return None
        hint = "choose another path with -o, or replace the file with --upgrade"
        raise InputError(error.message, hints=[hint]) from error


def _solve(reading: Reading, old: lockfiles.Locked | None, workspace: Workspace) -> locking.Solved:
    order, environment = reading.order, reading.conda
    assert environment
    freed = {line.name for line in moved(order)}
    staying = old.packages if old and not order.upgrade else ()
    kept = {package.filename for package in staying if normalize(package.name) not in freed}
    policy = order.policy(reading.inputs, workspace.options)
    if not environment.pip:  # Otherwise the request for the pip section gives these.
        for warning in reading.inputs.warnings:
            workspace.progress.warn(warning)
    return locking.solve(
        environment, reading.target, policy, workspace, pin_python=reading.has_own_python, kept=kept
    )


def draft(reading: Reading, order: Order, workspace: Workspace, adjust: Adjust | None) -> Draft:
    """Lock a conda environment, and write nothing. `adjust` may change the pip section."""
    environment = reading.conda
    assert environment
    _check_destination(reading, has_pip=bool(environment.pip))
    old = earlier(reading)
    old_pip = existing_lock.parse("\n".join(old.pip), "the pip part") if old else None

    if old_pip and old_pip.learned and not order.upgrade:
        environment = environment.with_pip_section()
    solved = _solve(replace(reading, conda=environment), old, workspace)
    target = locking.with_python(reading.target, list(map(solved.solver.artifact, solved.records)))

    def pip() -> Request:
        request = request_after(old_pip, order, reading.inputs, target, workspace)
        return adjust(request, target) if adjust else request

    def lock_with(request: Request) -> Lock:
        return locking.make_lock(solved, environment, lambda _: request, workspace)

    if order.project and environment.pip:
        lock = ProjectRequest(order, pip(), target, workspace).lock(lock_with)
    else:
        lock = locking.make_lock(solved, environment, lambda _: pip(), workspace)
    if not reading.place:
        return Draft(lock)
    name = reading.path or conda_lock_path(reading.target.host)
    flags = ("-o", name) if name != conda_lock_path(reading.target.host) else ()
    command = order.command(lock.target, reading.settings, *flags)
    *others, own = lockfiles.outputs(lock, command, name, order.files)
    outputs = [*others, own._replace(path=reading.path or STDOUT)]
    if not old:
        return Draft(lock, outputs)
    before = {package.name: release_number(package.version) for package in old.packages}
    is_current = all(map(is_written, outputs))
    return Draft(lock, outputs, list(_changes(old, lock)), is_current, before | old.pip_versions)


def _check_destination(reading: Reading, has_pip: bool) -> None:
    path, inputs = reading.path, reading.inputs.files
    if not path:
        if reading.place and has_pip:
            raise InputError("with a pip section the lock is two files, so it cannot go to stdout")
        return
    check_not_another_tools(os.path.basename(path))
    if has_pip and not is_yaml(path):
        check_writable(lockfiles.pip_part(path), PINS, inputs)
    check_writable(path, lockfiles.kind_of(path), inputs)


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


def explain_pin(name: str, reading: Reading, workspace: Workspace) -> Why:
    """The job `why`, for one of the conda dependencies."""
    solver, chosen, _ = _solve(reading, earlier(reading), workspace)
    records = {record.name.normalized: record for record in chosen}
    if name not in records:
        similar = sorted(other for other in records if name in other)
        details = [f"the lock holds {', '.join(similar)}"] if similar else []
        if reading.conda and reading.conda.pip:
            details.append("for a pip package, see `via` in the lock")
        raise InputError(f"the conda dependencies do not bring in {name}", details=details)
    target = locking.with_python(reading.target, list(map(solver.artifact, chosen)))
    newer = tuple(newer_versions(solver, records[name]))
    package = solver.verdict(records[name]).package
    return Why(package, target, [chain(solver.specs, chosen, name)], newer)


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
