"""An environment and a target to a lock, or to a refusal that explains itself."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from rattler import MatchSpec, PackageRecord, RepoDataRecord

from cudaresolve.compat.assess import PackageSet, assess
from cudaresolve.compat.report import Report
from cudaresolve.conda.artifact import Artifact, name_in
from cudaresolve.conda.channels import Channels, public
from cudaresolve.conda.environment import EnvironmentFile, Spec
from cudaresolve.conda.explain import newer_versions, refusal
from cudaresolve.conda.judging import CondaPackage, involved, release_number
from cudaresolve.conda.pip_section import lock_section
from cudaresolve.conda.relaxing import nearest_specs, off_retired_channels, one_each
from cudaresolve.conda.solver import CondaSolver, NoSolutionError
from cudaresolve.conda.store import Store
from cudaresolve.errors import UnfinishedError
from cudaresolve.index.files import File
from cudaresolve.resolve import notes
from cudaresolve.resolve.request import Policy, Request
from cudaresolve.resolve.result import Change, Lock, Pin
from cudaresolve.resolve.why import Ground
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace


class Solved(NamedTuple):
    """A conda solution, with the solver that can explain it."""

    solver: CondaSolver
    records: list[RepoDataRecord]
    relaxed: list[Change]


def with_python(target: Target, packages: Sequence[Artifact]) -> Target:
    """The target, with the Python and the C++ library that these packages install."""
    for python in (package for package in packages if package.name == "python"):
        numbers = release_number(python.version).release[:3]
        threaded = python.build.endswith(f"cp{''.join(map(str, numbers[:2]))}t")
        host = replace(target.host, python=numbers, free_threaded=threaded, has_own_libstdcxx=True)
        return replace(target, host=host)
    return target


def solve(
    environment: EnvironmentFile,
    target: Target,
    policy: Policy,
    workspace: Workspace,
    *,
    pin_python: bool = False,
    kept: Collection[str] = (),
    add_pip: bool = True,
) -> Solved:
    """Solve the conda dependencies. `kept` names the files of an earlier lock.

    With `pin_python`, the target's Python applies unless the environment has its own pin.
    """
    changes: list[Change] = []
    if policy.relax:
        environment, changes = off_retired_channels(environment)
    specs, channels = list(environment.specs), Channels(workspace)
    if environment.pip:
        lacking = {"python", "pip"} - {spec.name for spec in specs}
        specs += (Spec.parse(name, "the pip section") for name in sorted(lacking))
    constraints = []
    if pin_python and not any(spec.name == "python" and spec.match.version for spec in specs):
        major, minor = target.host.python[:2]
        build = f" *_cp{major}{minor}t" if target.host.free_threaded else ""
        constraints.append(MatchSpec(f"python {major}.{minor}.*{build}"))
    urls, store = channels.listed(environment.channels), Store(workspace, policy.strict)
    solver = CondaSolver(specs, urls, target, policy, channels, store, constraints, kept, add_pip)
    with workspace.progress.doing("solving the conda dependencies"):
        try:
            return Solved(solver, solver.solve(solver.specs), changes)
        except NoSolutionError as error:
            failure = error
        if policy.relax:
            # A build that is read only at the end may fail, and the next round then knows that.
            for _ in range(3):
                with suppress(NoSolutionError):
                    nearest, moved = nearest_specs(solver)
                    return Solved(solver, solver.solve(nearest), one_each([*changes, *moved]))
        raise refusal(solver, failure)


def make_lock(
    solved: Solved,
    environment: EnvironmentFile,
    pip: Callable[[Target], Request],
    workspace: Workspace,
) -> Lock:
    """The lock for a solution. What the `pip` section holds depends on conda's choice of Python."""
    solver, chosen, relaxed = solved
    by_name = {record.name.normalized: record for record in sorted(chosen, key=lambda r: r.url)}
    ordered = PackageRecord.sort_topologically([by_name[name] for name in sorted(by_name)])
    records = [by_name[record.name.normalized] for record in ordered]
    packages = [_package(solver, record) for record in records]
    target = with_python(solver.target, [package.artifact for package in packages])
    report = assess(PackageSet(packages, solver.judge.requested), target)
    pins = tuple(_pin(solver, record, packages, report) for record in records)
    told = [*environment.notes, *solver.channels.notes, *solver.channels.hints]
    told += [*notes.of_report(report), *_cpu_builds(solver, chosen)]
    series = replace(target, host=replace(target.host, python=target.host.python[:2]))
    of_pip = (
        lock_section(pip(target), packages, target, workspace)
        if environment.pip
        else Lock(target, ())
    )
    return replace(
        of_pip,
        target=series,
        pins=pins + of_pip.pins,
        notes=tuple(dict.fromkeys([*told, *of_pip.notes])),
        relaxed=(*relaxed, *of_pip.relaxed),
        channels=tuple(map(public, solver.urls)),
    )


def _package(solver: CondaSolver, record: RepoDataRecord) -> CondaPackage:
    """Old channels list only an md5, so then the file is read for its sha256."""
    artifact, store = solver.artifact(record), solver.store
    if not artifact.url.isprintable() or " " in artifact.url or "#" in artifact.url:
        raise UnfinishedError(f"a lock cannot hold the address {public(artifact.url)!r}")
    sha256 = artifact.sha256 or (store.exact(artifact) or store.measure(artifact)).sha256
    locked = artifact._replace(url=public(artifact.url), sha256=sha256)
    return replace(solver.verdict(record).package, artifact=locked)


def _pin(
    solver: CondaSolver, record: RepoDataRecord, packages: Sequence[CondaPackage], report: Report
) -> Pin:
    name = record.name.normalized
    package = next(package for package in packages if package.name == name)
    artifact, verdict = package.artifact, report.verdicts[name]
    own = [spec for spec in solver.specs if spec.name == name]
    held_back = None
    # The user expects the newest release only of what they asked for with no version.
    if own and verdict.kernels and not any(spec.match.version for spec in own):
        _, held_back = next(newer_versions(solver, record), ("", None))
    return Pin(
        name=name,
        version=package.version,
        files=(File(artifact.filename, artifact.url, artifact.sha256, size=artifact.size),),
        source=artifact.url.rsplit("/", 2)[0],
        by_url=False,
        via=_via(name, own, packages),
        extras=(),
        package=package,
        verdict=verdict,
        evidence=solver.verdict(record).evidence if verdict.kernels else None,
        kernels=verdict.kernels,
        held_back=held_back,
        held_by=Ground.FAULT if held_back else None,
    )


def _via(name: str, own: Sequence[Spec], packages: Sequence[CondaPackage]) -> tuple[str, ...]:
    """The user's files that ask for a package, then the packages that do."""
    files = [f"-r {spec.origin.rpartition(':')[0] or spec.origin}" for spec in own]
    others = [other.name for other in packages if name in map(name_in, other.artifact.depends)]
    return (*files, *others)


def _cpu_builds(solver: CondaSolver, chosen: Sequence[RepoDataRecord]) -> Iterator[str]:
    """For a package that no rule calls a GPU package, a CPU build is allowed, but not silently."""
    if not solver.target.gpus:
        return
    for artifact in map(solver.artifact, chosen):
        asked = artifact.name in solver.judge.requested
        if asked and not involved(artifact, solver.target.host.platform):
            others = map(solver.artifact, solver.records[artifact.name])
            if any(other.build.startswith("cuda") for other in others):
                yield f"{artifact} is not a CUDA build; `{artifact.name}=*=cuda*` asks for one"
