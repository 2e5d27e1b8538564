"""`cudaresolve toolchain`."""

from __future__ import annotations

import argparse
import re
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from cudaresolve.binaries.facts import Release, dotted, parse_release
from cudaresolve.cli import targets
from cudaresolve.cli.output import say, show, show_json, table
from cudaresolve.diagnose.nvcc import WINDOWS
from cudaresolve.diagnose.toolchain import Report, check_toolchain
from cudaresolve.diagnose.toolchain_checks import Outcome
from cudaresolve.diagnose.toolchain_torch import installed_torch
from cudaresolve.errors import IncompatibleError, InputError, UnfinishedError
from cudaresolve.target import machine, profile
from cudaresolve.target.model import Target


def _powershell(name: str, value: str) -> str:
    # PowerShell ends a string at a typographic quote too.
    return "$env:{} = '{}'".format(name, re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", value))


_FORMATS: dict[str, Callable[[str, str], str]] = {
    "sh": lambda name, value: f"export {name}={shlex.quote(value)}",
    "powershell": _powershell,
    "dockerfile": lambda name, value: f'ENV {name}="{value}"',
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "package", nargs="?", metavar="PACKAGE", help="add this package's own build variables"
    )
    torch = parser.add_mutually_exclusive_group()
    torch.add_argument(
        "--python", type=Path, metavar="PATH", help="match this Python's torch (default: active)"
    )
    torch.add_argument(
        "--torch-cuda", metavar="VERSION", help="match a torch built for this CUDA, or none"
    )
    output = parser.add_mutually_exclusive_group()
    output.add_argument(
        "--format", choices=_FORMATS, help="print only the variables; the checks go to stderr"
    )
    output.add_argument("--json", action="store_true", help="print JSON")
    targets.add_flags(parser)


def run(args: argparse.Namespace) -> int:
    target = targets.target(args)
    report = check_toolchain(target, _torch_cuda(args), args.package)
    if args.json:
        show_json(_describe(report, target))
    elif args.format:
        say(*_lines(report, target))
        show(*_assignments(report, args.format))
    else:
        show(*_lines(report, target), "", *_assignments(report, "powershell" if WINDOWS else "sh"))
    if report.having(Outcome.FAILED):
        return IncompatibleError.exit_code
    return UnfinishedError.exit_code if report.having(Outcome.UNCHECKED) else 0


def _torch_cuda(args: argparse.Namespace) -> Release | None:
    if args.torch_cuda is None:
        torch = installed_torch(args.python or machine.active_python())
        if torch and not torch.cuda:
            say(f"warning: {torch.folder} is not built for CUDA, so its extensions cannot be")
        return torch.cuda if torch else None
    if args.torch_cuda.lower() == "none":
        return None
    if not re.fullmatch(r"\d{1,2}\.\d{1,2}", args.torch_cuda):
        raise InputError(f"{args.torch_cuda!r} is not a CUDA version, such as 12.6, or none")
    return parse_release(args.torch_cuda)


def _assignments(report: Report, style: str) -> list[str]:
    """This machine's paths mean nothing in an image."""
    variables = report.plan.variables if style == "dockerfile" else report.variables
    return [_FORMATS[style](name, value) for name, value in variables.items()]


def _verdict(report: Report) -> tuple[Outcome, str]:
    if report.having(Outcome.FAILED):
        return Outcome.FAILED, "This machine cannot build for the target."
    if report.having(Outcome.UNCHECKED):
        return Outcome.UNCHECKED, "The toolkit could not be checked in full."
    return Outcome.OK, "This machine can build for the target."


def _lines(report: Report, target: Target) -> Iterator[str]:
    rows = []
    for check in report.checks:
        rows.append((check.outcome.value, check.topic, check.text))
        rows += [("", "", f"  {detail}") for detail in check.details]
    yield from (f"Target: {target}", "", *table(rows, "  "), "", _verdict(report)[1])
    yield from (f"hint: {hint}" for hint in report.hints)


def _describe(report: Report, target: Target) -> dict[str, Any]:
    return {
        "target": profile.describe(target),
        "status": _verdict(report)[0].value,
        "toolkits": {"first": dotted(report.plan.first), "last": dotted(report.plan.last)},
        "checks": [
            {"topic": c.topic, "status": c.outcome.value, "text": c.text, "details": c.details}
            for c in report.checks
        ],
        "parts": [
            {"name": name, "path": path and str(path), "cuda": release and dotted(release)}
            for name, path, release in report.parts
        ],
        "hints": report.hints,
        "variables": report.variables,
    }
