"""What an install keeps of an environment, what it changes there, and what `--sync` removes."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.version import Version

from cudaresolve.audit.installed.distributions import Distribution
from cudaresolve.audit.installed.survey import Survey
from cudaresolve.compat import rules
from cudaresolve.compat.links import served_by
from cudaresolve.compat.package import Package
from cudaresolve.dependencies import applicable, reach
from cudaresolve.names import normalize
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace

_INSTALLERS = ("pip", "setuptools", "wheel", "uv", "cudaresolve")


def keeping(
    request: Request,
    present: Mapping[str, Distribution],
    target: Target,
    workspace: Workspace,
    moving: Collection[str] = (),
) -> Request:
    """The request, changed to keep what is installed wherever that runs.

    Earlier pins win, and the projects in `moving` are not kept.
    """
    platform, policy = target.host.platform, request.policy
    decided = {*moving, *request.first, *request.direct, *policy.allow_build}
    staying = {
        name: one
        for name, one in present.items()
        if one.info and name not in decided and not served_by(name)
        if request.preferred.get(name, one.version) == one.version
    }
    survey = Survey(workspace, platform)
    own = {}
    for name, one in staying.items():
        if one.is_own or one.installer == "conda" or one.version.local:
            package = survey.read(one, name in policy.cpu_ok).package
            if _is_irreplaceable(one, package, workspace):
                own[name] = package
    frameworks = [name for name in staying if rules.rules_for(name, None, platform).must_hold]
    pins = (Requirement(f"{name}=={staying[name].version}") for name in frameworks)
    return replace(
        request,
        preferred={name: one.version for name, one in staying.items()} | dict(request.preferred),
        wishes=(*request.wishes, *(Line(pin, "what is installed") for pin in pins)),
        present=own,
    )


def _is_irreplaceable(one: Distribution, package: Package, workspace: Workspace) -> bool:
    """Whether no source offers an installed package. One without kernels may lose its label."""
    if one.installer == "conda" or (one.is_own and package.uses_gpu):
        return True
    offered = {release.version for release in workspace.repository.releases(one.name)}
    if package.uses_gpu or package.rules.curated:
        return one.version not in offered
    return Version(one.version.public) not in offered


def to_install(lock: Lock, present: Mapping[str, Distribution]) -> list[Pin]:
    """The pins whose versions are not there yet."""
    return [
        pin
        for pin in lock.pins
        if pin.name not in present or present[pin.name].version != pin.version
    ]


def changes(lock: Lock, present: Mapping[str, Distribution], removed: list[str]) -> Iterator[str]:
    """What an install does to an environment, a line for each package."""
    for pin in to_install(lock, present):
        before = present.get(pin.name)
        yield f"{before} -> {pin.version}" if before else f"{pin.package} is added"
    yield from (f"{present[name]} is removed" for name in removed)


def outside(lock: Lock, present: Mapping[str, Distribution]) -> list[str]:
    """What `--sync` removes: all that is not locked, but the installers and this tool itself."""

    def required_by(name: str) -> Iterator[str]:
        found = (
            applicable(present[name].metadata, lock.target.host.markers) if name in present else ()
        )
        return (normalize(requirement.name) for requirement in found)

    wanted = {
        *(pin.name for pin in lock.pins),
        *(p.name for p in lock.kept),
        *reach(_INSTALLERS, required_by),
    }
    removable = (name for name, one in present.items() if one.info and one.installer != "conda")
    return sorted(set(removable) - wanted)
