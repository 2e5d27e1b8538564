"""What a lock's header and summary say that it relies on, and what was decided for the user."""

from __future__ import annotations

from collections.abc import Iterator

from cudaresolve.compat import rules
from cudaresolve.compat.labels import variant_cuda, variant_name
from cudaresolve.compat.links import Route
from cudaresolve.compat.reasons import Kind
from cudaresolve.compat.report import Report
from cudaresolve.dependencies import tests_kernel
from cudaresolve.index.vendors.registry import vendor_of
from cudaresolve.names import normalize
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
        if package.rules.note and report.target.gpus:
            yield f"{package}: {package.rules.note}"
        from_system.update(link.file for link in verdict.links if link.route is Route.SYSTEM)
    if from_system:
        files = ", ".join(sorted(from_system))
        yield f"relies on the system's CUDA {report.target.system_cuda}: {files}"


def of_solution(solution: Solution, workspace: Workspace) -> Iterator[str]:
    """Every note for a new lock."""
    yield from _of_sources(solution, workspace)
    for root in solution.roots:
        if root.requirement is not root.line.requirement:
            extras = "".join(f"[{extra}]" for extra in sorted(root.requirement.extras))
            yield f"{root.line.name} is locked as its GPU build, {root.requirement.name}{extras}"
    yield from of_report(solution.report)
    for name, build in sorted(solution.builds.items()):
        if flaw := solution.pool.selection(build.release).only_if_pinned:
            yield f"{build} {flaw}; your pin takes it all the same"
        if build.is_present and not build.package.is_managed:
            yield f"kept as it is installed, since no source offers it: {name}=={build.version}"
    if without := solution.request.policy.without:
        yield f"left out by --without: {', '.join(sorted(without))}"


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


def warnings(solution: Solution) -> Iterator[str]:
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
    remote = (b for b in solution.builds.values() if b.file.url.startswith("http"))
    undated = [
        b.name for b in remote if not b.file.uploaded and b.name not in solution.request.direct
    ]
    if solution.request.policy.exclude_newer and undated:
        yield f"the cut-off date was not applied to {some(undated, 3)}: no upload time is listed"
