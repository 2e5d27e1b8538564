"""`cudaresolve inspect` for a conda package."""

from __future__ import annotations

import argparse
from dataclasses import replace

from cudaresolve.cli import inspect, sources, targets
from cudaresolve.cli.output import say, show, show_json
from cudaresolve.cli.progress import TerminalProgress
from cudaresolve.conda.inspection import inspect_package
from cudaresolve.workspace import Workspace

configure = inspect.configure


def run(args: argparse.Namespace) -> int:
    def platform() -> str:
        return replace(targets.declarations(args)[0], python_version="3.12").host().platform

    with Workspace(sources.settings(args), progress=TerminalProgress()) as workspace:
        result, front = inspect_package(args.what, platform, args.strict, workspace)
    if front:
        say(f"{front} keeps its kernels in {result.package.name}")
    if args.json:
        show_json(inspect.as_json(result))
    else:
        show(*inspect.describe(result, "package"))
    return 0
