"""What the commands share when their input is a conda one."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from cudaresolve.api import make_target
from cudaresolve.cli import options, sources, targets
from cudaresolve.cli.conda_input import default_environment
from cudaresolve.cli.progress import TerminalProgress
from cudaresolve.cli.resolving import request_of
from cudaresolve.conda.environment import Environment, read_environment
from cudaresolve.conda.lockfiles import is_yaml
from cudaresolve.conda.pip_section import Asked, read_section
from cudaresolve.errors import InputError
from cudaresolve.formats.inputs import Inputs
from cudaresolve.resolve.request import Request
from cudaresolve.target import profile
from cudaresolve.target.declare import Declaration
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace

POLICY = [o for o in options.POLICY if o.name not in ("extra", "group", "override")]
"""The rest are refused as flags."""

_PIP_ALONE = ("constraint", "no-binary", "only-binary", "allow-build")

# conda brings its own Python, so the active one has no say, and need not exist.
_ANY_PYTHON = "3.12"


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON on stdout")
    targets.add_flags(parser)
    sources.add_flags(parser)
    options.add(parser, "what may be locked", POLICY)


def target_of(declarations: Sequence[Declaration]) -> Target:
    complete = (replace(d, python_version=d.python_version or _ANY_PYTHON) for d in declarations)
    return profile.combine([declaration.target() for declaration in complete])


def environment(args: argparse.Namespace) -> Environment:
    args.files = args.files or default_environment()
    for name in (name for name in args.files if not is_yaml(name)):
        hint = f"name it in the environment's pip section, as -r {name}"
        raise InputError(f"{name} cannot be locked together with a conda file", hints=[hint])
    return read_environment(args.files)


@contextmanager
def opened(
    args: argparse.Namespace, pip: Sequence[tuple[Path, int, str]]
) -> Iterator[tuple[Asked, Workspace]]:
    policy, settings = options.values(args, options.POLICY), sources.settings(args)
    inputs = read_section(pip, policy.constraint if pip else (), settings.offline)
    with Workspace(settings, inputs.index, TerminalProgress()) as workspace:
        for option in (option for option in options.POLICY if getattr(policy, option.dest)):
            if option not in POLICY:
                workspace.progress.warn(f"the setting {option.name} does not apply to conda input")
            elif option.name in _PIP_ALONE and not pip:
                workspace.progress.warn(f"--{option.name} has no effect without a pip section")

        def for_pip(target: Target) -> Request:
            return request_of(inputs, policy, workspace, lambda: target)

        # With no lines, no target is asked for.
        plain = request_of(Inputs(), policy, workspace, make_target)
        yield Asked(plain, for_pip, frozenset(line.file for line in inputs.requirements)), workspace
