"""The one place where inputs become a `Request`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.version import Version

from cudaresolve.api.narrowing import gaps, offer_spare_locations
from cudaresolve.api.order import Order
from cudaresolve.errors import InputError
from cudaresolve.inputs.reading import parse_lines
from cudaresolve.inputs.stated import Inputs
from cudaresolve.resolve.request import Line, Request
from cudaresolve.target.host import Host
from cudaresolve.workspace import Workspace


def make_request(
    order: Order, inputs: Inputs, host: Host, workspace: Workspace, kept: Mapping[str, Version] = {}
) -> Request:
    """The request for one host. `kept` are the pins of an earlier lock."""
    for warning in inputs.warnings:
        workspace.progress.warn(warning)
    asked = moved(order)
    names = frozenset(line.name for line in asked)
    others = {name: version for name, version in kept.items() if name not in names}
    # Without a range, a move is meant to go forward, and so takes no other pin back.
    ranges = [line for line in asked if line.requirement.specifier]
    is_forward = asked and not ranges
    floors = (f"{name}>={version.public}" for name, version in others.items() if is_forward)
    request = Request(
        tuple(inputs.requirements),
        (*inputs.constraints, *gaps(inputs, host, workspace), *ranges),
        tuple(inputs.overrides),
        order.policy(inputs, workspace.options),
        preferred=others,
        wishes=tuple(Line(Requirement(floor), "the earlier pins") for floor in floors),
        first=names if kept else frozenset(),
        build_constraints=tuple(inputs.build_constraints),
    )
    offer_spare_locations(inputs, request, host, workspace)
    every = [*inputs.requirements, *inputs.constraints, *inputs.overrides, *inputs.projects]
    if any(line.requirement.url for line in every):
        return _with_locations(request, inputs, host, workspace)
    return request


def moved(order: Order) -> list[Line]:
    """The projects whose earlier pins are to move, each with any range that it is to move into."""
    asked = parse_lines(order.upgrade_packages)
    if any(line.requirement.url or line.requirement.extras for line in asked):
        raise InputError("--upgrade-package takes a name, with or without a version range")
    return [Line(line.requirement, "--upgrade-package", is_fixed=True) for line in asked]


def _with_locations(request: Request, inputs: Inputs, host: Host, workspace: Workspace) -> Request:
    """Read what each URL and path holds, and make that the only release of its project."""
    from cudaresolve.resolve.direct import Direct

    direct, policy = Direct(request, workspace, host, inputs.editable), request.policy
    overrides = direct.settle(request.overrides, overriding=True)
    of_projects = [line for project in inputs.projects for line in direct.requirements_of(project)]
    every = [*of_projects, *request.requirements]
    wanted = [line for line in every if not (line.requirement.url and line.name in policy.without)]
    requirements, constraints = direct.settle(wanted), direct.settle(request.constraints)
    direct.follow([*requirements, *overrides])
    # A location says which file is meant, whatever kinds are ruled out for the rest.
    wheels = {name for name, release in direct.releases.items() if release.files[0].is_wheel}
    sources = direct.releases.keys() - wheels
    return replace(
        request.with_policy(
            no_binary=policy.no_binary - wheels | sources,
            only_binary=policy.only_binary - sources | wheels,
        ),
        requirements=tuple(requirements),
        constraints=tuple(constraints),
        overrides=tuple(overrides),
        direct=direct.releases,
        editable=frozenset(direct.editable),
    )
