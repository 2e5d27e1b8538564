"""`cudaresolve doctor`."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import Any

from cudaresolve.api.doctor import Diagnosis, doctor
from cudaresolve.audit.installed.commands import for_shell
from cudaresolve.audit.installed.findings import symptom
from cudaresolve.cli import options, orders, proofs, sources, targets, verdicts
from cudaresolve.cli.printing import sections, show, show_json, table
from cudaresolve.cli.progress import TerminalProgress
from cudaresolve.compat.package import Package
from cudaresolve.compat.report import Status
from cudaresolve.compat.summary import describe_kernels
from cudaresolve.errors import InputError
from cudaresolve.target import profile

_POLICY = options.only("strict", "cpu-ok")
_LABELS = {Status.FAILS: "error", Status.UNCHECKED: "could not check", Status.WARNING: "warning"}


def configure(parser: argparse.ArgumentParser) -> None:
    """Add this command's flags."""
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "--python",
        metavar="PATH",
        help="the environment's Python (default: the active one, or ./.venv)",
    )
    what.add_argument("--prefix", metavar="DIR", help="or its folder, in which nothing is started")
    what.add_argument("--log", metavar="FILE", help="explain a traceback or build log; - is stdin")
    parser.add_argument(
        "--run", dest="launch", action="store_true", help="also launch a kernel for each framework"
    )
    parser.add_argument("--imports", action="store_true", help="also import each requirement")
    orders.add_run_builds(parser)
    parser.add_argument("--no-fix", action="store_true", help="do not ask the index for a fix")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    targets.add_flags(parser)
    options.add(parser, "how to judge", _POLICY)
    sources.add_flags(parser)


def run(args: argparse.Namespace) -> int:
    """Print the findings, and the commands that would mend them."""
    if args.log is not None:
        if args.launch or args.imports:
            flag = "--run" if args.launch else "--imports"
            raise InputError(f"{flag} is for an environment, and cannot be used with --log")
        from cudaresolve.cli import doctor_log

        return doctor_log.run(args)
    order = orders.order_of(args, _POLICY)
    found = doctor(
        args.python,
        targets.declarations(args),
        prefix=args.prefix,
        run=args.launch,
        imports=args.imports,
        fix=not args.no_fix,
        settings=sources.settings(args),
        progress=TerminalProgress(args.verbose),
        strict=order.strict,
        cpu_ok=order.cpu_ok,
        run_builds=order.run_builds,
    )
    if args.json:
        show_json(_as_json(found))
    else:
        show(*_lines(found, args.verbose))
    return found.status.exit_code


def _packages(found: Diagnosis) -> Iterator[tuple[Package, str, str]]:
    """Each GPU package, with how its contents are known and what they are."""
    for name, package in sorted(found.report.packages.items(), key=lambda pair: pair[1].is_managed):
        one, kernels = found.examination.installed.get(name), found.report.verdicts[name].kernels
        if one and (kernels or package.rules.must_hold):
            evidence = "database" if one.published and not one.is_damaged else "measured"
            yield package, evidence, kernels or describe_kernels(package)
        elif (
            not one
            and package.contents
            and (package.contents.has_kernels or package.rules.must_hold)
        ):
            yield package, "conda", describe_kernels(package)


def _borrowed(found: Diagnosis) -> list[str]:
    borrowed = found.examination.borrowed
    return sorted({str(place) for links in borrowed.values() for place in links.values()})


def _listing(found: Diagnosis, verbose: bool) -> list[str]:
    """The GPU packages. NVIDIA's libraries are only counted, unless the user asks for all."""
    rows, libraries = [], 0
    for package, evidence, kernels in _packages(found):
        if verbose:
            rows.append((package.name, str(package.version), f"{kernels} ({evidence})"))
        elif package.rules.promised:
            libraries += 1
        else:
            rows.append((package.name, str(package.version), verdicts.cuda_of(package)))
    lines = table(rows)
    if libraries:
        lines.append(f"{'and ' if lines else ''}{libraries} of NVIDIA's libraries")
    return lines


def _lines(found: Diagnosis, verbose: bool) -> Iterator[str]:
    target = found.report.target
    yield f"Environment: {found.examination.environment.prefix}"
    yield f"Target: {target if target.gpus else target.host}"
    rows = _listing(found, verbose)
    yield from sections({"": rows, "From outside the wheels, and not judged": _borrowed(found)})
    if found.imported:
        yield from ["", f"Imported {', '.join(found.imported)}."]
    if shown := list(proofs.describe(found.imports.excused, found.ran_on)):
        yield from ["", *shown]
    yield from _findings(found)
    if found.status is Status.RUNS:
        yield from [
            "",
            "Its GPU packages run on this target." if rows else "It has no GPU packages.",
        ]
    if hints := _hints(found):
        yield from ["", *(f"hint: {line}" for line in hints)]
    changes = "; ".join(found.remedy.changes)
    yield from sections({f"Fix ({changes})" if changes else "Fix": for_shell(found.commands)})


def _findings(found: Diagnosis) -> Iterator[str]:
    """Each error is a paragraph. The warnings come last, and share one."""
    previous = None
    for finding in found.findings:
        if previous is not Status.WARNING:
            yield ""
        previous = finding.status
        yield f"{_LABELS[finding.status]}: {finding.text}"
        yield from (f"  {detail}" for detail in finding.details)
        if said := symptom(finding):
            yield f'  causes: "{said}"'


def _hints(found: Diagnosis) -> list[str]:
    own = (finding.hint for finding in found.findings if finding.hint)
    return list(dict.fromkeys([*found.remedy.advice, *own]))


def _as_json(found: Diagnosis) -> dict[str, Any]:
    target, fix = found.report.target, found.remedy
    findings = [
        {
            "level": "error" if finding.status is Status.FAILS else finding.status,
            "kind": finding.kind,
            "project": finding.project,
            "message": finding.text,
            "details": finding.details,
            "symptom": symptom(finding),
        }
        for finding in found.findings
    ]
    packages = [
        {"name": p.name, "version": str(p.version), "evidence": evidence, "kernels": kernels}
        for p, evidence, kernels in _packages(found)
    ]
    steps = {"install": fix.install, "remove": fix.remove, "commands": found.commands}
    return {
        "status": found.status,
        "prefix": str(found.examination.environment.prefix),
        "target": profile.describe(target) if target.gpus else None,
        "packages": packages,
        "system_libraries": _borrowed(found),
        "launched": found.launched,
        "imported": found.imported,
        "excused": found.imports.excused,
        "findings": findings,
        "fix": steps if found.commands else None,
        "hints": _hints(found),
    }
