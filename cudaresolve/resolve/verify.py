"""A second check of each solution, from the files' own metadata and apart from the search."""

from __future__ import annotations

from packaging.requirements import Requirement

from cudaresolve.compat.links import Route, extends_torch, links
from cudaresolve.compat.rules import framework
from cudaresolve.compat.together import judge_together
from cudaresolve.compat.verdict import Status, Verdict
from cudaresolve.errors import UnfinishedError
from cudaresolve.index.dependencies import allows_python
from cudaresolve.index.files import normalize
from cudaresolve.resolve.provider import Provider
from cudaresolve.resolve.solver import Solution
from cudaresolve.resolve.variants import ties


def verify(solution: Solution, provider: Provider) -> dict[str, Verdict]:
    """The verdict on each pin beside the others. Raises if the solution is not a valid lock."""
    request, target = provider.pool.request, provider.pool.target
    builds = {build.name: build for build in solution.builds}
    faults = []
    todo = [root.requirement for root in solution.roots]
    seen: set[tuple[str, str]] = set()
    while todo:
        requirement = todo.pop()
        build = builds.get(normalize(requirement.name))
        if not build or not requirement.specifier.contains(build.version, prereleases=True):
            faults.append(f"{requirement} is not met")
            continue
        for extra in {"", *map(normalize, requirement.extras)}:
            if (build.name, extra) not in seen:
                seen.add((build.name, extra))
                todo += provider.requirements(provider.metadata(build), extra)
                package = build.package
                wheels = (k.library.wheel for k in links(package, target) if k.route is Route.WHEEL)
                added = [*filter(None, wheels), *[framework()] * extends_torch(package)]
                added += package.rules.relies_on if target.gpus and not package.cpu_ok else ()
                for tie in ties(build, provider.pool):
                    added.append(tie.name)
                    if tie.name in builds and not tie.accepts(builds[tie.name]):
                        faults.append(f"{build} does not go with {builds[tie.name]}")
                parsed = map(Requirement, added)
                todo += [r for r in parsed if normalize(r.name) not in request.without]
    for build in builds.values():
        python = target.host.markers["python_full_version"]
        caps = provider.pool.caps_python(build)
        if (build.name, "") not in seen:
            faults.append(f"nothing requires {build}")
        if build.file.is_wheel and target.host.rank(build.file.tag) is None:
            faults.append(f"{build.file.filename} is for another platform")
        if not allows_python(provider.metadata(build).requires_python, python, caps):
            faults.append(f"{build} needs another Python")
        if not all(need.allows(build.version) for need in provider.constraints(build.name)):
            faults.append(f"{build} breaks a constraint")
    for root in solution.roots:
        build = builds.get(normalize(root.requirement.name))
        if build and root.line.hashes and build.sha256 not in root.line.hashes:
            faults.append(f"{build.file.filename} has none of the hashes at {root.line.origin}")
    requested = {normalize(root.requirement.name) for root in solution.roots}
    packages = [build.package for build in builds.values()]
    verdicts = judge_together(packages, target, requested, supplied=request.without)
    for name, verdict in verdicts.items():
        faults += [f"{builds[name]} {problem.text}" for problem in verdict.problems]
        if verdict.status is Status.UNCHECKED and builds[name].file.is_wheel:
            faults.append(f"{builds[name]} was not checked")
    if faults:
        raise UnfinishedError(
            "the search's answer failed its own check, so no lock was written",
            details=faults,
            hints=["this is a fault in cudaresolve; please report it with your requirements"],
        )
    return verdicts
