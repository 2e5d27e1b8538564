"""The job `lock` for a uv project, which holds the pins of every target in one file."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from cudaresolve.api.order import Order
from cudaresolve.api.relocking import check_not_forced, opened, steering_for, with_additions_noted
from cudaresolve.api.requesting import moved
from cudaresolve.api.targets import Machines, target_for
from cudaresolve.compat.links import served_by
from cudaresolve.errors import CudaResolveError, IncompatibleError, InputError
from cudaresolve.files import read_text
from cudaresolve.index.settings import IndexOptions, as_url
from cudaresolve.inputs import uv_marks
from cudaresolve.inputs.pyproject import Project
from cudaresolve.inputs.stated import Inputs
from cudaresolve.inputs.tools import python_of
from cudaresolve.inputs.uv_choices import conflicts, displaced, shared_bounds
from cudaresolve.inputs.uv_workspace import root_of
from cudaresolve.locks import existing_lock
from cudaresolve.locks.destination import (
    PROJECT,
    Destination,
    Output,
    check_writable,
    format_of,
)
from cudaresolve.locks.draft import Draft
from cudaresolve.locks.existing_lock import Existing
from cudaresolve.locks.pylock import environment
from cudaresolve.locks.steering import Steering
from cudaresolve.locks.support import beside, support_files
from cudaresolve.names import normalize
from cudaresolve.net.credentials import bare, without_credentials
from cudaresolve.progress import Progress
from cudaresolve.resolve.locking import make_lock
from cudaresolve.resolve.request import Line
from cudaresolve.resolve.result import Lock
from cudaresolve.settings import Settings
from cudaresolve.target.model import Target
from cudaresolve.uv_pins import uv_pythons, uv_relaxed, uv_table
from cudaresolve.uv_pins.saved import Saved
from cudaresolve.uv_pins.uv_merge import at
from cudaresolve.uv_pins.uv_table import Seat, TargetShare
from cudaresolve.workspace import Workspace


class Member(NamedTuple):
    """One target of a project, and what is to be locked for it."""

    order: Order
    machines: Machines
    settings: Settings
    name: str | None = None


@dataclass(frozen=True)
class _Case:
    """A member whose files have been read."""

    member: Member
    inputs: Inputs
    target: Target
    seat: Seat
    old: Existing | None = None


def draft(members: Sequence[Member], place: Destination, progress: Progress) -> list[Draft]:
    """Make a lock for each member. All of the drafts write the same files."""
    place.check()
    path = str(place.path)
    project = _project(path)
    cases = _cases(members, place, project)
    saved = Saved.at(path)
    cases = [_seated(case, cases, project, saved.text, path) for case in cases]
    parts = [_locked(case, place, progress, {}) for case in cases]
    parts = [_agreed(case, part, parts, place) for case, part in zip(cases, parts, strict=True)]
    parts = [_noted(part, project) for part in parts]
    locks, command = [part.lock for part in parts], _command(cases, place)
    if project:
        text = uv_table.merged_into(saved.text, python_of(project), parts, command, place.filename)
        own = Output(path, saved.encoded(text), PROJECT)
        locks = [uv_relaxed.as_written(lock, locks) for lock in locks]
    else:
        text = uv_table.alone(parts, command, place.filename)
        own = Output(path, text, uv_table.SETTINGS)
    beside_it = {f.path: f for part in parts for f in support_files(part.lock, place.filename)}
    is_current = uv_marks.parsed(saved.text, path) == uv_marks.parsed(text, path)
    is_current &= all(map(os.path.exists, beside_it))
    if project and _is_held(text, path) and not _is_held(saved.text, path):
        progress.tell(uv_pythons.note([case.target for case in cases]))
    return [
        Draft(
            lock,
            outputs=(*beside_it.values(), own),
            changes=_changes(case, lock, members, saved.text),
            is_current=is_current,
            earlier=case.old.versions if case.old else None,
            install=shlex.join(["uv", "sync", *case.seat.flags]),
        )
        for case, lock in zip(cases, locks, strict=True)
    ]


def _is_held(text: str, path: str) -> bool:
    return bool(at(uv_marks.parsed(text, path), ("tool", "uv", "environments")))


def _cases(members: Sequence[Member], place: Destination, project: Project | None) -> list[_Case]:
    cases = []
    for member in members:
        with _naming(member):
            case = _read(member, place, project)
        if project:
            case.inputs.constraints += shared_bounds(project, case.inputs)
        kind = PROJECT if project else uv_table.SETTINGS
        check_writable(str(place.path), kind, case.inputs.files)
        cases.append(case)
    return cases


def _noted(part: TargetShare, project: Project | None) -> TargetShare:
    """Where the project has no list for what a target needs beyond it, a note asks for that."""
    if uv_table.can_require(project.document if project else {}, part.seat):
        return part
    return part._replace(lock=with_additions_noted(part.lock, part.steering))


def _changes(case: _Case, lock: Lock, members: Sequence[Member], before: str) -> list[str]:
    changes = existing_lock.changes(case.old, lock, whole=False) if case.old else []
    for name in re.findall(r"^# target ([\w-]+): ", before, re.MULTILINE):
        if name not in [member.name for member in members]:
            changes.append(f"the target {name} is removed")
    return changes


def earlier_pins(place: Destination, target: Target, name: str | None) -> Existing | None:
    """The pins that a uv project holds for one target."""
    path = str(place.path)
    text = read_text(path) if os.path.isfile(path) else ""
    return _existing(text, path, target, Seat(name, normalize(name) if name else None))


def _existing(text: str, path: str, target: Target, seat: Seat) -> Existing | None:
    if uv_marks.without_ours(text) == text:
        return None
    versions = uv_table.earlier(text, path, target.host.markers, seat)
    elsewhere = frozenset(name for name, version in versions.items() if version.local)
    return Existing(text, versions, frozenset(versions), elsewhere)


def _project(path: str) -> Project | None:
    """The project that the settings go into. None where they are written by themselves."""
    if format_of(path) != "uv":
        return None
    project = Project(path)
    if not (project.table or "workspace" in project.tool("uv")):
        raise InputError(
            f"{path} has no [project] table, so uv would not lock it",
            hints=["add that table, or print the settings with --format uv -o -"],
        )
    if (root := root_of(project)) is not project:
        raise InputError(
            f"{path} is part of a workspace, and uv reads such settings from its root alone",
            hints=[f"lock from the root, with -o {root.file}"],
        )
    return project


@contextmanager
def _naming(member: Member) -> Iterator[None]:
    try:
        yield
    except CudaResolveError as error:
        if member.name:
            error.hints += (f"this is for the target {member.name}; no lock was written",)
        raise


def _is_input(project: Project | None, order: Order) -> bool:
    return bool(project and os.path.realpath(project.file) in map(os.path.realpath, order.files))


def _read(member: Member, place: Destination, project: Project | None) -> _Case:
    order = replace(member.order.for_uv(place.filename), run_builds=True)
    name = normalize(member.name or "")
    if project and project.extras.get(name) and _is_input(project, order):
        # `uv sync --extra NAME` also installs what the user has put in that extra.
        order = replace(order, extras=tuple(dict.fromkeys([*order.extras, name])))
    inputs = order.read(member.settings)
    target = target_for(member.machines, inputs.python)
    return _Case(member._replace(order=order), inputs, target, Seat())


def _seated(
    case: _Case, cases: Sequence[_Case], project: Project | None, text: str, path: str
) -> _Case:
    """The case with the way in which uv will know its target, and with its earlier pins."""
    order, name = case.member.order, case.member.name
    chosen = list(map(normalize, order.extras))
    contested, rivals = _contest(project, chosen)
    system = environment(case.target.host)
    shares_system = sum(environment(other.target.host) == system for other in cases) > 1
    extra = normalize(name) if shares_system and name else contested
    flags = _sync_flags(order, [*chosen, extra] if extra else chosen)
    if project:
        groups = [group.rpartition(":")[2] for group in order.groups]
        for group in displaced(project, chosen, groups):
            flags += ["--no-group", group]
        flags += uv_pythons.flags(case.target.host, python_of(project))
    seat = Seat(name, extra, rivals, tuple(flags))
    return replace(case, seat=seat, old=_existing(text, path, case.target, seat))


def _contest(project: Project | None, chosen: list[str]) -> tuple[str | None, tuple[str, ...]]:
    """The first chosen extra that conflicts with others of the project's, and all those others."""
    if not project:
        return None, ()
    contested, rivals = [], set()
    for conflict in conflicts(project):
        extras = {name for kind, name in conflict if kind == "extra"}
        if not extras.isdisjoint(chosen):
            contested += [extra for extra in chosen if extra in extras]
            rivals |= extras.difference(chosen)
    return min(contested, key=chosen.index, default=None), tuple(sorted(rivals))


