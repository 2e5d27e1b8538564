"""Keeping to the releases that have the names which the user's own code imports."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from packaging.requirements import Requirement

from cudaresolve.exports.lookup import Answer
from cudaresolve.exports.providers import is_standard, providers_of
from cudaresolve.index.files import Release
from cudaresolve.names import normalize
from cudaresolve.net.workers import in_parallel
from cudaresolve.resolve.model import Build
from cudaresolve.resolve.request import Imported, Line, Request
from cudaresolve.resolve.solution import Solution
from cudaresolve.workspace import Workspace


def with_imported_names(solution: Solution, workspace: Workspace) -> Request | None:
    """Wish for other releases of the projects that lack a name. None where that cannot help."""
    request = solution.request
    wishes: list[Line] = []
    for build, imported in lacking(solution, workspace):
        own = [demand.need for demand in solution.demands(build.name) if demand.need.line]
        releases = solution.pool.releases(build.name)
        if any(need.exact for need in own) or any(wish.name == build.name for wish in wishes):
            continue
        gap = workspace.exports.gap(releases, build.version, imported.module, imported.name)
        earlier = _earlier_names(build, imported, solution, workspace)
        gap = gap._replace(
            before=_unless_it_loses(earlier, gap.before, workspace),
            after=_unless_it_loses(earlier, gap.after, workspace),
        )
        if not gap.is_closed:
            continue
        requirement = Requirement(f"{build.name}{gap.specifier}")
        wish = Line(
            requirement, imported.origin, is_fixed=True, why=f"it imports {_path(imported)}"
        )
        # Where two names never met in one release, the first is kept.
        allowed = (r for r in solution.pool.in_range(build.name, own) if r not in gap.lacking)
        if wish not in request.wishes and any(r.version in gap.specifier for r in allowed):
            wishes.append(wish)
    return replace(request, wishes=(*request.wishes, *wishes)) if wishes else None


def _earlier_names(
    build: Build, imported: Imported, solution: Solution, workspace: Workspace
) -> list[Imported]:
    """The names that matter more than one which a build lacks, and that it does not lack."""
    found = []
    for other in _by_project(solution, workspace)[build.name]:
        if f"{_path(other)}.".startswith(f"{_path(imported)}."):
            break
        if not _lacks(build.release, other, workspace):
            found.append(other)
    return found


def _unless_it_loses(
    names: list[Imported], release: Release | None, workspace: Workspace
) -> Release | None:
    if release and any(_lacks(release, imported, workspace) for imported in names):
        return None
    return release


def _lacks(release: Release, imported: Imported, workspace: Workspace) -> bool:
    return workspace.exports.look(release, imported.module, imported.name) is Answer.LACKS


def warnings(solution: Solution, workspace: Workspace) -> Iterator[str]:
    """A sentence for each project whose locked release still lacks a name."""
    told = set()
    for build, imported in lacking(solution, workspace):
        if build.name not in told and _is_certain(build, imported, solution, workspace):
            told.add(build.name)
            yield f"{imported.origin} imports {_path(imported)}, which {build} does not have"


def _is_certain(build: Build, imported: Imported, solution: Solution, workspace: Workspace) -> bool:
    """Native code may add a name to a module. It is unlikely to add one that was in the source."""
    if build.file.is_pure or not imported.name:
        return True
    releases = solution.pool.releases(build.name)
    return workspace.exports.gap(releases, build.version, imported.module, imported.name).is_closed


def lacking(solution: Solution, workspace: Workspace) -> list[tuple[Build, Imported]]:
    """Each imported name that the solution's release is shown to lack, with that release."""
    by_project = _by_project(solution, workspace)

    def look(project: str) -> list[tuple[Build, Imported]]:
        build, found = solution.builds[project], []
        for imported in by_project[project]:
            if _lacks(build.release, imported, workspace):
                found.append((build, _shortest(imported, build, workspace)))
        return found

    return [pair for pairs in in_parallel(look, by_project, 8) for pair in pairs]


def _by_project(solution: Solution, workspace: Workspace) -> dict[str, list[Imported]]:
    """The distinct names that are imported from each locked project, in the request's order."""
    found: dict[str, dict[str, Imported]] = {}
    for imported in solution.request.imported:
        project = _provider(imported, solution, workspace)
        if project:
            found.setdefault(project, {}).setdefault(_path(imported), imported)
    return {project: list(names.values()) for project, names in found.items()}


def _provider(imported: Imported, solution: Solution, workspace: Workspace) -> str | None:
    """The locked project that holds a module, where the search had a choice of its release."""
    if is_standard(imported.module, solution.pool.host.python):
        return None
    top = imported.module.partition(".")[0]
    known = providers_of(_path(imported))
    for project in known or [normalize(top)]:
        build = solution.builds.get(project)
        if not build or build.is_present or project in solution.request.direct:
            continue
        if known or top in workspace.exports.modules(build.release):
            return project
    return None


def _shortest(imported: Imported, build: Build, workspace: Workspace) -> Imported:
    """Of ``mp.solutions.hands.Hands``, it is ``solutions`` that has gone."""
    parts = imported.name.split(".")
    for count in range(1, len(parts)):
        name = ".".join(parts[:count])
        if workspace.exports.look(build.release, imported.module, name) is Answer.LACKS:
            return imported._replace(name=name)
    return imported


def _path(imported: Imported) -> str:
    return f"{imported.module}.{imported.name}".rstrip(".")
