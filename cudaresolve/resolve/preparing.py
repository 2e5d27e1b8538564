"""What is settled once, before any search: the request's date, and pins on builds that are gone."""

from __future__ import annotations

from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial

from packaging.specifiers import SpecifierSet

from cudaresolve.compat import rules
from cudaresolve.compat.labels import read_tag, unlabelled
from cudaresolve.errors import CudaResolveError
from cudaresolve.exports.archives import file_to_read
from cudaresolve.index.files import Release
from cudaresolve.metadata import Metadata
from cudaresolve.resolve.dates import Dater
from cudaresolve.resolve.library_pins import are_of_two_builds, library_pins, without_library_pins
from cudaresolve.resolve.model import Need
from cudaresolve.resolve.pool import Pool
from cudaresolve.resolve.request import Line, Request
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace


def prepared(request: Request, target: Target, workspace: Workspace) -> tuple[Request, list[Line]]:
    """The request as the searches take it, and the lines whose labels had to go."""
    pool = Pool(request, target, workspace)
    for line in request.requirements:
        if pool.applies(line):
            workspace.repository.in_background(partial(pool.releases, line.name))
    lines = (*request.requirements, *request.constraints)
    unoffered = [line for line in lines if _is_unoffered(line, pool)]
    request = replace(
        request,
        requirements=tuple(_plain(x) if x in unoffered else x for x in request.requirements),
        constraints=tuple(_plain(x) if x in unoffered else x for x in request.constraints),
    )
    pins = [line for line in library_pins(request) if pool.applies(line)]
    if are_of_two_builds(pins) or any(line.name == rules.framework() for line in unoffered):
        request = without_library_pins(request)
    # A fix keeps to the versions that it was given, whatever their time.
    if not request.nearest:
        dater = Dater(request, target.host, pool.releases, partial(_metadata, pool))
        request = request.with_tactics(date=dater.date())
    return request, unoffered


def _is_unoffered(line: Line, pool: Pool) -> bool:
    """Whether a line names a build such as ``2.2.0+cu118`` that no source has, though others are.

    A label of the user's own, such as ``+patched``, may mean other code, and so stays.
    """
    specifier = line.requirement.specifier
    label = str(specifier).partition("+")[2].lower()
    if not (read_tag(label).cuda or rules.other_hardware(label)):
        return False
    if line.hashes or line.is_fixed or not pool.applies(line):
        return False
    if any(pool.in_range(line.name, [Need(line.name, specifier)])) or pool.vendors.faults:
        return False
    return any(pool.in_range(line.name, [Need(line.name, _plain(line).requirement.specifier)]))


def _plain(line: Line) -> Line:
    requirement = copy(line.requirement)
    requirement.specifier = SpecifierSet(unlabelled(requirement.specifier))
    return line._replace(requirement=requirement)


def _metadata(pool: Pool, release: Release) -> Metadata | None:
    """What a release requires, where a wheel says it. The search will mostly ask the same."""
    files = [*pool.selection(release).files[:1], file_to_read(release)]
    wheel = next((file for file in files if file and file.is_wheel), None)
    if wheel and release.name not in pool.request.present:
        with suppress(CudaResolveError):
            return pool.catalog.metadata(release.name, wheel, pool.host.python)
    return None
