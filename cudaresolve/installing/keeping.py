"""What an install keeps of an environment, and what it removes."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from cudaresolve.audit.installed.distributions import Distribution
from cudaresolve.audit.installed.present import Present
from cudaresolve.build.toolchain import hook
from cudaresolve.compat import rules
from cudaresolve.compat.links import served_by
from cudaresolve.dependencies import applicable, reach
from cudaresolve.installing.run_time import uses_hook
from cudaresolve.names import normalize
from cudaresolve.net.remote import local_path
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.result import Lock
from cudaresolve.target.host import Host
from cudaresolve.workspace import Workspace

INSTALLERS = ("pip", "setuptools", "wheel", "uv", "cudaresolve")


def keeping(
    request: Request,
    installed: Mapping[str, Distribution],
    moving: Collection[str],
    host: Host,
    workspace: Workspace,
) -> Request:
    """The request, changed to keep what is installed wherever that runs.

    Earlier pins win, and the projects in `moving` are not kept.
    """
    # The hook is made here, so no index is to be asked about its name.
    installed = {name: one for name, one in installed.items() if one.info and name != hook.NAME}
    decided = {*moving, *request.direct, *request.policy.allow_build}
    versions, wishes = {}, []
    for name, one in installed.items():
        is_pinned_otherwise = request.preferred.get(name, one.version) != one.version
        if name in decided or is_pinned_otherwise or served_by(name):
            continue
        versions[name] = one.version
        if rules.rules_for(name, None, host.platform).must_hold:
            wishes.append(Line(Requirement(f"{name}=={one.version}"), "what is installed"))
    replaceable = {*moving, *request.preferred}
    return replace(
        request,
        preferred=versions | dict(request.preferred),
        wishes=(*request.wishes, *wishes),
        present=Present(installed, replaceable, request, host.platform, workspace),
    )


def limits_broken(lock: Lock, installed: Mapping[str, Distribution]) -> Iterator[Line]:
    """What the packages outside a lock require of its pins, have today, and would lose."""
    pins = {pin.name: pin for pin in lock.pins}
    for name in sorted(installed.keys() - pins.keys()):
        for limit in requirements_of(installed[name], lock.target.host):
            other = normalize(limit.name)
            if other not in pins or other not in installed:
                continue
            had = limit.specifier.contains(installed[other].version, prereleases=True)
            if had and not limit.specifier.contains(pins[other].version, prereleases=True):
                yield Line(Requirement(f"{other}{limit.specifier}"), str(installed[name]))


def requirements_of(one: Distribution, host: Host) -> list[Requirement]:
    """What an installed package requires. Old installers passed over lines that are not valid."""
    try:
        return applicable(one.metadata, host.markers)
    except ValueError:
        return []


def in_the_way(lock: Lock, installed: Mapping[str, Distribution]) -> set[str]:
    """The installed packages whose place a pin takes: they hold the same modules, or served it."""
    provided = {pin.package.rules.provides for pin in lock.pins} - {None}
    found = set()
    for name in _outside(lock, installed):
        module = rules.rules_for(name, installed[name].version, lock.target.host.platform).provides
        is_old_loader = served_by(name) in lock and not lock[served_by(name) or ""].to_build
        if module in provided or name in lock.stand_ins or is_old_loader:
            found.add(name)
    return found


def not_locked(
    lock: Lock, installed: Mapping[str, Distribution], folders: Collection[Path]
) -> set[str]:
    """What `--sync` removes. The installers stay, and so does a project in one of `folders`."""

    def required_by(name: str) -> list[str]:
        needed = requirements_of(installed[name], lock.target.host) if name in installed else []
        return [normalize(requirement.name) for requirement in needed]

    staying = set(reach(INSTALLERS, required_by))
    if uses_hook(lock):
        staying.add(hook.NAME)
    for name, one in installed.items():
        if one.is_editable:
            source = local_path(one.origin["url"]).resolve()
            if any(source.is_relative_to(f) or f.is_relative_to(source) for f in folders):
                staying.add(name)
    return _outside(lock, installed) - staying


def _outside(lock: Lock, installed: Mapping[str, Distribution]) -> set[str]:
    """conda's packages are never an installer's to remove."""
    locked = {*(pin.name for pin in lock.pins), *(package.name for package in lock.kept)}
    removable = {name for name, one in installed.items() if one.info and one.installer != "conda"}
    return removable - locked
