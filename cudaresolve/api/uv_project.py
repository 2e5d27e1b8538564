"""The job `lock` for a uv project, which holds the pins of every target in one file."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from cudaresolve.api.drafts import Draft
from cudaresolve.api.order import Order
from cudaresolve.api.relocking import check_not_forced, opened, steering_for, with_additions_noted
from cudaresolve.api.requesting import moved
from cudaresolve.api.targets import Machines, target_for
from cudaresolve.compat.links import served_by
from cudaresolve.errors import CudaResolveError, IncompatibleError, InputError
from cudaresolve.files import read_bytes, read_text
from cudaresolve.formats import existing_lock, uv_marks, uv_table
from cudaresolve.formats.destination import (
    PROJECT,
    STDOUT,
    Destination,
    Output,
    check_writable,
    format_of,
)
from cudaresolve.formats.existing_lock import Existing
from cudaresolve.formats.input_project import Project
from cudaresolve.formats.input_uv import conflicts
from cudaresolve.formats.pylock import environment
from cudaresolve.formats.stated import Inputs
from cudaresolve.formats.support import beside, support_files
from cudaresolve.formats.uv_table import Seat, TargetShare
from cudaresolve.formats.uv_workspace import root_of
from cudaresolve.names import normalize
from cudaresolve.net.credentials import bare
from cudaresolve.progress import Progress
from cudaresolve.resolve.locking import make_lock
from cudaresolve.resolve.request import Line
from cudaresolve.resolve.result import Lock
from cudaresolve.settings import Settings
from cudaresolve.target.model import Target

_BOM = "\ufeff"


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
    kind = PROJECT if project else uv_table.SETTINGS
    cases = []
    for member in members:
        with _naming(member):
            cases.append(_read(member, place, project))
        check_writable(path, kind, cases[-1].inputs.files)
    before = read_text(path) if path != STDOUT and os.path.isfile(path) else ""
    cases = [_seated(case, cases, project, before, path) for case in cases]
    parts = [_locked(case, place, progress, {}) for case in cases]
    parts = [_agreed(case, part, parts, place) for case, part in zip(cases, parts, strict=True)]
    for number, part in enumerate(parts):
        if not uv_table.can_require(project.document if project else {}, part.seat):
            parts[number] = part._replace(lock=with_additions_noted(part.lock, part.steering))
    command = _command(cases, place)
    text = uv_table.written(parts, command, place.filename, before if project else None)
    beside_it = {f.path: f for part in parts for f in support_files(part.lock, place.filename)}
    files = (*beside_it.values(), Output(path, _styled(text, path) if project else text, kind))
    is_current = uv_marks.parsed(before, path) == uv_marks.parsed(text, path)
    is_current &= all(map(os.path.exists, beside_it))
    known = re.findall(r"^# target ([\w-]+): ", before, re.MULTILINE)
    gone = [f"the target {n} is removed" for n in known if n not in (m.name for m in members)]
    return [
        Draft(
            part.lock,
            files,
            (*(existing_lock.changes(case.old, part.lock, False) if case.old else ()), *gone),
            is_current,
            case.old.versions if case.old else None,
            shlex.join(["uv", "sync", *part.seat.flags]),
        )
        for case, part in zip(cases, parts, strict=True)
    ]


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
    sets = (
        [{n for kind, n in one if kind == "extra"} for one in conflicts(project)] if project else []
    )
    contested = [extra for extra in chosen if any(extra in one for one in sets)]
    rivals = {extra for one in sets if one & set(chosen) for extra in one} - set(chosen)
    system = environment(case.target.host)
    has_twin = sum(environment(other.target.host) == system for other in cases) > 1
    extra = normalize(name) if has_twin and name else next(iter(contested), None)
    flags = [word for e in dict.fromkeys([*chosen, extra]) if e for word in ("--extra", e)]
    flags += (word for group in order.groups for word in ("--group", group.rpartition(":")[2]))
    if order.no_default_groups:
        flags.append("--no-default-groups")
    seat = Seat(name, extra, tuple(sorted(rivals)), tuple(flags))
    return replace(case, seat=seat, old=_existing(text, path, case.target, seat))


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
        own = inputs.index_for(target.host.markers)
        urls = filter(None, [own.index_url, *own.extra_index_urls])
        known = frozenset(bare(url).rstrip("/") for url in urls)
        steer = replace(steer, tied=frozenset(dict(own.homes)), known=known)
    return TargetShare(made, steer, case.seat)


def _agreed(
    case: _Case, part: TargetShare, parts: Sequence[TargetShare], place: Destination
) -> TargetShare:
    """A target's part with the oldest version that any target took, where that is as good."""
    lock, order = part.lock, case.member.order
    kept = case.old.names - {x.name for x in moved(order)} if case.old and not order.upgrade else ()
    names = {name for other in parts for name in uv_table.steered(other.lock)}
    wishes = {}
    for pin in (p for p in lock if p.name in names and p.name not in kept):
        pins = [other.lock[pin.name] for other in parts if pin.name in other.lock]
        oldest = min(Version(one.version.public) for one in pins)
        is_chosen = not served_by(pin.name) and any(p.is_requested or p.evidence for p in pins)
        if is_chosen and oldest < Version(pin.version.public):
            wishes[pin.name] = str(oldest)
    if wishes:
        with suppress(IncompatibleError):
            trial = _locked(case, place, Progress(), wishes)
            shifted = {
                name: trial.lock[name].version.public
                for name in wishes
                if name in trial.lock and trial.lock[name].version != lock[name].version
            }
            if shifted and shifted.items() <= wishes.items() and _cost(trial.lock) <= _cost(lock):
                return trial
    return part


def _cost(lock: Lock) -> int:
    """How many of its packages have to be compiled, by the driver or from their source."""
    return sum(bool(pin.verdict.jit) or not pin.files[0].is_wheel for pin in lock)


def _command(cases: Sequence[_Case], place: Destination) -> str:
    first = cases[0]
    if not first.member.name:
        return first.member.order.command(first.target, first.member.settings, *place.flags())
    chosen = (word for case in cases for word in ("--target", str(case.member.name)))
    # What only some targets have stands in their own tables.
    orders = [case.member.order for case in cases]
    one, *others = ([*order.files, *order.requirements] for order in orders)
    named = [bare(word) for word in one] if all(one == other for other in others) else []
    own, *rest = (case.member.order.flags(case.member.settings) for case in cases)
    flags = (word for flag in own if all(flag in other for other in rest) for word in flag)
    named = [] if named == [place.filename] else named
    return shlex.join(["cudaresolve", "lock", *named, *chosen, *flags, *place.flags()])


def _styled(text: str, path: str) -> str:
    """The text with the line ends, and any byte order mark, of the file that it replaces."""
    old = read_bytes(path)
    start = _BOM if old.startswith(_BOM.encode()) else ""
    return start + (text.replace("\n", "\r\n") if b"\r\n" in old else text)
