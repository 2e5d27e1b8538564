"""The job `doctor`: for an installed environment, or for a pasted log."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike, fspath
from typing import Unpack

from cudaresolve.api.order import Options, Order
from cudaresolve.api.requesting import make_request
from cudaresolve.api.targets import Machines, declarations, target_of
from cudaresolve.audit.installed import judgement, receipt
from cudaresolve.audit.installed.commands import repair_command, unshadowing
from cudaresolve.audit.installed.distributions import Listing, list_distributions
from cudaresolve.audit.installed.environment import Environment, of_prefix, of_python
from cudaresolve.audit.installed.imports import Imports, try_imports
from cudaresolve.audit.installed.judgement import Judgement
from cudaresolve.audit.installed.remedy import Remedy, remedy
from cudaresolve.compat.report import Finding, Status
from cudaresolve.errors import InputError, UnfinishedError
from cudaresolve.installing import environments
from cudaresolve.names import normalize
from cudaresolve.progress import Progress
from cudaresolve.settings import Settings
from cudaresolve.target import machine, nvml
from cudaresolve.target.cuda import Driver
from cudaresolve.target.declare import Declaration
from cudaresolve.target.host import MACS, PLATFORMS, platform_of
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace


@dataclass(frozen=True)
class Diagnosis(Judgement):
    """What is wrong with an environment, and the commands that would mend it."""

    imports: Imports = field(default_factory=Imports)
    remedy: Remedy = field(default_factory=Remedy)
    commands: Sequence[Sequence[str]] = ()

    @property
    def launched(self) -> list[str]:
        """The frameworks that ran a test kernel."""
        return list(self.ran_on)

    @property
    def imported(self) -> list[str]:
        """The projects that were imported."""
        return self.imports.imported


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
    settings, progress = settings or Settings(), progress or Progress()
    order = Order.of((), options)
    try:
        environment = _environment(python, prefix)
        if (run or imports) and not environment.python:
            flag = "--run" if run else "--imports"
            raise InputError(f"{flag} needs an interpreter, and {environment.prefix} has none")
        with Workspace(
            replace(settings, prefix=environment.prefix), progress=progress
        ) as workspace:
            judged = _judge(environment, target, order, workspace)
            if run:
                judged = _with_launches(judged)
            found = Diagnosis(judged.examination, judged.findings, judged.ran_on)
            if imports:
                found = _with_imports(found, progress)
            if fix and found.status is Status.FAILS:
                found = _with_fix(found, order, workspace)
            return found
    except OSError as error:
        raise UnfinishedError(f"cannot read {error.filename}: {error.strerror}") from error


def _environment(
    python: str | PathLike[str] | None, prefix: str | PathLike[str] | None
) -> Environment:
    """With nothing named, the one that `install` would change, if that exists."""
    if prefix:
        return of_prefix(fspath(prefix))
    python = python or environments.in_use()
    return of_python(fspath(python) if python else None)


def _judge(
    environment: Environment, machines: Machines, order: Order, workspace: Workspace
) -> Judgement:
    listing = list_distributions(environment)
    target, unknown = _target(machines, environment, listing)
    record = receipt.load(environment.root)
    cpu_ok = record.waivers.cpu_ok | set(map(normalize, order.cpu_ok))
    record = record._replace(waivers=record.waivers._replace(cpu_ok=cpu_ok))
    judged = judgement.judge(environment, listing, target, record, workspace, order.strict)
    return judged.with_findings(unknown)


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
    return target, findings


def _with_launches(judged: Judgement) -> Judgement:
    judged = judgement.with_launches(judged)
    if judged.ran_on or any(finding.kind == "run" for finding in judged.findings):
        return judged
    text = "--run found no framework that it has a test kernel for"
    return judged.with_findings([Finding(Status.UNCHECKED, "run", text)])


def _with_imports(found: Diagnosis, progress: Progress) -> Diagnosis:
    case = found.examination
    assert case.environment.python
    asked = found.worth_importing
    imports = try_imports(case.environment.python, asked, case.distributions, progress)
    findings = [failure.as_finding(case.distributions) for failure in imports.failures]
    return replace(found, findings=found.with_findings(findings).findings, imports=imports)


def _with_fix(found: Diagnosis, order: Order, workspace: Workspace) -> Diagnosis:
    """The fix is an `install`. What it will change is worked out here, in the same way."""
    case, settings = found.examination, workspace.settings
    steps = list(unshadowing(case.shadows))
    if any(finding.kind == "target" for finding in found.findings):
        advice = ["declare the GPU, and doctor works out the versions that run on it"]
        return replace(found, remedy=Remedy(advice=advice), commands=steps)
    workspace.progress.tell("looking for the smallest fix")
    base = make_request(order, order.read(settings), case.target.host, workspace)
    by_files = [f for f in found.errors if f.kind not in ("shadow", "run", "import")]
    fix = remedy(case, {f.project for f in by_files if f.project}, base, workspace)
    # Only a trial shows what mends an import, and `install` has its own way to a toolkit.
    takes_a_trial = any(f.kind in ("import", "toolkit", "interrupted") for f in found.errors)
    if not case.environment.python:
        fix.advice.append("only an environment with an interpreter can be repaired in place")
    elif fix.pins or fix.remove or takes_a_trial:
        flags = [word for flag in order.flags(settings) for word in flag]
        steps.append(repair_command(case, flags))
    return replace(found, remedy=fix, commands=steps)
