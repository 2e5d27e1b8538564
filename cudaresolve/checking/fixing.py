"""The smallest fix for a lock that fails, as the changes that it makes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from packaging.version import Version

from cudaresolve.checking.judging import Checked, Report
from cudaresolve.checking.locating import TO_BUILD
from cudaresolve.compat.verdict import Status
from cudaresolve.index.files import Release
from cudaresolve.resolve.repair import smallest_fix
from cudaresolve.resolve.request import Request
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.workspace import Workspace


class Change(NamedTuple):
    """With one version on both sides, it is the file that changes."""

    name: str
    old: Version | None
    new: Pin | None
    on_gpu: bool
    minor: bool
    """Whether it is one of NVIDIA's libraries."""


@dataclass(frozen=True)
class Fix:
    lock: Lock
    changes: tuple[Change, ...]
    left_out: tuple[str, ...]
    """The pins whose requirements could not be read, so that the fix was resolved without them."""


def find_fix(report: Report, workspace: Workspace, policy: Request) -> Fix | None:
    pins = {pin.located.pin.name: pin for pin in report.pins}
    versions = {
        name: pin.located.package.version
        for name, pin in pins.items()
        if pin.located.pin.version or pin.located.build
    }
    # An index's project of the same name is no stand-in for a URL that could not be read.
    unread = {n for n, pin in pins.items() if pin.located.pin.url and _is_unread(pin)}
    roots = {name: root for name, root in report.roots.items() if name not in unread}
    readable = (name for name in pins if name not in unread)
    elsewhere = {name: r for name in readable if (r := _off_index(pins[name], workspace))}
    plain = {name: r for name, r in elsewhere.items() if not pins[name].located.package.uses_gpu}
    # What the lock already builds from source may stay so.
    built = {name for name, pin in pins.items() if pin.doubt is TO_BUILD}
    editable = frozenset(name for name, pin in pins.items() if pin.located.pin.editable)
    policy = replace(policy, allow_build=policy.allow_build | built, editable=editable)
    for direct in [elsewhere, plain][: 1 + (plain != elsewhere)]:
        request = replace(policy, direct=direct)
        if lock := smallest_fix(versions, roots.values(), report.target, workspace, request):
            absent = {
                n for n in roots.keys() - direct.keys() if not workspace.repository.releases(n)
            }
            left_out = sorted(absent | unread)
            changes = (c for c in _changes(pins, versions, lock) if c.name not in left_out)
            ordered = sorted(changes, key=lambda c: (c.name not in report.roots, not c.on_gpu))
            return Fix(lock, tuple(ordered), tuple(left_out))
    return None


def _is_unread(pin: Checked) -> bool:
    return not (pin.located.metadata or pin.located.fault)


def _off_index(pin: Checked, workspace: Workspace) -> Release | None:
    """A sound pin's own release, where a resolve would not come across it."""
    build, stated = pin.located.build, pin.located.pin
    if not build or pin.verdict.status is Status.FAILS:
        return None
    version = pin.located.package.version
    if not stated.url and any(
        r.version == version for r in workspace.repository.releases(build.name)
    ):
        return None
    return replace(build.release, version=version)


def _changes(
    pins: dict[str, Checked], versions: dict[str, Version], lock: Lock
) -> Iterator[Change]:
    after = {pin.name: pin for pin in lock.pins}
    for name in sorted({*pins, *after}):
        old, new = pins.get(name), after.get(name)
        if old and new and versions.get(name) == new.version:
            build = old.located.build
            same = not build or build.file.sha256 in (None, *(file.sha256 for file in new.files))
            if old.verdict.status is not Status.FAILS or (same and not old.located.fault):
                continue
        package = new.package if new else pins[name].located.package
        yield Change(name, versions.get(name), new, package.uses_gpu, package.rules.promised)
