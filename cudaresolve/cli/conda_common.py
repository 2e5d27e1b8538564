"""What the commands share when their input is a conda one."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from cudaresolve.api import make_request
from cudaresolve.cli import options, sources, targets
from cudaresolve.cli.conda_input import default_environment
from cudaresolve.cli.progress import TerminalProgress
from cudaresolve.conda.environment import Environment, read_environment
from cudaresolve.conda.lockfiles import is_yaml
from cudaresolve.conda.pip_section import read_section
from cudaresolve.errors import InputError
from cudaresolve.resolve.request import Request
from cudaresolve.target import profile
from cudaresolve.target.declare import Declaration
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace

POLICY = [option for option in options.POLICY if option.name != "override"]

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
) -> Iterator[tuple[Request, Workspace]]:
    """The request holds the pip lines, and the policy for conda and pip alike."""
    policy = options.values(args, POLICY)
    inputs = read_section(pip, policy.constraint if pip else ())
    with Workspace(sources.settings(args), inputs.index, TerminalProgress()) as workspace:
        request = make_request(
            inputs,
            workspace,
            exclude_newer=policy.exclude_newer,
            strict=policy.strict,
            cpu_ok=policy.cpu_ok,
            without=policy.without,
            allow_build=policy.allow_build,
        )
        yield request, workspace
