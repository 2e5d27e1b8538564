"""The pip section of an environment, locked on top of what conda installs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from packaging.requirements import InvalidRequirement, Requirement

from cudaresolve.compat.rules import framework
from cudaresolve.compat.torch import sum_of
from cudaresolve.conda.judging import CondaPackage, involved, projects_of
from cudaresolve.dependencies import applies
from cudaresolve.errors import IncompatibleError
from cudaresolve.metadata import Metadata
from cudaresolve.resolve.locking import make_lock
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.result import Lock
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace


def by_project(packages: Sequence[CondaPackage]) -> dict[str, CondaPackage]:
    """The PyPI projects that these packages install."""
    for_python = (package for package in packages if package.metadata)
    return {project: package for package in for_python for project in projects_of(package.name)}


def lock_section(
    request: Request, packages: Sequence[CondaPackage], target: Target, workspace: Workspace
) -> Lock:
    """conda's GPU packages stand in for their wheels. Its other packages fix their versions."""
    supplied, notes = by_project(packages), list[str]()
    on_gpu = {n: p for n, p in supplied.items() if involved(p.artifact, target.host.platform)}
    present = {
        name: replace(
            package, name=name, metadata=Metadata(name, str(package.version), None, (), ())
        )
        for name, package in on_gpu.items()
    }
    if framework() in present and (
        torch := sum_of([p for p in packages if p.project == framework()])
    ):
        present[framework()] = replace(present[framework()], contents=torch.contents)
    roots = []
    for line in request.requirements:
        package = (
            supplied.get(line.name)
            if applies(line.requirement.marker, target.host.markers)
            else None
        )
        if package and not request.policy.relax:
            _check_agrees(line, package)
        if not package or (line.requirement.extras and line.name not in on_gpu):
            roots.append(line)
        else:
            notes.append(f"{line.requirement} comes from conda, as {package}")
    # conda's GPU packages are in the set even where no wheel requires them.
    roots += (Line(Requirement(name), "the conda solution") for name in present)
    versions = _versions({name: p for name, p in supplied.items() if name not in on_gpu})
    beside = replace(
        request,
        requirements=tuple(roots),
        constraints=(*request.constraints, *versions),
        present=present,
    )
    lock = make_lock(beside, target, workspace)
    return replace(
        lock,
        pins=tuple(pin for pin in lock.pins if pin.name not in supplied),
        pip_flags=tuple(dict.fromkeys(["--no-deps", *lock.pip_flags])),
        notes=(*lock.notes, *notes),
        kept=(),
    )


def _check_agrees(line: Line, package: CondaPackage) -> None:
    requirement = line.requirement
    if requirement.url or not requirement.specifier.contains(package.version, prereleases=True):
        raise IncompatibleError(
            f"the pip section asks for {requirement}, but conda installs {package}",
            details=[f"required by {line.origin}"],
            hints=[f"state that version of {package.name} among the conda dependencies"],
        )


def _versions(packages: Mapping[str, CondaPackage]) -> Iterator[Line]:
    for project, package in packages.items():
        with suppress(InvalidRequirement):
            requirement = Requirement(f"{project}=={package.artifact.version}")
            yield Line(requirement, "the conda solution", is_fixed=True)
