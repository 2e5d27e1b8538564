"""The smallest change that makes an examined environment pass."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from packaging.version import Version

from cudaresolve.audit.installed.examination import Examination
from cudaresolve.audit.installed.survey import Installed
from cudaresolve.compat.links import extends_torch, served_by
from cudaresolve.compat.neighbours import overwrites
from cudaresolve.compat.reasons import Kind
from cudaresolve.compat.report import Finding, Status
from cudaresolve.compat.rules import framework
from cudaresolve.errors import CudaResolveError
from cudaresolve.names import normalize
from cudaresolve.net.credentials import without_credentials
from cudaresolve.resolve.repair import smallest_fix
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace


@dataclass
class Remedy:
    """What to install and to remove so that an environment passes."""

    install: list[str] = field(default_factory=list)
    """Requirements, each for one release. Together they need nothing more."""
    remove: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    """The projects of `install` that have no wheel. An installer must build no others."""
    changes: list[str] = field(default_factory=list)
    """The changes to GPU packages, in words."""
    advice: list[str] = field(default_factory=list)
    """What the user has to do by other means, or why there is no command."""


def remedy(
    case: Examination, findings: Sequence[Finding], base: Request, workspace: Workspace
) -> Remedy:
    """Work out the fix. `base` has the user's policy and constraints."""
    errors = [
        f
        for f in findings
        if f.status is Status.FAILS and f.kind not in ("shadow", "run", "import", "toolchain")
    ]
    failing = {f.project for f in errors if f.project and f.project in case.installed}
    result = Remedy()
    if any(
        verdict.problems
        for name, verdict in case.report.verdicts.items()
        if name not in case.installed
    ):
        result.advice.append(
            "solve the conda packages again with `cudaresolve lock environment.yml`"
        )
    if not failing:
        return result
    if case.to_restore:
        for one in case.to_restore:
            result.install.append(f"{one.package.name}=={one.package.version}")
            result.changes.append(f"{one.package} is installed again")
        return result
    if not case.target.gpus:
        result.advice.append("declare the GPU, and doctor works out the versions that run on it")
        return result
    kept = _kept(case, failing)
    lock = _resolve(case, kept, failing, base, workspace, result) if failing - kept else None
    if lock:
        _plan(case, lock, failing, result)
    handled = {*(pin.name for pin in lock.pins), *result.remove} if lock else failing - kept
    result.advice += _rebuilds(case, failing - handled, lock)
    return result


def _kept(case: Examination, failing: set[str]) -> set[str]:
    """The projects that no index's release may take the place of.

    Those are the user's own code, whose names may be a stranger's on an index; their working
    builds; and whatever extends a torch that the resolver cannot see.
    """
    kept = set()
    for name, one in case.installed.items():
        distribution = one.distribution
        working_build = distribution.built_here and name not in failing
        if served_by(name):
            continue
        if distribution.is_own and (working_build or not one.package.rules.curated):
            kept.add(name)
    if framework() in kept | case.from_conda:
        extensions = (name for name, one in case.involved.items() if extends_torch(one.package))
        kept |= {framework(), *extensions}
    return kept


def _with_system(case: Examination) -> Target:
    """What the machine lends to working packages, it can lend to their replacements."""
    working = (
        links for name, links in case.borrowed.items() if not case.report.verdicts[name].problems
    )
    majors = {link.library.cuda for links in working for link in links}
    lent = majors.pop() if len(majors) == 1 else None
    return replace(case.target, system_cuda=case.target.system_cuda or lent)


