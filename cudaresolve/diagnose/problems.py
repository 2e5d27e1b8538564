"""An examination as findings, worst first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from packaging.requirements import Requirement

from cudaresolve.compat.links import extends_torch, links
from cudaresolve.compat.package import Package
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.compat.rules import framework
from cudaresolve.compat.verdict import Status, Verdict
from cudaresolve.diagnose.examination import Examination
from cudaresolve.diagnose.findings import Finding, Level
from cudaresolve.diagnose.loader import Shadow
from cudaresolve.diagnose.survey import Installed
from cudaresolve.index.files import normalize


def findings(case: Examination) -> list[Finding]:
    found = [finding for one in case.installed.values() for finding in _of_files(case, one)]
    for name, verdict in case.verdicts.items():
        found += _of_wheel(case, case.involved[name], verdict)
    for package, verdict in case.conda:
        found += (_finding(Level.ERROR, package, reason) for reason in verdict.problems)
        found += _lesser(package, verdict)
    found += map(_of_shadow, case.shadows)
    failing = {finding.project for finding in found if finding.level is Level.ERROR}
    found += (f for f in _of_metadata(case) if f.project not in failing)
    return sorted(found, key=Finding.rank)


def _finding(level: Level, package: Package, reason: Reason, *more: str) -> Finding:
    text = f"{package} {reason.text}"
    return Finding(level, reason.kind.value, package.name, text, (*reason.details, *more))


def _some(names: Sequence[str]) -> str:
    return names[0] + f" and {len(names) - 1} more" * (len(names) > 1)


def _of_files(case: Examination, one: Installed) -> Iterator[Finding]:
    package, name = one.package, one.package.name
    matters = name in case.involved
    for path, cause in one.unreadable.items():
        changed = matters and path in one.replaced
        level, verb = (
            (Level.ERROR, "is damaged") if changed else (Level.UNCHECKED, "cannot be read")
        )
        yield Finding(level, "damaged", name, f"{package} {verb}", (f"{path}: {cause}",))
    if not matters:
        return
    if one.missing:
        needed = [path for path in one.missing if one.depends_on(path)]
        text = f"{package} lacks {_some(needed or one.missing)}"
        level = Level.ERROR if needed else Level.WARNING
        yield Finding(level, "damaged", name, text, ("it was deleted after the install",))
    others = (other for other in case.involved.values() if other is not one)
    claimed = (
        {path for other in others for path in other.distribution.files} if one.replaced else ()
    )
    if changed_files := [p for p in one.replaced if p not in one.unreadable and p not in claimed]:
        text = f"{package} has had {_some(changed_files)} replaced"
        detail = "it differs from the package's RECORD, and is judged as it is now"
        at_fault = one in case.to_restore and any(v.problems for v in case.verdicts.values())
        yield Finding(Level.ERROR if at_fault else Level.WARNING, "replaced", name, text, (detail,))


def _of_wheel(case: Examination, one: Installed, verdict: Verdict) -> Iterator[Finding]:
    package = one.package
    for reason in verdict.problems:
        source = case.installed.get(framework()) if reason.kind is Kind.TORCH else one
        # What a broken file would have held is unknown. That file has a finding of its own.
        if reason.kind in (Kind.CPU_BUILD, Kind.TORCH) and source and source.is_broken:
            continue
        if reason.kind is not Kind.TWIN and case.is_unused(package.name):
            yield _finding(Level.WARNING, package, reason, "nothing here requires or links it")
        else:
            yield _finding(Level.ERROR, package, reason, *_more(case, one, reason))
    yield from _lesser(package, verdict)
    if package.rules.note and case.target.gpus and not verdict.problems:
        yield Finding(Level.WARNING, "note", package.name, f"{package}: {package.rules.note}")
    if extends_torch(package) and case.torch and not case.torch.contents:
        text = f"{package} extends {case.torch}, whose libraries conda installed and were not read"
        yield Finding(Level.UNCHECKED, Kind.TORCH.value, package.name, text)


def _more(case: Examination, one: Installed, reason: Reason) -> Iterator[str]:
    """What the files add to a reason."""
    if reason.kind is Kind.CPU_BUILD and one.distribution.built_here and not one.published:
        yield "it looks built from source, where a build that sees no GPU leaves the kernels out"
    torch = case.torch and case.torch.contents
    if reason.kind is not Kind.TORCH or not torch:
        return
    said = " ".join([reason.text, *reason.details])
    held = {
        n for o in case.involved.values() if o.package.contents for n in o.package.contents.provides
    }
    wanted = {link.file for link in links(one.package, case.target)} - held
    wanted -= {link.file for link in case.borrowed[one.package.name]}
    for binary in one.package.required:
        if absent := [name for name in binary.needs if name in wanted and name not in said]:
            yield f"{binary.name} needs {', '.join(absent)}, which is not installed"
            break
    for binary in one.package.required if torch.exports and "symbol" not in said else ():
        if torch.exports and (symbols := torch.exports.missing(binary.imports)):
            yield f"{binary.name} needs the symbol {_some(symbols)}"
            break


def _lesser(package: Package, verdict: Verdict) -> Iterator[Finding]:
    name = package.name
    if verdict.status is Status.UNCHECKED:
        yield Finding(Level.UNCHECKED, "unread", name, f"the files of {package} were not read")
    if verdict.problems:
        return
    for feature, reason in verdict.lost:
        text = f"{feature} will not work: {package} {reason.text}"
        yield Finding(Level.WARNING, "feature", name, text)
    for reason in verdict.waived[:1]:
        yield Finding(Level.WARNING, "waived", name, f"waived by --cpu-ok: {package} {reason.text}")
    if verdict.jit and not package.rules.promised:
        text = f"{package} is slow to start the first time, as the driver compiles its PTX"
        yield Finding(Level.WARNING, "jit", name, text)


def _of_shadow(shadow: Shadow) -> Finding:
    package = shadow.owner.package
    copy = "an older copy" if shadow.older else "another copy"
    return Finding(
        Level.ERROR if shadow.older else Level.WARNING,
        "shadow",
        package.name,
        f"{shadow.name} of {package} is shadowed by {copy}",
        (f"{shadow.variable} leads to {shadow.location.resolve()} first",),
    )


def _of_metadata(case: Examination) -> Iterator[Finding]:
    graph = case.graph
    for other in case.hidden:
        if other.name in case.involved:
            text = f"{graph.installed[other.name]} hides another install, of {other.version}"
            yield Finding(Level.WARNING, "duplicate", other.name, text, (f"that is {other.info}",))
    for name, one in case.involved.items():
        unstated = [
            r for r in map(Requirement, one.package.rules.requires) if r.name in graph.installed
        ]
        for requirement in dict.fromkeys([*graph.requires[name], *unstated]):
            other_name = normalize(requirement.name)
            matters = other_name in case.involved or requirement in unstated
            if matters and not graph.meets(requirement):
                asked = f"{other_name}{requirement.specifier}"
                text = f"{one.package} requires {asked}, but {graph.installed[other_name]} is here"
                yield Finding(Level.WARNING, Kind.REQUIREMENT.value, name, text)
        builds = one.package.rules.gpu_builds
        on_gpu = one.package.uses_gpu or one.package.cpu_ok or not case.target.gpus
        if builds and not on_gpu and not any(_has_build(case, name, build) for build in builds):
            text = f"{one.package} is here without a GPU build, so it runs on the CPU alone"
            detail = f"its GPU builds are {', '.join(builds)}"
            yield Finding(Level.WARNING, Kind.CPU_BUILD.value, name, text, (detail,))


def _has_build(case: Examination, name: str, build: str) -> bool:
    """Whether any of the GPU packages that a build's extras bring is installed."""
    plain = set(case.graph.of_extra(name, ""))
    added = (r for e in Requirement(build).extras for r in case.graph.of_extra(name, e))
    names = {normalize(requirement.name) for requirement in added if requirement not in plain}
    return bool(names & (case.involved.keys() | case.from_conda))