def _sync_flags(order: Order, extras: Sequence[str]) -> list[str]:
    flags = []
    for extra in dict.fromkeys(extras):
        flags += ["--extra", extra]
    for group in order.groups:
        flags += ["--group", group.rpartition(":")[2]]
    if order.no_default_groups:
        flags.append("--no-default-groups")
    return flags


def _locked(
    case: _Case, place: Destination, progress: Progress, wishes: Mapping[str, str]
) -> TargetShare:
    (order, _, settings, _), inputs, target = case.member, case.inputs, case.target
    with (
        _naming(case.member),
        opened(order, inputs, case.old, target, settings, progress) as (request, workspace),
    ):
        lines = (Line(Requirement(f"{n}=={v}"), "another target's pin") for n, v in wishes.items())
        request = replace(request, wishes=(*request.wishes, *lines))
        made = make_lock(request, target, workspace)
        if case.old:
            check_not_forced(case.old, request, made, workspace)
        made = beside(made, place.filename)
        steer = steering_for(made, request, workspace)
        if list(map(os.path.realpath, order.files)) == [os.path.realpath(place.filename)]:
            steer = _with_uvs_own(steer, inputs.index_for(target.host.markers), workspace)
    return TargetShare(made, steer, case.seat)


def _with_uvs_own(steer: Steering, own: IndexOptions, workspace: Workspace) -> Steering:
    """uv needs no word of the sources that its own settings give."""
    credentials = workspace.client.credentials
    urls = filter(None, [own.index_url, *own.extra_index_urls, *own.find_links])
    spellings = [(url, credentials.hide_path(url)) for url in map(as_url, urls)]
    known = frozenset(bare(url).rstrip("/") for pair in spellings for url in pair)
    return replace(steer, tied=frozenset(dict(own.homes + own.favourites)), known=known)


