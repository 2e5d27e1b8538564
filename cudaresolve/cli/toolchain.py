"""`cudaresolve toolchain`."""

from __future__ import annotations

import argparse
import os
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from cudaresolve.build.toolchain.checking import ToolchainReport, check_toolchain
from cudaresolve.build.toolchain.nvcc import WINDOWS
from cudaresolve.build.toolchain.torch import installed_torch
from cudaresolve.build.toolchain.variables import extended
from cudaresolve.cli import options, targets
from cudaresolve.cli.printing import say, show, show_json, table
from cudaresolve.compat.report import Status
from cudaresolve.errors import IncompatibleError, InputError, UnfinishedError
from cudaresolve.target import machine, profile
from cudaresolve.target.model import Target
from cudaresolve.versions import MajorMinor, dotted, major_minor

_FETCHING = [o for o in options.SOURCES if o.name in ("offline", "cache-dir", "max-download")]
_WORDS = {
    Status.RUNS: "ok",
    Status.WARNING: "warning",
    Status.FAILS: "failed",
    Status.UNCHECKED: "unchecked",
}


def _powershell(name: str, value: str) -> str:
    # PowerShell ends a string at a typographic quote too.
    return "$env:{} = '{}'".format(name, re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", value))


_FORMATS: dict[str, Callable[[str, str], str]] = {
    "sh": lambda name, value: f"export {name}={shlex.quote(value)}",
    "powershell": _powershell,
    "dockerfile": lambda name, value: f'ENV {name}="{value}"',
}


def configure(parser: argparse.ArgumentParser) -> None:
    """Add this command's flags."""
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
    parser.add_argument(
        "--fetch", action="store_true", help="download a toolkit if this machine has none that fits"
    )
    targets.add_flags(parser)
    options.add(parser, "for --fetch", _FETCHING)


def run(args: argparse.Namespace) -> int:
    """Print the checks and the variables."""
    target = targets.target(args)
    if args.fetch:
        report = _fetched(args, target)
    else:
        report = check_toolchain(target, _torch_cuda(args), args.package)
    if args.json:
        show_json(_describe(report, target))
    elif args.format:
        say(*_lines(report, target))
        show(*_assignments(report, args.format))
    else:
        show(*_lines(report, target), "", *_assignments(report, "powershell" if WINDOWS else "sh"))
    if report.having(Status.FAILS):
        return IncompatibleError.exit_code
    return UnfinishedError.exit_code if report.having(Status.UNCHECKED) else 0


def _fetched(args: argparse.Namespace, target: Target) -> ToolchainReport:
    from cudaresolve.audit.installed.environment import of_python
    from cudaresolve.cli import sources
    from cudaresolve.cli.progress import TerminalProgress
    from cudaresolve.installing.toolchains import best_toolchain
    from cudaresolve.workspace import Workspace

    torch_cuda = _torch_cuda(args)
    sites = () if args.torch_cuda else of_python(args.python and str(args.python)).folders
    with Workspace(sources.settings(args), progress=TerminalProgress(args.verbose)) as workspace:
        toolchain = best_toolchain(target, torch_cuda, args.package, workspace)
    return replace(toolchain.report, locations=toolchain.locations(sites))


def _torch_cuda(args: argparse.Namespace) -> MajorMinor | None:
    if args.torch_cuda is None:
        torch = installed_torch(args.python or machine.active_python())
        if torch and not torch.cuda:
            say(f"warning: {torch.folder} is not built for CUDA, so its extensions cannot be")
        return torch.cuda if torch else None
    if args.torch_cuda.lower() == "none":
        return None
    if not re.fullmatch(r"\d{1,2}\.\d{1,2}", args.torch_cuda):
        raise InputError(f"{args.torch_cuda!r} is not a CUDA version, such as 12.6, or none")
    return major_minor(args.torch_cuda)


def _assignments(report: ToolchainReport, style: str) -> list[str]:
    """This machine's paths mean nothing in an image."""
    if style == "dockerfile":
        variables = report.plan.variables
    else:
        variables = extended(report.variables, os.environ)
    return [_FORMATS[style](name, value) for name, value in variables.items()]


def _verdict(report: ToolchainReport) -> tuple[Status, str]:
    if report.having(Status.FAILS):
        return Status.FAILS, "This machine cannot build for the target."
    if report.having(Status.UNCHECKED):
        return Status.UNCHECKED, "The toolkit could not be checked in full."
    return Status.RUNS, "This machine can build for the target."


def _lines(report: ToolchainReport, target: Target) -> Iterator[str]:
    rows = []
    for check in report.checks:
        rows.append((_WORDS[check.status], check.kind, check.text))
        rows += [("", "", f"  {detail}") for detail in check.details]
    yield from (f"Target: {target}", "", *table(rows, "  "), "", _verdict(report)[1])
    yield from (f"hint: {hint}" for hint in report.hints)


def _describe(report: ToolchainReport, target: Target) -> dict[str, Any]:
    return {
        "target": profile.describe(target),
        "status": _WORDS[_verdict(report)[0]],
        "toolkits": {"first": dotted(report.plan.first), "last": dotted(report.plan.last)},
        "checks": [
            {"topic": c.kind, "status": _WORDS[c.status], "text": c.text, "details": c.details}
            for c in report.checks
        ],
        "parts": [
            {"name": name, "path": path and str(path), "cuda": release and dotted(release)}
            for name, path, release in report.parts
        ],
        "hints": report.hints,
        "variables": extended(report.variables, os.environ),
    }