def _resolve(
    case: Examination,
    kept: set[str],
    failing: set[str],
    base: Request,
    workspace: Workspace,
    result: Remedy,
) -> Lock | None:
    """Packages that have nothing to do with GPUs are not resolved, but their limits are kept."""
    graph = case.graph
    below_kept = {normalize(r.name) for name in kept for r in graph.requires[name]}
    candidates = (case.requested | below_kept & case.distributions.keys()) - kept - case.from_conda
    roots = {
        name for name in candidates if graph.closure([name]) & (case.involved.keys() | failing)
    }
    bystanders = (case.distributions.keys() - graph.closure(roots)) - (case.involved.keys() - kept)
    limits = (r for name in sorted(bystanders) for r in graph.requires[name] if not graph.breaks(r))
    held = (Line(r, "an installed package") for r in limits if r.specifier and not r.extras)
    policy = replace(base, constraints=(*base.constraints, *held)).with_policy(
        without=frozenset(kept)
    )
    versions = {name: distribution.version for name, distribution in case.distributions.items()}
    try:
        lock = smallest_fix(versions, roots, _with_system(case), workspace, policy)
    except CudaResolveError as error:
        result.advice += [f"no fix could be worked out: {error.message}", *error.hints]
        return None
    if not lock:
        result.advice.append(
            "no set of published releases runs on this target;"
            " `cudaresolve lock` on your requirements says what blocks one"
        )
    return lock


def _plan(case: Examination, lock: Lock, failing: set[str], result: Remedy) -> None:
    pinned = {pin.name for pin in lock.pins}
    unused = (one for name, one in case.involved.items() if name not in pinned)
    removed = [one for one in unused if _goes(case, one, lock, failing)]
    for pin in lock.pins:
        before, one = case.distributions.get(pin.name), case.involved.get(pin.name)
        same = before and before.version == pin.version
        if same and not (one and _is_spoilt(case, one, lock, failing, removed)):
            continue
        result.install.append(_requirement(pin))
        if not pin.files[0].is_wheel:
            result.sources.append(pin.name)
        if (pin.evidence or one or before) and not pin.package.rules.promised:
            result.changes.append(_change(pin, before.version if before else None))
    result.remove = [one.package.name for one in removed]
    result.changes += (f"{o.package} is removed" for o in removed if not o.package.rules.promised)


def _is_spoilt(
    case: Examination, one: Installed, lock: Lock, failing: set[str], removed: list[Installed]
) -> bool:
    """Whether a package that keeps its version must be installed again all the same."""
    if one.is_damaged or any(overwrites(one.package, other.package) for other in removed):
        return True
    stale = one.distribution.built_here and extends_torch(one.package) and _moves_torch(case, lock)
    return not one.published and (stale or one.package.name in failing)


def _goes(case: Examination, one: Installed, lock: Lock, failing: set[str]) -> bool:
    """Whether a GPU package that the fix does not use has to be uninstalled."""
    name = one.package.name
    if any(overwrites(one.package, pin.package) for pin in lock.pins):
        return True
    if one.distribution.is_own:
        return False
    if one.package.rules.promised:
        stays = case.installed.keys() - {pin.name for pin in lock.pins}
        users = case.graph.closure(stays & case.requested)
        return name in failing or (name not in case.tops and name not in users)
    twinned = any(reason.kind is Kind.TWIN for reason in case.report.verdicts[name].problems)
    return twinned or (name in failing and name not in case.requested)


def _moves_torch(case: Examination, lock: Lock) -> bool:
    after = (pin.version for pin in lock.pins if pin.name == framework())
    return bool(case.torch and next(after, case.torch.version) != case.torch.version)


def _requirement(pin: Pin) -> str:
    file = pin.files[0]
    if not pin.by_url:
        return f"{pin.name}=={pin.version}"
    return f"{pin.name} @ {without_credentials(file.url)}#sha256={file.sha256}"


def _change(pin: Pin, before: Version | None) -> str:
    if before == pin.version:
        return f"{pin.package} is installed again, from its published wheel"
    return f"{pin.name} {before} -> {pin.version}" if before else f"{pin.package} is added"


def _rebuilds(case: Examination, unfixed: set[str], lock: Lock | None) -> Iterator[str]:
    names = set(unfixed)
    if lock and _moves_torch(case, lock):
        extensions = {name for name, one in case.involved.items() if extends_torch(one.package)}
        names |= extensions - {pin.name for pin in lock.pins}
    for name in sorted(names):
        yield f"build {name} again, with the variables that `cudaresolve toolchain` prints"