def _agreed(
    case: _Case, part: TargetShare, parts: Sequence[TargetShare], place: Destination
) -> TargetShare:
    """A target's part with the oldest version that any target took, where that is as good."""
    lock, wishes = part.lock, _older_elsewhere(case, part.lock, [one.lock for one in parts])
    if not wishes:
        return part
    try:
        trial = _locked(case, place, Progress(), wishes)
    except IncompatibleError:
        return part
    shifted = {}
    for name in wishes:
        if name in trial.lock and trial.lock[name].version != lock[name].version:
            shifted[name] = trial.lock[name].version.public
    is_as_wished = shifted and shifted.items() <= wishes.items()
    return trial if is_as_wished and _cost(trial.lock) <= _cost(lock) else part


def _older_elsewhere(case: _Case, lock: Lock, every: Sequence[Lock]) -> dict[str, str]:
    """For each pin that is free to move: the older version that another target has taken."""
    order = case.member.order
    names = {name for other in every for name in uv_table.steered(other)}
    if case.old and not order.upgrade:
        names -= case.old.names - {line.name for line in moved(order)}
    found = {}
    for pin in lock:
        if pin.name not in names or served_by(pin.name):
            continue
        oldest = _oldest_choice(pin.name, every)
        if oldest and oldest < Version(pin.version.public):
            found[pin.name] = str(oldest)
    return found


def _oldest_choice(name: str, every: Sequence[Lock]) -> Version | None:
    """None for a project that only follows others: nobody asked for it, and it has no kernels."""
    pins = [lock[name] for lock in every if name in lock]
    if not any(pin.is_requested or pin.evidence for pin in pins):
        return None
    return min(Version(pin.version.public) for pin in pins)


def _cost(lock: Lock) -> int:
    """How many of its packages have to be compiled, by the driver or from their source."""
    return sum(bool(pin.verdict.jit) or not pin.files[0].is_wheel for pin in lock)


def _command(cases: Sequence[_Case], place: Destination) -> str:
    first = cases[0]
    if not first.member.name:
        return first.member.order.command(first.target, first.member.settings, *place.flags())
    orders = [case.member.order for case in cases]
    words = ["cudaresolve", "lock"]
    # What only some targets have stands in their own tables.
    named, *others = ([*order.files, *order.requirements] for order in orders)
    if named != [place.filename] and all(named == other for other in others):
        words += map(without_credentials, named)
    for case in cases:
        words += ["--target", str(case.member.name)]
    own, *rest = (case.member.order.flags(case.member.settings) for case in cases)
    for flag in own:
        if all(flag in other for other in rest):
            words += flag
    return shlex.join([*words, *place.flags()])
