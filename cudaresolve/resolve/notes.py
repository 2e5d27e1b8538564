"""What a lock's header and summary say that it relies on, and what was decided for the user."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cudaresolve import data
from cudaresolve.compat import rules
from cudaresolve.compat.labels import variant_cuda, variant_name
from cudaresolve.compat.links import Route
from cudaresolve.compat.reasons import Kind
from cudaresolve.compat.report import Report
from cudaresolve.dependencies import tests_kernel
from cudaresolve.index.files import Release
from cudaresolve.index.vendors.registry import vendor_of
from cudaresolve.names import normalize
from cudaresolve.resolve.model import Build
from cudaresolve.resolve.needs import is_for_numpy_1
from cudaresolve.resolve.pool import Pool
from cudaresolve.resolve.ranking import costs_of_moving
from cudaresolve.resolve.solution import Solution
from cudaresolve.text import some
from cudaresolve.workspace import Workspace


def of_report(report: Report) -> Iterator[str]:
    """The notes that follow from the verdicts alone, and so hold for a checked lock too."""
    from_system: set[str] = set()
    for name, package in sorted(report.packages.items()):
        verdict = report.verdicts[name]
        if package.cpu_ok:
            problem = verdict.waived[0].text if verdict.waived else "need not use the GPU"
            yield f"waived by --cpu-ok: {package} {problem}"
        for warning in verdict.warnings:
            advice = "; require it yourself to get one" if warning.kind is Kind.CPU_BUILD else ""
            yield f"{package} {warning.text}{advice}"
        if package.note and report.target.gpus:
            yield f"{package}: {package.note}"
        from_system.update(link.file for link in verdict.links if link.route is Route.SYSTEM)
    if from_system:
        files = ", ".join(sorted(from_system))
        yield f"relies on the system's CUDA {report.target.system_cuda}: {files}"


def of_solution(solution: Solution, workspace: Workspace) -> Iterator[str]:
    """Every note for a new lock."""
    yield from _of_sources(solution, workspace)
    stand_ins = solution.request.tactics.stand_ins
    for root in solution.roots:
        if root.requirement is not root.line.requirement and root.line.name not in stand_ins:
            extras = "".join(f"[{extra}]" for extra in sorted(root.requirement.extras))
            yield f"{root.line.name} is locked as its GPU build, {root.requirement.name}{extras}"
    for spare, kept in sorted(stand_ins.items()):
        yield f"{kept} stands in for {spare}, since the two would overwrite each other"
    yield from of_report(solution.report)
    for name in sorted(solution.builds):
        yield from _of_build(solution.builds[name], solution)
    without = solution.request.policy.without
    if without:
        yield f"left out by --without: {', '.join(sorted(without))}"


def _of_build(build: Build, solution: Solution) -> Iterator[str]:
    pool = solution.pool
    selection = pool.selection(build.release)
    if selection.only_if_pinned:
        yield f"{build} {selection.only_if_pinned}; your pin takes it all the same"
    numpy = solution.builds.get("numpy")
    if numpy and numpy.version.major >= 2 and not build.is_present:
        metadata = solution.report.packages[build.name].metadata
        if metadata and is_for_numpy_1(build, metadata, pool):
            yield f"{build} was built before NumPy 2, so it may not import beside {numpy}"
    if build.is_present:
        if not build.package.is_managed:
            pin = f"{build.name}=={build.version}"
            yield f"kept as it is installed, since no source offers it: {pin}"
    elif not build.file.is_wheel:
        yield from _of_source(build, solution)
    elif pool.is_fallback(build) and not pool.has_hashes(build.name):
        problems = pool.build(build.release, selection.files[0]).verdict.problems
        why = f": the wheel with it {problems[0].text}" if problems else ""
        yield f"{build} is locked as its pure wheel, and so lacks its native code{why}"


def _of_source(build: Build, solution: Solution) -> Iterator[str]:
    """Say that an sdist will need a compiler, and which wheel would spare that."""
    pool, name = solution.pool, build.name
    if name in pool.policy.allow_build or name in solution.request.direct:
        return
    if not _compiles(build, pool):
        return
    text = f"{build} has no wheel for the target, so installing it needs a compiler"
    other_python = pool.no_wheel(build.release).host
    if other_python and other_python.python[:2] != pool.host.python[:2]:
        text += f"; it has one for Python {other_python.python_label}"
    # The user's own range may change, but not those of the other packages.
    others = [demand.need for demand in solution.demands(name) if not demand.need.line]
    with_wheel = [one for one in pool.in_range(name, others) if _has_wheel(one, pool)]
    if with_wheel:
        costs = costs_of_moving(pool.releases(name), build.version)
        nearest = min(with_wheel, key=lambda release: costs[release.version.public])
        text += f"; {name} {nearest.version} has a wheel"
    yield text


def _compiles(source: Build, pool: Pool) -> bool:
    """Its own wheels show that, or else the tools that its build asks for."""
    wheels = [file for file in source.release.files if file.is_wheel]
    if wheels:
        return not any(file.is_pure for file in wheels)
    info = pool.catalog.source_info(source.name, source.file)
    words = {
        normalize(re.split(r"[^\w-]", text)[0]) for text in (*info.build_requires, *info.imports)
    }
    return not words.isdisjoint(data.table("neighbours")["compiling"]["tools"])


def _has_wheel(release: Release, pool: Pool) -> bool:
    files = pool.selection(release).files
    return bool(files) and files[0].is_wheel and not pool.obstacle(release, ())


def _of_sources(solution: Solution, workspace: Workspace) -> Iterator[str]:
    vendors = workspace.vendors
    yield from (f"{outage}; a better lock may exist" for outage in vendors.outages())
    folders = {vendor.url.rstrip("/").rpartition("/")[2] for vendor in vendors.named}
    named = sorted(filter(variant_cuda, folders))
    if named and (torch := solution.builds.get(rules.framework())):
        cuda = torch.package.label.cuda or torch.package.toolkit
        if cuda and variant_name(cuda) not in named:
            yield (
                f"{torch} is a {variant_name(cuda)} build: the {' or '.join(named)} index"
                " that you named has none as new that runs here"
            )
    for build in solution.builds.values():
        if (vendor := vendor_of(build.release.source)) and vendor.row.third_party:
            yield f"{build} is a third party's rebuild, from the {vendor.row.name} index"


def warnings(solution: Solution, workspace: Workspace) -> Iterator[str]:
    """What the user asked for that had no effect, or less than it seems to have."""
    for root in solution.roots:
        if tests_kernel(root.line.requirement.marker):
            yield (
                f"{root.line.origin}: a target does not state its system's release, so"
                f" {root.line.name} is locked whatever that is"
            )
        metadata = solution.report.packages[root.name].metadata
        known = sorted(map(normalize, metadata.extras if metadata else ()))
        for extra in sorted(set(map(normalize, root.requirement.extras)) - set(known)):
            has = f"it has {', '.join(known)}" if known else "it has none"
            yield f"{root.line.origin}: {solution.builds[root.name]} has no extra {extra!r}; {has}"
    if solution.request.imported:
        from cudaresolve.resolve import imported

        yield from imported.warnings(solution, workspace)
    remote = (b for b in solution.builds.values() if b.file.url.startswith("http"))
    undated = [
        b.name for b in remote if not b.file.uploaded and b.name not in solution.request.direct
    ]
    if solution.request.policy.exclude_newer and undated:
        yield f"the cut-off date was not applied to {some(undated, 3)}: no upload time is listed"
