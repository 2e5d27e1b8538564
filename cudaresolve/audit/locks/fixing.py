"""The smallest fix for a lock that fails, as the changes that it makes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from cudaresolve.audit.locks.locating import TO_BUILD, Located
from cudaresolve.compat.links import served_by
from cudaresolve.compat.report import Report, Status
from cudaresolve.index.files import Release
from cudaresolve.resolve.repair import smallest_fix
from cudaresolve.resolve.request import Request
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.workspace import Workspace


class Move(NamedTuple):
    """What a fix does to one package. With one version on both sides, its file changes."""

    name: str
    old: str | None
    new: Pin | None
    on_gpu: bool
    minor: bool
    """Whether it is one of NVIDIA's libraries."""


@dataclass(frozen=True)
class Fix:
    """A lock that runs, and how it differs from the one that was checked."""

    lock: Lock
    changes: tuple[Move, ...]
    left_out: tuple[str, ...] = ()
    """The pins whose requirements could not be read, so that the fix was resolved without them."""


def find_fix(
    located: Sequence[Located], report: Report, base: Request, workspace: Workspace
) -> Fix | None:
    """Search for the fix. `base` has the user's policy and constraints."""
    pins = {item.pin.name: item for item in located if not served_by(item.pin.name)}
    versions = {name: x.package.version for name, x in pins.items() if x.package.has_version}
    unread = {name for name, item in pins.items() if _is_unread_url(item)}
    roots = {name: root for name, root in report.roots.items() if name in pins.keys() - unread}
    base = _as_it_was_locked(base, pins)
    readable = [item for name, item in pins.items() if name not in unread]
    for direct in _ways_to_keep_files(readable, report, workspace):
        request = replace(base, direct=direct)
        lock = smallest_fix(versions, roots.values(), report.target, workspace, request)
        if lock:
            listed = workspace.repository.releases
            absent = {name for name in roots if name not in direct and not listed(name)}
            return _as_fix(lock, located, report, left_out=absent | unread)
    return None


def _is_unread_url(item: Located) -> bool:
    """An index's project of the same name is no stand-in for a URL that could not be read."""
    return bool(item.pin.url) and not (item.package.metadata or item.package.fault)


def _as_it_was_locked(base: Request, pins: Mapping[str, Located]) -> Request:
    """What the lock already builds from source, or installs as editable, may stay so."""
    built = {name for name, item in pins.items() if item.package.doubt == TO_BUILD}
    editable = frozenset(name for name, item in pins.items() if item.pin.editable)
    return replace(base, editable=editable).with_policy(allow_build=base.policy.allow_build | built)


def _ways_to_keep_files(
    items: Sequence[Located], report: Report, workspace: Workspace
) -> Iterator[dict[str, Release]]:
    """First every sound file that no index lists is kept, and then only those without GPU code."""
    every, plain = {}, {}
    for item in items:
        name = item.pin.name
        release = report.verdicts[name].status is not Status.FAILS and _off_index(item, workspace)
        if release:
            every[name] = release
        if release and not item.package.uses_gpu:
            plain[name] = release
    yield every
    if plain != every:
        yield plain


def _as_fix(lock: Lock, located: Sequence[Located], report: Report, left_out: set[str]) -> Fix:
    moves = [move for move in _moves(located, report, lock) if move.name not in left_out]
    moves.sort(key=lambda move: (move.name not in report.roots, not move.on_gpu))
    return Fix(lock, tuple(moves), tuple(sorted(left_out)))


def _off_index(item: Located, workspace: Workspace) -> Release | None:
    """A sound pin's own release, where a resolve would not come across it."""
    if not item.build:
        return None
    version, listed = item.package.version, workspace.repository.releases
    if not item.pin.url and any(release.version == version for release in listed(item.build.name)):
        return None
    return replace(item.build.release, version=version)


def _moves(located: Sequence[Located], report: Report, lock: Lock) -> Iterator[Move]:
    before, after = {item.pin.name: item for item in located}, {pin.name: pin for pin in lock.pins}
    for name in sorted({*before, *after}):
        old, new = before.get(name), after.get(name)
        if old and new and _stays(old, new, report):
            continue
        package = new.package if new else before[name].package
        version = str(old.package.version) if old and old.package.has_version else None
        yield Move(name, version, new, package.uses_gpu, package.rules.promised)


def _stays(old: Located, new: Pin, report: Report) -> bool:
    """A pin that keeps its version moves only where another file takes a failing one's place."""
    if old.package.version != new.version:
        return False
    if report.verdicts[new.name].status is not Status.FAILS:
        return True
    if old.package.fault:
        return False
    if not old.build or old.build.file.sha256 is None:
        return True
    return any(file.sha256 == old.build.file.sha256 for file in new.files)
