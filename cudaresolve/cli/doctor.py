"""`cudaresolve doctor`."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from cudaresolve.cli import options, sources, targets
from cudaresolve.cli.output import say, show, show_json, table
from cudaresolve.cli.progress import TerminalProgress
from cudaresolve.compat.package import Package
from cudaresolve.compat.summary import describe_kernels
from cudaresolve.compat.together import chosen_alternative
from cudaresolve.diagnose import environment as environments
from cudaresolve.diagnose import problems
from cudaresolve.diagnose.commands import commands, for_shell
from cudaresolve.diagnose.distributions import Listing, list_distributions
from cudaresolve.diagnose.environment import Environment
from cudaresolve.diagnose.examination import Examination, examine
from cudaresolve.diagnose.findings import Finding, Level
from cudaresolve.diagnose.probes import run_probes
from cudaresolve.diagnose.remedy import Remedy, remedy
from cudaresolve.errors import InputError, UnfinishedError
from cudaresolve.index.files import normalize
from cudaresolve.target import nvml, profile
from cudaresolve.target.cuda import Driver
from cudaresolve.target.declare import Declaration
from cudaresolve.target.host import PLATFORMS, platform_of
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace

_POLICY = [option for option in options.POLICY if option.name in ("strict", "cpu-ok")]
_LABELS = {Level.ERROR: "error", Level.UNCHECKED: "could not check", Level.WARNING: "warning"}


class _Report(NamedTuple):
    case: Examination
    findings: list[Finding]
    launched: list[str]
    remedy: Remedy
    commands: list[list[str]]

    @property
    def status(self) -> tuple[str, int]:
        levels = {finding.level for finding in self.findings}
        if Level.ERROR in levels:
            return "fails", 1
        return ("unchecked", 3) if Level.UNCHECKED in levels else ("runs", 0)


def configure(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--python", metavar="PATH", help="its interpreter (default: the active one)")
    what.add_argument("--prefix", metavar="DIR", help="its folder; nothing in it is started")
    what.add_argument("--log", metavar="FILE", help="explain a traceback or build log; - is stdin")
    parser.add_argument(
        "--run", dest="launch", action="store_true", help="also launch a kernel for each framework"
    )
    parser.add_argument("--no-fix", action="store_true", help="do not ask the index for a fix")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    targets.add_flags(parser)
    options.add(parser, "how to judge", _POLICY)
    sources.add_flags(parser)


def run(args: argparse.Namespace) -> int:
    if args.log is not None:
        if args.launch:
            raise InputError("--run is for an environment, and cannot be used with --log")
        from cudaresolve.cli import doctor_log

        return doctor_log.run(args)
    try:
        report = _report(args)
    except OSError as error:
        raise UnfinishedError(f"cannot read {error.filename}: {error.strerror}") from error
    if args.json:
        show_json(_as_json(report))
    else:
        show(*_lines(report))
    return report.status[1]


def _report(args: argparse.Namespace) -> _Report:
    environment = (
        environments.of_prefix(args.prefix) if args.prefix else environments.of_python(args.python)
    )
    if args.launch and not environment.python:
        raise InputError(f"--run needs an interpreter, and {environment.prefix} has none")
    listing = list_distributions(environment)
    target, findings = _target(args, environment, listing)
    policy = options.values(args, _POLICY)
    cpu_ok = set(map(normalize, policy.cpu_ok))
    with Workspace(sources.settings(args), progress=TerminalProgress()) as workspace:
        case = examine(environment, listing, target, workspace, strict=policy.strict, cpu_ok=cpu_ok)
        findings += problems.findings(case)
        launched = []
        if args.launch and environment.python:
            projects = [name for name in case.graph.installed if name not in cpu_ok]
            for project, failure in run_probes(environment.python, projects, _has_gpu()):
                findings += [failure] if failure else []
                launched += [] if failure else [project]
            if not (launched or any(finding.kind == "run" for finding in findings)):
                text = "--run found no framework that it has a test kernel for"
                findings.append(Finding(Level.UNCHECKED, "run", None, text))
        findings.sort(key=Finding.rank)
        if args.no_fix or not any(finding.level is Level.ERROR for finding in findings):
            return _Report(case, findings, launched, Remedy(), [])
        say("looking for the smallest fix")
        fix = remedy(case, findings, workspace)
        return _Report(case, findings, launched, fix, commands(case, fix, workspace))


def _has_gpu() -> bool:
    with suppress(InputError):
        return bool(nvml.detect_gpus())
    return False


def _target(
    args: argparse.Namespace, environment: Environment, listing: Listing
) -> tuple[Target, list[Finding]]:
    """The environment settles the Python and platform. With no GPU, the rest is still checked."""
    tags = [tag for distribution in listing.distributions for tag in distribution.tags]
    platform = next((p for p in map(platform_of, tags) if p in PLATFORMS), None)
    facts = Declaration(python_version=environment.python_version, platform=platform)
    declared = [facts.over(declaration) for declaration in targets.declarations(args)]
    if not (declared[0].gpus or declared[0].driver):
        try:
            nvml.detect_gpus()
        except InputError as error:
            # A stand-in GPU gets the other flags checked, and is taken out again.
            target = replace(declared[0], gpus=("sm_80",), driver="580").target()
            unknown = Finding(Level.UNCHECKED, "target", None, error.message, error.hints)
            return replace(target, gpus=(), driver=Driver.none()), [unknown]
    return profile.combine([declaration.target() for declaration in declared]), []


def _packages(case: Examination) -> Iterator[tuple[Package, str, str]]:
    """Each GPU package, with how its contents are known and what they are."""
    toolkit = case.torch.toolkit if case.torch else None
    for one in case.involved.values():
        if one.package.uses_gpu or one.package.rules.must_hold:
            evidence = "database" if one.published and not one.is_damaged else "measured"
            kernels = describe_kernels(one.package, chosen_alternative(one.package, toolkit))
            yield one.package, evidence, kernels
    for package, _ in case.conda:
        if package.contents and (package.contents.has_kernels or package.rules.must_hold):
            yield package, "conda", describe_kernels(package)


def _borrowed(case: Examination) -> list[str]:
    return sorted({str(place) for links in case.borrowed.values() for place in links.values()})


def _lines(report: _Report) -> Iterator[str]:
    case, target = report.case, report.case.target
    yield f"Environment: {case.environment.prefix}"
    yield f"Target: {target if target.gpus else target.host}"
    packages = list(_packages(case))
    rows = [(p.name, str(p.version), *rest) for p, *rest in packages if not p.rules.promised]
    if rows:
        yield from ["", *table(rows, "  ")]
    if more := len(packages) - len(rows):
        yield f"  {'and ' * bool(rows)}{more} of NVIDIA's libraries"
    if borrowed := _borrowed(case):
        yield from ["", "From outside the wheels, and not judged:", *(f"  {p}" for p in borrowed)]
    if report.launched:
        yield from ["", f"Launched a kernel with {', '.join(report.launched)}."]
    previous = None
    for finding in report.findings:
        if previous is not Level.WARNING:
            yield ""
        previous = finding.level
        yield f"{_LABELS[finding.level]}: {finding.text}"
        yield from (f"  {detail}" for detail in finding.details)
        if finding.level is Level.ERROR and finding.symptom:
            yield f'  causes: "{finding.symptom}"'
    if report.status[1] == 0:
        passed = "Its GPU packages run on this target." if packages else "It has no GPU packages."
        yield from ["", passed]
    if report.remedy.advice:
        yield from ["", *(f"hint: {line}" for line in report.remedy.advice)]
    if report.commands:
        changes = "; ".join(report.remedy.changes)
        yield from ["", f"Fix ({changes}):" if changes else "Fix:"]
        yield from (f"  {line}" for line in for_shell(report.commands))


def _as_json(report: _Report) -> dict[str, Any]:
    case, fix = report.case, report.remedy
    findings = [
        {
            "level": finding.level,
            "kind": finding.kind,
            "project": finding.project,
            "message": finding.text,
            "details": finding.details,
            "symptom": finding.symptom if finding.level is Level.ERROR else None,
        }
        for finding in report.findings
    ]
    packages = [
        {"name": p.name, "version": str(p.version), "evidence": evidence, "kernels": kernels}
        for p, evidence, kernels in _packages(case)
    ]
    steps = {"install": fix.install, "remove": fix.remove, "commands": report.commands}
    return {
        "status": report.status[0],
        "prefix": str(case.environment.prefix),
        "target": profile.describe(case.target) if case.target.gpus else None,
        "packages": packages,
        "system_libraries": _borrowed(case),
        "launched": report.launched,
        "findings": findings,
        "fix": steps if report.commands else None,
        "hints": fix.advice,
    }
