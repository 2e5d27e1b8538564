"""What the commands that resolve have in common: their flags, and the request that those make."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from cudaresolve.api import make_request
from cudaresolve.cli import options, sources, targets
from cudaresolve.cli.progress import TerminalProgress
from cudaresolve.formats.inputs import read_inputs
from cudaresolve.index.http import without_credentials
from cudaresolve.resolve.request import Request
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace

# These say how a run gets its data, and do not change the lock.
_LOCAL_CHOICES = {"offline", "cache-dir", "max-download"}


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help="the requirements (default: requirements.txt)"
    )
    targets.add_flags(parser)
    sources.add_flags(parser)
    options.add(parser, "what may be locked", options.POLICY)


def input_files(args: argparse.Namespace) -> list[str]:
    return list(args.files or ["requirements.txt"])


@contextmanager
def opened(args: argparse.Namespace) -> Iterator[tuple[Request, Workspace]]:
    policy = options.values(args, options.POLICY)
    inputs = read_inputs(input_files(args), policy.constraint)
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


def remake_command(args: argparse.Namespace, target: Target, *last: str) -> str:
    """The `lock` command that gives the same lock on any machine. It holds no credentials."""
    recorded = [o for o in options.SOURCES + options.POLICY if o.name not in _LOCAL_CHOICES]
    given = options.values(args, recorded)
    words = []
    for option in recorded:
        value = getattr(given, option.dest)
        for item in filter(None, value if isinstance(value, list) else [value]):
            name, equals, url = str(item).partition("=" if option.name == "mirror" else "\0")
            text = name + equals + without_credentials(url) if equals else without_credentials(name)
            words += [f"--{option.name}", *[text] * (item is not True)]
    files = shlex.join(input_files(args))
    return " ".join(
        filter(None, ["cudaresolve lock", files, target.flags(), shlex.join([*words, *last])])
    )
