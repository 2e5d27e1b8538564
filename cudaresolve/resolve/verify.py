"""A second check of each solution, from the files' own metadata and apart from the search."""

from __future__ import annotations

from collections.abc import Iterator

from packaging.requirements import Requirement

from cudaresolve.compat.report import Report
from cudaresolve.dependencies import parts, walk
from cudaresolve.errors import UnfinishedError
from cudaresolve.names import normalize
from cudaresolve.resolve.solution import Solution


def verify(solution: Solution) -> Report:
    """Return the verdict on each pin beside the others, or raise if this is not a valid lock."""
    report = solution.report
    faults = list(_unmet(solution))
    for name, verdict in report.verdicts.items():
        faults += [f"{report.packages[name]} {problem.text}" for problem in verdict.problems]
    if faults:
        raise UnfinishedError(
            "the search's answer failed its own check, so no lock was written",
            details=faults,
            hints=["this is a fault in cudaresolve; please report it with your requirements"],
        )
    for name, verdict in report.verdicts.items():
        build = solution.builds[name]
        is_built_later = not (build.file.is_wheel or build.package.contents)
        if verdict.doubt and not (is_built_later or build.is_present):
            raise UnfinishedError(
                f"could not check {build}: it {verdict.doubt[0]}",
                details=verdict.doubt[1:],
                hints=[f"--cpu-ok {name} accepts it without working kernels"],
            )
    return report


def _unmet(solution: Solution) -> Iterator[str]:
    """What the request asks that the solution does not give. `assess` knows no request."""
    builds, provider = solution.builds, solution.provider
    for requirement in _every_requirement(solution):
        build = builds.get(normalize(requirement.name))
        if not build or not requirement.specifier.contains(build.version, prereleases=True):
            yield f"{requirement} is not met"
    for build in builds.values():
        if build.file.is_wheel and provider.pool.host.rank(build.file.tag) is None:
            yield f"{build.file.filename} is for another platform"
        if not all(need.allows(build.version) for need in provider.constraints(build.name)):
            yield f"{build} breaks a constraint"
    for root in solution.roots:
        build, hashes = builds.get(root.name), root.line.hashes
        if build and hashes and build.sha256 not in hashes:
            yield f"{build.file.filename} has none of the hashes at {root.line.origin}"


def _every_requirement(solution: Solution) -> list[Requirement]:
    """The user's lines, and all that they lead to by the metadata of the chosen files."""
    builds, provider = solution.builds, solution.provider

    def required_by(name: str, extra: str) -> list[Requirement]:
        if name not in builds:
            return []
        return provider.requirements(provider.metadata(builds[name]), extra)

    wanted = [root.requirement for root in solution.roots]
    reached = walk((part for requirement in wanted for part in parts(requirement)), required_by)
    return [*wanted, *(requirement for found in reached.values() for requirement in found)]
