"""An environment and a target to a lock, or to a refusal that explains itself."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from packaging.version import Version
from rattler import MatchSpec, PackageRecord, RepoDataRecord

from cudaresolve.conda.artifact import Artifact
from cudaresolve.conda.channels import Channels, public
from cudaresolve.conda.environment import Environment, Spec
from cudaresolve.conda.explain import newer_versions, refusal
from cudaresolve.conda.judging import Judged, involved, release_number
from cudaresolve.conda.pip_section import Asked, PipSection
from cudaresolve.conda.solver import NoSolutionError, Policy, Solver
from cudaresolve.conda.store import Store
from cudaresolve.errors import UnfinishedError
from cudaresolve.resolve.request import Request
from cudaresolve.resolve.result import Lock
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace


@dataclass(frozen=True)
class CondaLock:
    target: Target
    subdir: str
    channels: tuple[str, ...]
    packages: tuple[Artifact, ...]
    """In the order of installation. Each has its sha256, and an address free of credentials."""
    judged: tuple[Judged, ...]
    """The packages that bear on the GPU, by name."""
    pip: Lock | None = None
    held_back: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Earlier:
    """The pins of an earlier lock, which stay where they still fit."""

    files: frozenset[str] = frozenset()
    pip: Mapping[str, Version] = field(default_factory=dict)


def with_python(target: Target, packages: Sequence[Artifact]) -> Target:
    """The target, with the Python that these packages install."""
    for python in (package for package in packages if package.name == "python"):
        numbers = release_number(python.version).release[:3]
        threaded = python.build.endswith(f"cp{''.join(map(str, numbers[:2]))}t")
        return replace(target, host=replace(target.host, python=numbers, free_threaded=threaded))
    return target


def solve(
    environment: Environment,
    target: Target,
    request: Request,
    workspace: Workspace,
    pin_python: bool,
    earlier: Earlier,
) -> tuple[Solver, list[RepoDataRecord]]:
    """With `pin_python`, the target's Python applies unless the environment has its own pin."""
    specs, channels = list(environment.specs), Channels(workspace)
    for name in ("python", "pip") if environment.pip else ():
        specs += [Spec.parse(name, "the pip section")] * all(s.name != name for s in specs)
    constraints = []
    if pin_python and not any(spec.name == "python" and spec.match.version for spec in specs):
        major, minor = target.host.python[:2]
        build = f" *_cp{major}{minor}t" * target.host.free_threaded
        constraints.append(MatchSpec(f"python {major}.{minor}.*{build}"))
    urls = channels.listed(environment.channels)
    store, policy = Store(workspace, request.strict), policy_of(request)
    solver = Solver(specs, urls, target, policy, channels, store, constraints, earlier.files)
    try:
        return solver, solver.solve(solver.specs)
    except NoSolutionError as error:
        raise refusal(solver, error) from None


def make_lock(
    environment: Environment,
    target: Target,
    asked: Asked,
    workspace: Workspace,
    pin_python: bool,
    earlier: Earlier,
) -> CondaLock:
    solver, chosen = solve(environment, target, asked.policy, workspace, pin_python, earlier)
    by_name = {record.name.normalized: record for record in sorted(chosen, key=lambda r: r.url)}
    ordered = PackageRecord.sort_topologically([by_name[name] for name in sorted(by_name)])
    packages = [_hashed(solver, solver.artifact(by_name[r.name.normalized])) for r in ordered]
    on_gpu = sorted(solver.on_gpu(chosen), key=lambda record: record.name.normalized)
    judged = tuple(map(solver.verdict, on_gpu))
    target = with_python(target, packages)
    notes = [*environment.notes, *solver.channels.notes, *solver.channels.hints]
    notes += [
        f"waived by --cpu-ok: {j.package} {j.verdict.waived[0].text}"
        for j in judged
        if j.verdict.waived
    ]
    notes += _cpu_builds(solver, chosen)
    pip = None
    if environment.pip:
        pip = PipSection(packages, judged, target, workspace).lock(
            replace(asked.pip(target), preferred=earlier.pip)
        )
    held_back = [
        reason
        for record, j in zip(on_gpu, judged, strict=True)
        if j.package.name in solver.judge.requested
        and not any(s.name == j.package.name and s.match.version for s in solver.specs)
        for _, reason in islice(newer_versions(solver, record), 1)
    ]
    return CondaLock(
        replace(target, host=replace(target.host, python=target.host.python[:2])),
        solver.subdir,
        tuple(map(public, solver.urls)),
        tuple(packages),
        judged,
        pip,
        tuple(held_back),
        tuple(dict.fromkeys(notes)),
    )


def _cpu_builds(solver: Solver, chosen: Sequence[RepoDataRecord]) -> Iterator[str]:
    """For a package that no rule calls a GPU package, a CPU build is allowed, but not silently."""
    for artifact in map(solver.artifact, chosen):
        asked = artifact.name in solver.judge.requested
        if asked and not involved(artifact, solver.target.host.platform):
            others = map(solver.artifact, solver.records[artifact.name])
            if any(other.build.startswith("cuda") for other in others):
                ask = f"{artifact.name}=*=cuda*"
                yield f"{artifact} is not a CUDA build; `{ask}` asks for one"


def policy_of(request: Request) -> Policy:
    return Policy(request.cpu_ok, request.strict, request.exclude_newer)


def _hashed(solver: Solver, artifact: Artifact) -> Artifact:
    """Old channels list only an md5, so then the file is read for its sha256."""
    if not artifact.url.isprintable() or " " in artifact.url or "#" in artifact.url:
        raise UnfinishedError(f"a lock cannot hold the address {public(artifact.url)!r}")
    sha256 = (
        artifact.sha256 or (solver.store.exact(artifact) or solver.store.measure(artifact)).sha256
    )
    return artifact._replace(url=public(artifact.url), sha256=sha256)
