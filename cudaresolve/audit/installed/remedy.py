"""The smallest change that makes an examined environment pass.

`doctor` shows it, and `install --repair` carries it out.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from cudaresolve.audit.installed.examination import Examination
from cudaresolve.audit.installed.present import Present
from cudaresolve.audit.installed.survey import Installed
from cudaresolve.compat.links import extends_torch, served_by
from cudaresolve.compat.neighbours import overwrites
from cudaresolve.compat.reasons import Kind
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

    lock: Lock | None = None
    """The packages that were resolved again, most of which stay as they are."""
    pins: list[Pin] = field(default_factory=list)
    """Those of the lock that have to be installed."""
    remove: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    """The changes to GPU packages, in words."""
    advice: list[str] = field(default_factory=list)
    """What the user has to do by other means, or why there is no fix."""

    @property
    def install(self) -> list[str]:
        """Its pins as requirements. Together they need nothing more."""
        return list(map(_requirement, self.pins))


def remedy(
    case: Examination, failing: Collection[str], base: Request, workspace: Workspace
) -> Remedy:
    """Work out the fix for some projects. `base` has the user's policy, and any more lines."""
    result = Remedy()
    of_conda = (v for name, v in case.report.verdicts.items() if name not in case.installed)
    if any(verdict.problems for verdict in of_conda):
        result.advice.append(
            "solve the conda packages again: `cudaresolve install environment.yml`"
        )
    failing = case.installed.keys() & failing
    if not failing:
        return result
    kept = _kept(case, failing)
    if failing - kept:
        try:
            result.lock = _resolve(case, kept, failing, base, workspace)
        except CudaResolveError as error:
            result.advice += [f"no fix could be worked out: {error.message}", *error.hints]
        else:
            _plan(case, failing, result)
    handled = failing - kept
    if result.lock:
        handled = {*(pin.name for pin in result.lock.pins), *result.remove}
    result.advice += _rebuilds(case, failing - handled, result.lock)
    return result


def _kept(case: Examination, failing: Collection[str]) -> set[str]:
    """The projects that no index's release may take the place of.

    Those are the user's own code, whose names may be a stranger's on an index; their working
    builds; and whatever extends a torch that the resolver cannot see.
    """
    kept = set()
    for name, one in case.installed.items():
        if served_by(name) or not one.distribution.is_own:
            continue
        is_working_build = one.distribution.built_here and name not in failing
        if is_working_build or not one.package.rules.curated:
            kept.add(name)
    if framework() in kept | case.from_conda:
        extensions = (name for name, one in case.involved.items() if extends_torch(one.package))
        kept |= {framework(), *extensions}
    return kept


def _with_system(case: Examination) -> Target:
    """What the machine lends to working packages, it can lend to their replacements."""
    majors: set[int] = set()
    for name, links in case.borrowed.items():
        if not case.report.verdicts[name].problems:
            majors.update(link.library.cuda for link in links)
    lent = majors.pop() if len(majors) == 1 else None
    return replace(case.target, system_cuda=case.target.system_cuda or lent)


def _roots(case: Examination, kept: set[str], failing: Collection[str]) -> set[str]:
    """What the user must have asked for, as far as it relies on a GPU package or a failing one."""
    graph = case.graph
    below_kept = {normalize(r.name) for name in kept for r in graph.requires[name]}
    candidates = (case.requested | (below_kept & case.distributions.keys())) - kept
    concerned = {*case.involved, *failing}
    return {
        name
        for name in candidates - case.from_conda
        if graph.closure([name]) & concerned and not served_by(name)
    }


def _resolve(
    case: Examination, kept: set[str], failing: Collection[str], base: Request, workspace: Workspace
) -> Lock | None:
    """The other packages are not resolved, but the limits that they set are kept."""
    graph, roots = case.graph, _roots(case, kept, failing)
    others = (case.distributions.keys() - graph.closure(roots)) - (case.involved.keys() - kept)
    held = []
    for name in sorted(others):
        for limit in graph.requires[name]:
            if limit.specifier and not limit.extras and not graph.breaks(limit):
                held.append(Line(limit, str(case.distributions[name])))
    roots |= {line.name for line in base.requirements}
    request = replace(
        base.with_policy(without=base.policy.without | kept),
        constraints=(*base.constraints, *base.requirements, *held),
        present=Present(case.distributions, failing, base, case.target.host.platform, workspace),
    )
    versions = {name: distribution.version for name, distribution in case.distributions.items()}
    return smallest_fix(versions, roots, _with_system(case), workspace, request)


