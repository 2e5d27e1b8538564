"""What a project's settings say of its packages that no requirement line can say."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cudaresolve.dependencies import applies
from cudaresolve.index.files import Release
from cudaresolve.inputs.stated import Alternatives, Inputs
from cudaresolve.net.credentials import without_credentials
from cudaresolve.resolve.request import Line, Request
from cudaresolve.target.host import Host
from cudaresolve.versions import dotted
from cudaresolve.workspace import Workspace


@dataclass(eq=False)
class _OnDemand:
    """A location as the only source of its project. It is not read until that is asked for."""

    url: str
    read: Callable[[], Release]

    def releases(self, project: str) -> list[Release]:
        return [self.read()]


def offer_spare_locations(
    inputs: Inputs, request: Request, host: Host, workspace: Workspace
) -> None:
    """Tie projects to the locations that the user has given them in an unused extra or group."""

    def source(line: Line) -> _OnDemand:
        def read() -> Release:
            from cudaresolve.resolve.direct import Direct

            direct = Direct(request, workspace, host, editable=())
            direct.settle([line])
            return direct.releases[line.name]

        return _OnDemand(without_credentials(line.requirement.url or ""), read)

    for line in inputs.spare:
        if applies(line.requirement.marker, host.markers):
            workspace.repository.homes.setdefault(line.name, source(line))


def gaps(inputs: Inputs, host: Host, workspace: Workspace) -> list[Line]:
    """For each of Poetry's ``A || B``, a constraint against the releases that are in neither."""
    found = []
    for one in inputs.alternatives:
        line = one.line
        if applies(line.requirement.marker, host.markers):
            listed = [release.version for release in workspace.repository.releases(line.name)]
            if exclusions := _exclusions(one, listed):
                found.append(line._replace(requirement=Requirement(line.name + exclusions)))
    return found


def _exclusions(alternatives: Alternatives, listed: Sequence[Version]) -> str:
    """A whole series goes as one, as in ``!=2.*``, so that a message stays short."""
    ranges = [SpecifierSet(text) for text in alternatives.ranges]
    allowed = {v for v in listed if any(one.contains(v, prereleases=True) for one in ranges)}
    spanned = alternatives.line.requirement.specifier.filter(listed, prereleases=True)
    bounds = set()
    for version in set(spanned) - allowed:
        series = (f"{dotted(version.release[:length])}.*" for length in (1, 2))
        empty = (text for text in series if not any(SpecifierSet(f"=={text}").filter(allowed)))
        # Against a plain version, != would take its labelled builds away too.
        has_labelled = any(other.public == str(version) for other in allowed)
        bounds.add(next(empty, None if has_labelled else str(version)))
    return ",".join(f"!={text}" for text in sorted(filter(None, bounds)))
