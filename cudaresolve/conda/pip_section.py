"""The pip section of an environment, locked on top of what conda installs."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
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
    supplied = by_project(packages)
    present = _gpu_packages(packages, target)
    roots, notes = _lines_left_for_pip(request, supplied, present, target)
    # conda's GPU packages are in the set even where no wheel requires them.
    roots += (Line(Requirement(name), "the conda solution") for name in present)
    versions = _versions({name: p for name, p in supplied.items() if name not in present})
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


def _gpu_packages(packages: Sequence[CondaPackage], target: Target) -> dict[str, CondaPackage]:
    """conda's GPU packages under their PyPI names. conda has met their requirements already."""
    found = {}
    for name, package in by_project(packages).items():
        if involved(package.artifact, target.host.platform):
            metadata = Metadata(name, str(package.version), None, (), ())
            found[name] = replace(package, name=name, metadata=metadata)
    # conda splits torch into several packages, which together hold what its wheel does.
    torch = framework()
    if torch in found and (whole := sum_of([one for one in packages if one.project == torch])):
        found[torch] = replace(found[torch], contents=whole.contents)
    return found


def _lines_left_for_pip(
    request: Request, supplied: Mapping[str, CondaPackage], on_gpu: Container[str], target: Target
) -> tuple[list[Line], list[str]]:
    """The lines that conda does not meet, and a note for each one that it does."""
    left, notes = [], []
    for line in request.requirements:
        package = supplied.get(line.name)
        if not package or not applies(line.requirement.marker, target.host.markers):
            left.append(line)
            continue
        if not request.policy.relax:
            _check_agrees(line, package)
        if line.requirement.extras and line.name not in on_gpu:
            left.append(line)  # conda installs the project, but not what its extras require.
        else:
            notes.append(f"{line.requirement} comes from conda, as {package}")
    return left, notes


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