def _plan(case: Examination, failing: Collection[str], result: Remedy) -> None:
    """Fill in what it takes to get from the environment to the remedy's lock."""
    lock = result.lock
    if not lock:
        result.advice.append(
            "no set of published releases runs on this target;"
            " `cudaresolve lock` on your requirements says what blocks one"
        )
        return
    removed = _to_remove(case, lock, failing)
    for pin in lock.pins:
        if _is_to_install(case, pin, lock, removed):
            result.pins.append(pin)
            result.changes += _change(case, pin)
    for one in removed:
        result.remove.append(one.package.name)
        if not one.package.rules.promised:
            result.changes.append(f"{one.package} is removed")


def _to_remove(case: Examination, lock: Lock, failing: Collection[str]) -> list[Installed]:
    staying = {pin.name for pin in lock.pins} | {package.name for package in lock.kept}
    unused = [one for name, one in case.installed.items() if name not in staying]
    return [one for one in unused if _goes(case, one, lock, failing)]


def _is_to_install(case: Examination, pin: Pin, lock: Lock, removed: Sequence[Installed]) -> bool:
    before = case.distributions.get(pin.name)
    if not before or before.version != pin.version:
        return True
    one = case.involved.get(pin.name)
    return one is not None and _is_spoilt(case, one, lock, removed)


def _is_spoilt(case: Examination, one: Installed, lock: Lock, removed: Sequence[Installed]) -> bool:
    """Whether a package that keeps its version must be installed again all the same."""
    if one.is_damaged or any(overwrites(one.package, other.package) for other in removed):
        return True
    if one.published:
        return False
    is_stale = extends_torch(one.package) and _moves_torch(case, lock)
    has_problems = case.report.verdicts[one.package.name].problems
    return (is_stale and one.distribution.built_here) or bool(has_problems)


def _goes(case: Examination, one: Installed, lock: Lock, failing: Collection[str]) -> bool:
    """Whether a package that the fix does not use has to be uninstalled."""
    name = one.package.name
    if name in lock.stand_ins or served_by(name) in lock:
        return True
    if name not in case.involved:
        return False
    if any(overwrites(one.package, pin.package) for pin in lock.pins):
        return True
    if one.distribution.is_own:
        return False
    if one.package.rules.promised:
        stays = case.installed.keys() - {pin.name for pin in lock.pins}
        users = case.graph.closure(stays & case.requested)
        return name in failing or (name not in case.tops and name not in users)
    if any(reason.kind is Kind.OVERWRITES for reason in case.report.verdicts[name].problems):
        return True
    return name in failing and name not in case.requested


def _moves_torch(case: Examination, lock: Lock) -> bool:
    if not (case.torch and framework() in lock):
        return False
    return lock[framework()].version != case.torch.version


def _requirement(pin: Pin) -> str:
    file = pin.files[0]
    if not pin.by_url:
        return f"{pin.name}=={pin.version}"
    return f"{pin.name} @ {without_credentials(file.url)}#sha256={file.sha256}"


def _change(case: Examination, pin: Pin) -> Iterator[str]:
    """Say what happens to a pin, unless it is one of NVIDIA's libraries or a wheel made here."""
    if pin.package.rules.promised or pin.wheel:
        return
    before = case.distributions.get(pin.name)
    if not before:
        if pin.evidence or pin.name in case.involved:
            yield f"{pin.package} is added"
    elif before.version == pin.version:
        yield f"{pin.package} is installed again, from its published wheel"
    else:
        yield f"{pin.name} {before.version} -> {pin.version}"


def _rebuilds(case: Examination, unfixed: set[str], lock: Lock | None) -> Iterator[str]:
    names = unfixed & case.involved.keys()
    if lock and _moves_torch(case, lock):
        extensions = {name for name, one in case.involved.items() if extends_torch(one.package)}
        names |= extensions - {pin.name for pin in lock.pins}
    for name in sorted(names):
        yield f"build {name} again, with the variables that `cudaresolve toolchain` prints"
