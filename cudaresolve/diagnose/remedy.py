"""The smallest change that makes an examined environment pass."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from packaging.version import Version

from cudaresolve.compat.links import extends_torch
from cudaresolve.compat.reasons import Kind
from cudaresolve.compat.rules import framework
from cudaresolve.compat.together import overwrites
from cudaresolve.diagnose.examination import Examination
from cudaresolve.diagnose.findings import Finding, Level
from cudaresolve.diagnose.survey import Installed
from cudaresolve.errors import CudaResolveError
from cudaresolve.index.files import normalize
from cudaresolve.index.http import without_credentials
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace


@dataclass
class Remedy:
    install: list[str] = field(default_factory=list)
    """Requirements, each for one release. Together they need nothing more."""
    remove: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    """The projects of `install` that have no wheel. An installer must build no others."""
    changes: list[str] = field(default_factory=list)
    """The changes to GPU packages, in words."""
    advice: list[str] = field(default_factory=list)
    """What the user has to do by other means, or why there is no command."""


def remedy(case: Examination, findings: Sequence[Finding], workspace: Workspace) -> Remedy:
    errors = [f for f in findings if f.level is Level.ERROR and f.kind not in ("shadow", "run")]
    failing = {f.project for f in errors if f.project and f.project in case.involved}
    result = Remedy()
    if any(verdict.problems for _, verdict in case.conda):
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
    lock = _resolve(case, kept, workspace, result) if failing - kept else None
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
        if distribution.is_own and (working_build or not one.package.rules.curated):
            kept.add(name)
    if framework() in kept | case.from_conda:
        extensions = (name for name, one in case.involved.items() if extends_torch(one.package))
        kept |= {framework(), *extensions}
    return kept


def _with_system(case: Examination) -> Target:
    """What the machine lends to working packages, it can lend to their replacements."""
    working = (links for name, links in case.borrowed.items() if not case.verdicts[name].problems)
    majors = {link.library.cuda for links in working for link in links}
    lent = majors.pop() if len(majors) == 1 else None
    return replace(case.target, system_cuda=case.target.system_cuda or lent)


def _resolve(
    case: Examination, kept: set[str], workspace: Workspace, result: Remedy
) -> Lock | None:
    """Packages that have nothing to do with GPUs are not resolved, but their limits are kept."""
    from cudaresolve.resolve.repair import smallest_fix

    graph = case.graph
    below_kept = {normalize(r.name) for name in kept for r in graph.requires[name]}
    candidates = (case.requested | below_kept & graph.installed.keys()) - kept - case.from_conda
    roots = {name for name in candidates if graph.closure([name]) & case.involved.keys()}
    bystanders = (graph.installed.keys() - graph.closure(roots)) - (case.involved.keys() - kept)
    limits = (r for name in sorted(bystanders) for r in graph.requires[name] if graph.meets(r))
    policy = Request(
        (),
        tuple(Line(r, "an installed package") for r in limits if r.specifier and not r.extras),
        cpu_ok=frozenset(name for name, one in case.installed.items() if one.package.cpu_ok),
        without=frozenset(kept),
    )
    versions = {name: distribution.version for name, distribution in graph.installed.items()}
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
        before, one = case.graph.installed.get(pin.name), case.involved.get(pin.name)
        same = before and before.version == pin.version
        if same and not (one and _is_spoilt(case, one, lock, failing, removed)):
            continue
        result.install.append(_requirement(pin))
        if not pin.files[0].is_wheel:
            result.sources.append(pin.name)
        if (pin.evidence or one) and not pin.package.rules.promised:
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
        return name in failing or (name not in case.graph.tops and name not in users)
    twinned = any(reason.kind is Kind.TWIN for reason in case.verdicts[name].problems)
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
