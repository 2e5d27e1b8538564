"""An examination as findings, worst first."""

from __future__ import annotations

from collections.abc import Iterator

from cudaresolve.audit.installed import machine
from cudaresolve.audit.installed.examination import Examination
from cudaresolve.audit.installed.findings import rank
from cudaresolve.audit.installed.survey import Installed
from cudaresolve.audit.installed.system import Shadow
from cudaresolve.compat.links import extends_torch, links
from cudaresolve.compat.package import Package
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.compat.report import Finding, Status, Verdict
from cudaresolve.compat.rules import framework
from cudaresolve.text import some


def findings(case: Examination) -> list[Finding]:
    """Everything that an examination has turned up."""
    found = [finding for one in case.installed.values() for finding in _of_files(case, one)]
    for name, verdict in case.report.verdicts.items():
        if name in case.installed:
            found += _of_wheel(case, case.installed[name], verdict)
        else:
            package = case.report.packages[name]
            found += (_finding(Status.FAILS, package, reason) for reason in verdict.problems)
            found += _lesser(package, verdict)
    found += map(_of_shadow, case.shadows)
    found += machine.findings(case)
    for other in (other for other in case.hidden if other.name in case.involved):
        text = f"{case.distributions[other.name]} hides another install, of {other.version}"
        found.append(
            _found(Status.WARNING, "duplicate", other.name, text, (f"that is {other.info}",))
        )
    return sorted(found, key=rank)


def _found(
    status: Status, kind: str, project: str, text: str, details: tuple[str, ...] = ()
) -> Finding:
    return Finding(status, kind, text, details, project)


def _finding(status: Status, package: Package, reason: Reason, *more: str) -> Finding:
    text = f"{package} {reason.text}"
    return _found(status, reason.kind.value, package.name, text, (*reason.details, *more))


def _of_files(case: Examination, one: Installed) -> Iterator[Finding]:
    package, name = one.package, one.package.name
    matters = name in case.involved
    for path, cause in one.unreadable.items():
        details = (f"{path}: {cause}",)
        if matters and path in one.replaced:
            yield _found(Status.FAILS, "damaged", name, f"{package} is damaged", details)
        else:
            yield _found(Status.UNCHECKED, "damaged", name, f"{package} cannot be read", details)
    if matters and one.missing:
        yield _of_missing_files(one)
    if matters and one.replaced:
        yield from _of_replaced_files(case, one)


def _of_missing_files(one: Installed) -> Finding:
    needed = [path for path in one.missing if one.depends_on(path)]
    status = Status.FAILS if needed else Status.WARNING
    text = f"{one.package} lacks {some(needed or one.missing)}"
    return _found(status, "damaged", one.package.name, text, ("it was deleted after the install",))


def _of_replaced_files(case: Examination, one: Installed) -> Iterator[Finding]:
    # A file that cannot be read, or that another package also lists, has a finding of its own.
    explained = set(one.unreadable)
    for other in case.involved.values():
        if other is not one:
            explained.update(other.distribution.files)
    changed = [path for path in one.replaced if path not in explained]
    if not changed:
        return
    something_fails = any(verdict.problems for verdict in case.report.verdicts.values())
    status = Status.FAILS if something_fails and one in case.to_restore else Status.WARNING
    text = f"{one.package} has had {some(changed)} replaced"
    detail = "it differs from the package's RECORD, and is judged as it is now"
    yield _found(status, "replaced", one.package.name, text, (detail,))


def _of_wheel(case: Examination, one: Installed, verdict: Verdict) -> Iterator[Finding]:
    package = one.package
    for reason in verdict.problems:
        if _rests_on_a_broken_file(case, one, reason):
            continue
        if reason.kind is not Kind.OVERWRITES and case.is_unused(package.name):
            yield _finding(Status.WARNING, package, reason, "nothing here requires or links it")
        else:
            yield _finding(Status.FAILS, package, reason, *_more(case, one, reason))
    if package.name not in case.involved:
        return
    yield from _lesser(package, verdict)
    if not verdict.problems:
        yield from _warnings(case, package, verdict)


def _rests_on_a_broken_file(case: Examination, one: Installed, reason: Reason) -> bool:
    """What a broken file would have held is unknown. That file has a finding of its own."""
    if reason.kind is Kind.CPU_BUILD:
        return one.is_broken
    if reason.kind is Kind.TORCH or (reason.kind is Kind.LIBRARY and extends_torch(one.package)):
        torch = case.installed.get(framework())
        return torch is not None and torch.is_broken
    return False


def _warnings(case: Examination, package: Package, verdict: Verdict) -> Iterator[Finding]:
    for reason in verdict.warnings:
        if reason.kind is not Kind.REQUIREMENT or reason.other in case.involved:
            yield _finding(Status.WARNING, package, reason)
    if package.note and case.target.gpus:
        yield _found(Status.WARNING, "note", package.name, f"{package}: {package.note}")


def _more(case: Examination, one: Installed, reason: Reason) -> Iterator[str]:
    """What the files add to a reason."""
    if reason.kind is Kind.CPU_BUILD and one.distribution.built_here and not one.published:
        yield "it looks built from source, where a build that sees no GPU leaves the kernels out"
    torch = case.torch and case.torch.contents
    if reason.kind is not Kind.TORCH or not torch:
        return
    said = " ".join([reason.text, *reason.details])
    if library := _first_absent_library(case, one.package, said):
        yield library
    if torch.exports and "symbol" not in said:
        for binary in one.package.required:
            if symbols := torch.exports.missing(binary.imports):
                yield f"{binary.name} needs the symbol {some(symbols)}"
                break


def _first_absent_library(case: Examination, package: Package, said: str) -> str | None:
    """Name a library that nothing supplies, unless what has been `said` already does."""
    wanted = {link.file for link in links(package, case.target)}
    wanted -= {link.file for link in case.borrowed.get(package.name, ())}
    for other in case.involved.values():
        if other.package.contents:
            wanted.difference_update(other.package.contents.provides)
    for binary in package.required:
        absent = [name for name in binary.needs if name in wanted and name not in said]
        if absent:
            return f"{binary.name} needs {', '.join(absent)}, which is not installed"
    return None


def _lesser(package: Package, verdict: Verdict) -> Iterator[Finding]:
    name = package.name
    if verdict.status is Status.UNCHECKED:
        yield _found(
            Status.UNCHECKED, "unread", name, f"{package} {verdict.doubt[0]}", verdict.doubt[1:]
        )
    if verdict.problems:
        return
    for feature, reason in verdict.lost:
        text = f"{feature} will not work: {package} {reason.text}"
        yield _found(Status.WARNING, "feature", name, text)
    for reason in verdict.waived[:1]:
        yield _found(Status.WARNING, "waived", name, f"waived by --cpu-ok: {package} {reason.text}")
    if verdict.jit and not package.rules.promised:
        text = f"{package} is slow to start the first time, as the driver compiles its PTX"
        yield _found(Status.WARNING, "jit", name, text)


def _of_shadow(shadow: Shadow) -> Finding:
    package = shadow.owner.package
    copy = "an older copy" if shadow.older else "another copy"
    return _found(
        Status.FAILS if shadow.older else Status.WARNING,
        "shadow",
        package.name,
        f"{shadow.name} of {package} is shadowed by {copy}",
        (f"{shadow.variable} leads to {shadow.location.resolve()} first",),
    )
