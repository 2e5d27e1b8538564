"""What the conda plugin says: its check of a transaction, and its part of `conda doctor`.

Neither downloads anything, and a fault of their own never stops conda.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cudaresolve.catalog.catalog import Evidence, Facts
from cudaresolve.cli import conda_report, options, sources, targets
from cudaresolve.cli.output import say, show
from cudaresolve.compat.reasons import Kind
from cudaresolve.compat.verdict import Status
from cudaresolve.conda.artifact import SUBDIRS, Artifact, name_in, row_for
from cudaresolve.conda.installed import judge_installed
from cudaresolve.conda.judging import Judge, Judged, involved, release_number
from cudaresolve.conda.store import Store
from cudaresolve.errors import CudaResolveError, InputError
from cudaresolve.index.files import normalize
from cudaresolve.target import cuda, machine, nvml, profile
from cudaresolve.target.declare import Declaration
from cudaresolve.target.model import Target
from cudaresolve.text import one_line
from cudaresolve.workspace import Workspace

_SPECS_SHOWN = 3
_NO_FLAGS = argparse.Namespace()


def _target(subdir: str) -> Target | None:
    """None on a machine with no GPU, unless one is declared."""
    platform = next((name for name, own in SUBDIRS.items() if own == subdir), None)
    declarations = targets.declarations(_NO_FLAGS)
    if not any(declared.gpus for declared in declarations):
        try:
            nvml.detect_gpus()
        except InputError:
            return None
        platform = platform if platform == machine.this_platform() else None
    if not platform:
        return None
    # The Python makes no difference to the verdict, and there may be none on PATH.
    complete = (replace(d, python_version="3.12", platform=platform) for d in declarations)
    return profile.combine(list(map(_with_driver, complete)))


def _with_driver(declared: Declaration) -> Target:
    """Where none is declared or found, take the newest driver that the GPU can have."""
    try:
        return declared.target()
    except InputError:
        for release in () if declared.driver else reversed(cuda.releases()):
            try:
                return replace(declared, driver=str(release.branch)).target()
            except InputError:
                continue
        raise


def _workspace() -> Workspace:
    return Workspace(replace(sources.settings(_NO_FLAGS), offline=True))


def _cpu_ok() -> frozenset[str]:
    return frozenset(map(normalize, options.values(_NO_FLAGS, options.POLICY).cpu_ok))


def objection(artifacts: Sequence[Artifact], subdir: str) -> str | None:
    """Why a transaction must stop, if it must. Lesser findings are printed as warnings."""
    try:
        if not (target := _target(subdir)):
            return None
        with _workspace() as workspace:
            store, judge = Store(workspace), Judge(target, cpu_ok=_cpu_ok())
            suspects = (a for a in artifacts if involved(a, target.host.platform))
            verdicts = [judge(artifact, store.lookup(artifact)) for artifact in suspects]
            return _objection(verdicts, store, judge)
    except CudaResolveError as error:
        say(f"warning: cudaresolve did not check this transaction: {error.message}")
        return None


def _objection(verdicts: Sequence[Judged], store: Store, judge: Judge) -> str | None:
    failing = [judged for judged in verdicts if judged.verdict.problems]
    on_cpu = [j for j in failing if j.verdict.problems[0].kind is Kind.CPU_BUILD]
    failing = [judged for judged in failing if judged not in on_cpu]
    if not failing:
        unread = [j.package.name for j in verdicts if j.verdict.status is Status.UNCHECKED]
        warnings = [f"{judged.headline}, so it will not use the GPU" for judged in on_cpu]
        warnings += [f"this will not work: {line}" for line in conda_report.lost_features(verdicts)]
        if unread:
            warnings.append(f"could not check {', '.join(unread)}; `conda doctor` can, afterwards")
        say(*(f"warning: cudaresolve: {warning}" for warning in warnings))
        return None
    # Packages that merely belong to the same CUDA say less than those that hold the kernels.
    failing = [judged for judged in failing if not judged.artifact.has_no_code] or failing
    lines = ["cudaresolve stopped this transaction, which installs what cannot run here:"]
    lines += [f"  {line}" for line in conda_report.problems(failing)]
    # A user names the package in front, and its dependencies follow.
    needed = {name_in(text) for judged in failing for text in judged.artifact.depends}
    behind = {judged.artifact.holder for judged in failing}
    names = {judged.package.name for judged in failing} - needed - behind
    names |= {j.package.name for j in verdicts if j.artifact.holder in names}
    for name in sorted(names):
        if specs := _specs_that_run(name, store, judge):
            lines.append(f"hint: these specs run here: {'; or '.join(specs)}")
    lines += [
        "hint: `conda cudaresolve lock environment.yml` finds a whole set that runs",
        "hint: CONDA_PLUGINS_CUDARESOLVE_CHECK=false turns this check off",
    ]
    return "\n".join(map(one_line, lines))


def _specs_that_run(name: str, store: Store, judge: Judge) -> list[str]:
    """From the database, newest first. A package that fronts another is as good as that one."""
    strict = replace(judge, requested={name})

    def running(package: str) -> list[Artifact]:
        rows = store.published(package)
        verdicts = (strict(a, Facts(record.contents, Evidence.MEASURED)) for a, record in rows)
        return [j.artifact for j in verdicts if j.verdict.status is Status.RUNS]

    behind = {(a.version, a.cuda) for a in running(row_for(name).get("kernels_in", name))}
    fits = [a for a in running(name) if not a.holder or (a.version, a.cuda) in behind]
    fits.sort(key=lambda a: (release_number(a.version), a.cuda or (0, 0)), reverse=True)
    return list(dict.fromkeys(map(_by_cuda, fits)))[:_SPECS_SHOWN]


def _by_cuda(artifact: Artifact) -> str:
    cuda_version = f" cuda-version={artifact.cuda[0]}" if artifact.cuda else ""
    return f"{artifact.name}={artifact.version}{cuda_version}"


def report_health(prefix: str, subdir: str, verbose: bool) -> None:
    try:
        if not (target := _target(subdir)):
            return
        with _workspace() as workspace:
            verdicts = judge_installed(Path(prefix), target, workspace, _cpu_ok())
    except CudaResolveError as error:
        show(f"cudaresolve could not check this environment: {error.message}", "")
        return
    if not verdicts:
        return
    gpus = ", ".join(map(str, target.gpus))
    headline = {
        Status.RUNS: f"Every CUDA package runs on {gpus}.",
        Status.FAILS: f"Some packages cannot run on {gpus}:",
        Status.UNCHECKED: f"Some packages could not be checked for {gpus}:",
    }[conda_report.status_of(verdicts)]
    lost = (f"will not work: {line}" for line in conda_report.lost_features(verdicts))
    show(f"cudaresolve: {headline}")
    show(*(f"  {line}" for line in [*conda_report.problems(verdicts), *lost]))
    show(*(conda_report.rows(verdicts) if verbose else ()), "")
