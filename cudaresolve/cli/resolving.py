"""What the commands that resolve have in common: their flags, and the request that those make."""

from __future__ import annotations

import argparse
import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from cudaresolve.api import make_request
from cudaresolve.cli import options, sources, targets
from cudaresolve.cli.progress import TerminalProgress
from cudaresolve.formats.inputs import Inputs, read_inputs
from cudaresolve.index.credentials import bare
from cudaresolve.index.settings import pip_constraints
from cudaresolve.resolve.request import Request
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace

# These say how a run gets its data, and do not change the lock.
_LOCAL_CHOICES = {"offline", "cache-dir", "max-download"}


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="requirements files, a pyproject.toml, a conda environment.yml, or - for stdin"
        " (default: requirements.txt)",
    )
    targets.add_flags(parser)
    sources.add_flags(parser)
    options.add(parser, "what may be locked", options.POLICY)


def input_files(args: argparse.Namespace) -> list[str]:
    if args.files:
        return list(args.files)
    wants_project = options.values(args, options.POLICY).extra or not os.path.exists(
        "requirements.txt"
    )
    return [
        "pyproject.toml"
        if wants_project and os.path.exists("pyproject.toml")
        else "requirements.txt"
    ]


@contextmanager
def opened(
    args: argparse.Namespace, commits: Mapping[str, str] | None = None
) -> Iterator[tuple[Request, Workspace]]:
    """`commits` are those at which git URLs are to stay."""
    policy = options.values(args, options.POLICY)
    settings = sources.settings(args)
    inputs = read_inputs(
        input_files(args),
        [*policy.constraint, *pip_constraints()],
        overrides=policy.override,
        extras=policy.extra,
        groups=policy.group,
        offline=settings.offline,
    )
    with Workspace(settings, inputs.index, TerminalProgress()) as workspace:
        workspace.commits.update(commits or {})
        yield request_of(inputs, policy, workspace, lambda: targets.target(args)), workspace


def request_of(
    inputs: Inputs, policy: argparse.Namespace, workspace: Workspace, target: Callable[[], Target]
) -> Request:
    """`policy` has the values of `options.POLICY`."""
    for option, given in (("no-binary", policy.no_binary), ("only-binary", policy.only_binary)):
        inputs.restrict(option, ",".join(given))
    return make_request(
        inputs,
        workspace,
        target=target,
        exclude_newer=policy.exclude_newer,
        strict=policy.strict,
        cpu_ok=policy.cpu_ok,
        without=policy.without,
        allow_build=policy.allow_build,
    )


def remake_command(
    args: argparse.Namespace,
    target: Target,
    *last: str,
    policy: list[options.Option] = options.POLICY,
) -> str:
    """The `lock` command that gives the same lock on any machine. It holds no credentials."""
    recorded = [o for o in options.SOURCES + policy if o.name not in _LOCAL_CHOICES]
    given = options.values(args, recorded)
    words = []
    for option in recorded:
        value = getattr(given, option.dest)
        for item in filter(None, value if isinstance(value, list) else [value]):
            words += [f"--{option.name}", *[bare(str(item))] * (item is not True)]
    files = shlex.join(map(bare, input_files(args)))
    return " ".join(
        filter(None, ["cudaresolve lock", files, target.flags(), shlex.join([*words, *last])])
    )
