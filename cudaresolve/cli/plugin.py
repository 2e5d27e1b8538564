"""The hooks that conda loads. conda imports this on every command, so each imports its own code."""
# mypy: disable-error-code="import-not-found, untyped-decorator, misc"

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from conda import plugins
from conda.plugins import types

SETTING = "cudaresolve_check"


def _run(words: Sequence[str]) -> int:
    from cudaresolve.cli import main

    return main(list(words))


def _after_solve(repodata: str, unlink: Sequence[Any], link: Sequence[Any]) -> None:
    from conda.base.context import context

    from cudaresolve.conda.artifact import Artifact, row_for

    if not getattr(context.plugins, SETTING, True):
        return
    keys = ("name", "version", "build", "subdir", "fn", "sha256", "size", "depends", "constrains")
    artifacts = (Artifact.from_json({k: getattr(r, k, None) for k in keys}) for r in link)
    suspects = [a for a in artifacts if a.is_cuda_build or row_for(a.name)]
    if not suspects:
        return
    from conda.exceptions import CondaError

    from cudaresolve.cli.plugin_checks import objection

    if message := objection(suspects, context.subdir):
        # conda formats the message with %.
        raise CondaError("%(text)s", text=message)


def _health(prefix: str, verbose: bool) -> None:
    from conda.base.context import context

    from cudaresolve.cli.plugin_checks import report_health

    report_health(prefix, context.subdir, verbose)


@plugins.hookimpl
def conda_subcommands() -> Iterator[Any]:
    """Register the command `conda cudaresolve`."""
    summary = "Lock and check environments so that their CUDA kernels run on your GPU."
    yield types.CondaSubcommand(name="cudaresolve", summary=summary, action=_run)


@plugins.hookimpl
def conda_post_solves() -> Iterator[Any]:
    """Register the check that runs on the packages that conda has chosen."""
    yield types.CondaPostSolve(name="cudaresolve", action=_after_solve)


@plugins.hookimpl
def conda_health_checks() -> Iterator[Any]:
    """Register a health check for `conda doctor`."""
    yield types.CondaHealthCheck(name="cudaresolve", action=_health)


@plugins.hookimpl
def conda_settings() -> Iterator[Any]:
    """Register the setting that turns the check after a solve on or off."""
    from conda.common.configuration import PrimitiveParameter

    yield types.CondaSetting(
        name=SETTING,
        description="Stop a transaction that would install a package that cannot run on the GPU.",
        parameter=PrimitiveParameter(True, element_type=bool),
    )
