"""What the conda plugin says: its check of a transaction, and its part of `conda doctor`.

A fault of their own never stops conda.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from cudaresolve.api.transactions import judge_environment, judge_transaction, target_for
from cudaresolve.cli import options, sources, targets, verdicts
from cudaresolve.cli.printing import say, show
from cudaresolve.cli.verdicts import Entry
from cudaresolve.compat.report import Report, Status
from cudaresolve.conda.artifact import Artifact
from cudaresolve.errors import CudaResolveError
from cudaresolve.names import normalize
from cudaresolve.text import one_line

_NO_FLAGS = argparse.Namespace()


def _cpu_ok() -> frozenset[str]:
    return frozenset(map(normalize, options.values(_NO_FLAGS, options.POLICY).cpu_ok))


def _entries(report: Report) -> list[Entry]:
    return [Entry(package, report.verdicts[name]) for name, package in report.packages.items()]


def _lost(entries: Sequence[Entry]) -> list[str]:
    return next(iter(verdicts.caveats(entries).values()))


def objection(artifacts: Sequence[Artifact], subdir: str) -> str | None:
    """Why a transaction must stop, if it must. Lesser findings are printed as warnings."""
    try:
        if not (target := target_for(subdir, targets.declarations(_NO_FLAGS))):
            return None
        report, specs = judge_transaction(artifacts, target, _cpu_ok(), sources.settings(_NO_FLAGS))
    except CudaResolveError as error:
        say(f"warning: cudaresolve did not check this transaction: {error.message}")
        return None
    entries = _entries(report)
    failing = [entry for entry in entries if entry.verdict.problems]
    if on_gpu := [entry for entry in failing if not entry.package.labelled_for_cpu]:
        lines = [
            "cudaresolve stopped this transaction, which installs what cannot run here:",
            *(f"  {line}" for line in verdicts.problems(on_gpu)),
            *(f"hint: these specs run here: {'; or '.join(some)}" for some in specs),
            "hint: `conda cudaresolve lock environment.yml` finds a whole set that runs",
            "hint: CONDA_PLUGINS_CUDARESOLVE_CHECK=false turns this check off",
        ]
        return "\n".join(map(one_line, lines))
    warnings = [
        f"{e.package} {e.verdict.problems[0].text}, so it will not use the GPU" for e in failing
    ]
    warnings += [f"this will not work: {line}" for line in _lost(entries)]
    if unread := [package.name for package in report.having(Status.UNCHECKED)]:
        warnings.append(f"could not check {', '.join(unread)}; `conda doctor` can, afterwards")
    say(*(f"warning: cudaresolve: {warning}" for warning in warnings))
    return None


def report_health(prefix: str, subdir: str, verbose: bool) -> None:
    """Print the verdict on an environment's CUDA packages, if it has any."""
    try:
        if not (target := target_for(subdir, targets.declarations(_NO_FLAGS))):
            return
        report = judge_environment(Path(prefix), target, _cpu_ok(), sources.settings(_NO_FLAGS))
    except CudaResolveError as error:
        show(f"cudaresolve could not check this environment: {error.message}", "")
        return
    if not (entries := _entries(report)):
        return
    gpus = ", ".join(map(str, target.gpus))
    headline = {
        Status.RUNS: f"Every CUDA package runs on {gpus}.",
        Status.FAILS: f"Some packages cannot run on {gpus}:",
        Status.UNCHECKED: f"Some packages could not be checked for {gpus}:",
    }[report.status]
    lines = [*verdicts.problems(entries), *verdicts.doubts(entries)]
    lines += [f"will not work: {line}" for line in _lost(entries)]
    lines += verdicts.gpu_table(entries) if verbose else ()
    show(f"cudaresolve: {headline}", *(f"  {line}" for line in lines), "")
