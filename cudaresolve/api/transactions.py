"""What the conda plugin asks: is a transaction, or an environment, fit for this machine's GPU?

Nothing is downloaded for the answer.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cudaresolve.api.targets import ANY_PYTHON
from cudaresolve.catalog.catalog import Evidence, Facts
from cudaresolve.compat.assess import PackageSet, assess
from cudaresolve.compat.report import Report, Status
from cudaresolve.conda.artifact import SUBDIRS, Artifact, name_in, row_for
from cudaresolve.conda.installed import packages_in
from cudaresolve.conda.judging import CondaPackage, Judge, involved, release_number
from cudaresolve.conda.store import Store
from cudaresolve.errors import InputError
from cudaresolve.settings import Settings
from cudaresolve.target import cuda, machine, nvml, profile
from cudaresolve.target.declare import Declaration
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace

_SPECS_SHOWN = 3


def target_for(subdir: str, declared: Sequence[Declaration]) -> Target | None:
    """The target on a conda platform. None on a machine with no GPU, unless one is declared."""
    platform = next((name for name, own in SUBDIRS.items() if own == subdir), None)
    is_here = platform == machine.this_platform()
    if not platform or not (any(d.gpus for d in declared) or (is_here and nvml.has_gpu())):
        return None
    complete = (replace(d, python_version=ANY_PYTHON, platform=platform) for d in declared)
    return profile.combine(list(map(_with_driver, complete)))


def _with_driver(declared: Declaration) -> Target:
    """Where none is declared or found, take the newest driver that the GPU can have."""
    try:
        return declared.target()
    except InputError:
        if declared.driver:
            raise
        for release in reversed(cuda.releases()):
            with suppress(InputError):
                return replace(declared, driver=str(release.branch)).target()
        raise


def judge_environment(
    prefix: Path, target: Target, cpu_ok: Collection[str], settings: Settings
) -> Report:
    """The verdict on the conda packages of an installed environment."""
    with Workspace(replace(settings, offline=True)) as workspace:
        return assess(PackageSet(packages_in(prefix, target, workspace, cpu_ok)), target)


def judge_transaction(
    artifacts: Sequence[Artifact], target: Target, cpu_ok: Collection[str], settings: Settings
) -> tuple[Report, list[list[str]]]:
    """The verdict on what conda is about to link, and for each package at fault, specs that run."""
    with Workspace(replace(settings, offline=True)) as workspace:
        store, judge = Store(workspace), Judge(target, cpu_ok=cpu_ok)
        suspects = (a for a in artifacts if involved(a, target.host.platform))
        packages = [
            judge(a, store.lookup(a) if a.is_cuda_build else None).package for a in suspects
        ]
        report = assess(PackageSet(packages), target)
        specs = (_specs_that_run(name, store, judge) for name in _fronts(packages, report))
        return report, list(filter(None, specs))


def _fronts(packages: Sequence[CondaPackage], report: Report) -> list[str]:
    """Of the packages that fail, those that a user would name. Their dependencies follow."""
    failing = [
        p.artifact for p in packages if report.verdicts[p.name].problems and not p.labelled_for_cpu
    ]
    failing = [artifact for artifact in failing if not artifact.has_no_code] or failing
    needed = {name_in(text) for artifact in failing for text in artifact.depends}
    names = {a.name for a in failing} - needed - {artifact.holder for artifact in failing}
    return sorted(names | {p.name for p in packages if p.artifact.holder in names})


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
    specs = (
        f"{a.name}={a.version}" + (f" cuda-version={a.cuda[0]}" if a.cuda else "") for a in fits
    )
    return list(dict.fromkeys(specs))[:_SPECS_SHOWN]
