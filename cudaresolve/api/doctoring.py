"""The job `doctor`: for an installed environment, or for a pasted log."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike, fspath
from typing import TYPE_CHECKING

from cudaresolve.api.order import Options, Order
from cudaresolve.api.requesting import make_request
from cudaresolve.api.targets import Machines, declarations, target_of
from cudaresolve.audit.installed import compilers, problems
from cudaresolve.audit.installed.commands import commands
from cudaresolve.audit.installed.distributions import Listing, list_distributions
from cudaresolve.audit.installed.environment import Environment, of_prefix, of_python
from cudaresolve.audit.installed.examination import Examination, examine
from cudaresolve.audit.installed.findings import rank
from cudaresolve.audit.installed.imports import try_imports
from cudaresolve.audit.installed.probes import run_probes
from cudaresolve.audit.installed.remedy import Remedy, remedy
from cudaresolve.compat.report import Finding, Report, Status, worst
from cudaresolve.errors import InputError, UnfinishedError
from cudaresolve.names import normalize
from cudaresolve.progress import Progress
from cudaresolve.settings import Settings
from cudaresolve.target import machine, nvml
from cudaresolve.target.cuda import Driver
from cudaresolve.target.declare import Declaration
from cudaresolve.target.host import MACS, PLATFORMS, platform_of
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class Diagnosis:
    """What is wrong with an environment, and the commands that would mend it."""

    examination: Examination
    findings: Sequence[Finding]
    """Worst first."""
    launched: Sequence[str] = ()
    """The frameworks that ran a test kernel."""
    imported: Sequence[str] = ()
    remedy: Remedy = field(default_factory=Remedy)
    commands: Sequence[Sequence[str]] = ()

    @property
    def report(self) -> Report:
        """The verdict on each package."""
        return self.examination.report

    @property
    def status(self) -> Status:
        """That of its worst finding."""
        return worst(finding.status for finding in self.findings)


def doctor(
    python: str | PathLike[str] | None = None,
    target: Machines = None,
    *,
    prefix: str | PathLike[str] | None = None,
    run: bool = False,
    imports: bool = False,
    fix: bool = True,
    settings: Settings | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Diagnosis:
    """Judge the environment of an interpreter, or the one at `prefix`, by its files.

    None of its code is run, unless `run` asks for test kernels or `imports` for imports.
    """
    settings, progress, order = (
        settings or Settings(),
        progress or Progress(),
        Order.of((), options),
    )
    try:
        environment = (
            of_prefix(fspath(prefix)) if prefix else of_python(fspath(python) if python else None)
        )
        if (run or imports) and not environment.python:
            flag = "--run" if run else "--imports"
            raise InputError(f"{flag} needs an interpreter, and {environment.prefix} has none")
        listing = list_distributions(environment)
        machine_target, unknown = _target(target, environment, listing)
        with Workspace(settings, progress=progress) as workspace:
            cpu_ok = set(map(normalize, order.cpu_ok))
            case = examine(
                environment, listing, machine_target, workspace, strict=order.strict, cpu_ok=cpu_ok
            )
            found = Diagnosis(case, [*unknown, *problems.findings(case), *compilers.findings(case)])
            found = _with_kernels(found) if run else found
            found = _with_imports(found, progress) if imports else found
            found = replace(found, findings=sorted(found.findings, key=rank))
            return (
                _with_fix(found, order, workspace)
                if fix and found.status is Status.FAILS
                else found
            )
    except OSError as error:
        raise UnfinishedError(f"cannot read {error.filename}: {error.strerror}") from error


def _target(
    machines: Machines, environment: Environment, listing: Listing
) -> tuple[Target, list[Finding]]:
    """The environment settles the Python and platform. With no GPU, the rest is still checked."""
    tags = [tag for distribution in listing.distributions for tag in distribution.tags]
    platform = next((p for p in map(platform_of, tags) if p in PLATFORMS + MACS), None)
    facts = Declaration(python_version=environment.python_version, platform=platform)
    declared, findings = [facts.over(declaration) for declaration in declarations(machines)], []
    if not (
        declared[0].gpus or declared[0].driver or (platform or machine.this_platform()) in MACS
    ):
        try:
            nvml.detect_gpus()
        except InputError as error:
            findings.append(Finding(Status.UNCHECKED, "target", error.message, error.hints))
    if findings:
        # A stand-in GPU gets the other flags checked, and is taken out again.
        target = replace(declared[0], gpus=("sm_80",), driver="580").target()
        target = replace(target, gpus=(), driver=Driver.none())
    else:
        target = target_of(declared)
    return replace(
        target, host=replace(target.host, has_own_libstdcxx=environment.is_conda)
    ), findings


def _with_kernels(found: Diagnosis) -> Diagnosis:
    case = found.examination
    assert case.environment.python
    waived = {name for name, one in case.installed.items() if one.package.cpu_ok}
    projects = [name for name in case.distributions if name not in waived]
    results = list(run_probes(case.environment.python, projects, nvml.has_gpu()))
    none = Finding(
        Status.UNCHECKED, "run", "--run found no framework that it has a test kernel for"
    )
    failures = [result for result in results or [none] if result.status is not Status.RUNS]
    launched = [result.project or "" for result in results if result.status is Status.RUNS]
    return replace(found, findings=[*found.findings, *failures], launched=launched)


def _with_imports(found: Diagnosis, progress: Progress) -> Diagnosis:
    """Import the GPU frameworks, and what the user must have asked for."""
    case = found.examination
    assert case.environment.python
    frameworks = {name for name, one in case.involved.items() if one.package.rules.must_hold}
    asked = sorted((case.requested | frameworks) - {"pip", "setuptools", "wheel"})
    failures = try_imports(case.environment.python, asked, case.distributions, progress)
    findings = [failure.as_finding(case.distributions) for failure in failures]
    imported = [name for name in asked if name not in {failure.project for failure in failures}]
    return replace(found, findings=[*found.findings, *findings], imported=imported)


def _with_fix(found: Diagnosis, order: Order, workspace: Workspace) -> Diagnosis:
    case = found.examination
    workspace.progress.tell("looking for the smallest fix")
    base = make_request(order, order.read(workspace.settings), case.target.host, workspace)
    fix = remedy(case, found.findings, base, workspace)
    return replace(found, remedy=fix, commands=commands(case, fix, workspace))
