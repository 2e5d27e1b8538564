"""The job `install`: plan a change, prove it beside the environment, and then commit it."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Unpack

from cudaresolve import files
from cudaresolve.api import remembering
from cudaresolve.api.jobs import Job, Reading, other_inputs, read
from cudaresolve.api.lock import open_workspace
from cudaresolve.api.order import Options, Order
from cudaresolve.api.planning import InstallPlanner
from cudaresolve.api.projects import with_inputs
from cudaresolve.api.sites import Manner, Site, by_conda_or_wheels, site_of_wheels
from cudaresolve.api.targets import Machines
from cudaresolve.audit.installed import judgement, receipt
from cudaresolve.audit.installed.receipt import Receipt
from cudaresolve.errors import CudaResolveError, InputError
from cudaresolve.inputs.kinds import is_yaml
from cudaresolve.installing import keeping
from cudaresolve.installing.builds import Built
from cudaresolve.installing.installer import make_installer
from cudaresolve.installing.journal import one_change
from cudaresolve.installing.own_code import OwnCode, own_code
from cudaresolve.installing.plan import Plan
from cudaresolve.installing.proof import Proof, Prover
from cudaresolve.installing.staging import Stage
from cudaresolve.installing.trial import Trial
from cudaresolve.locks.destination import DEFAULTS, STDOUT, Destination, Output
from cudaresolve.locks.draft import Draft, is_written
from cudaresolve.progress import Progress
from cudaresolve.project.code import Code
from cudaresolve.resolve.result import Lock
from cudaresolve.settings import Settings
from cudaresolve.text import one_line
from cudaresolve.workspace import Workspace

_RECEIPT = files.FileKind("a receipt", lambda text: True)


@dataclass(frozen=True)
class InstallResult:
    """What an install did or, in a dry run, would do."""

    draft: Draft
    prefix: Path
    python: Path | None = None
    installer: str | None = None
    changes: Sequence[str] = ()
    download: int = 0
    """The size of the files that were not installed before, as far as their sources list it."""
    built: Sequence[Built] = ()
    imported: Sequence[str] = ()
    """The requirements that were imported to prove it."""
    excused: Mapping[str, str] = field(default_factory=dict)
    """Those that did not import only for what this machine lacks, each with that thing."""
    ran_on: Mapping[str, str] = field(default_factory=dict)
    """Each framework that launched a kernel, with the GPUs that it ran on."""
    started: Sequence[str] = ()
    """The project's own files whose imports were run to prove it."""
    paths: Sequence[str] = ()
    """The folders that its script needs on PYTHONPATH, to find the project's own modules."""

    @property
    def lock(self) -> Lock:
        """The lock that is installed."""
        return self.draft.lock


def install(
    requirements: str | Iterable[str] = (),
    target: Machines = None,
    *,
    python: str | PathLike[str] | None = None,
    system: bool = False,
    prefix: str | PathLike[str] | None = None,
    output: str | PathLike[str] | None = None,
    installer: str | None = None,
    verify: bool = True,
    dry_run: bool = False,
    sync: bool = False,
    repair: bool = False,
    wheel_dir: str | PathLike[str] | None = None,
    settings: Settings | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> InstallResult:
    """Lock, prove the result beside the environment of `python`, and then put it there.

    Raises `IncompatibleError` where there is no lock, or where no version that is tried imports.
    """
    manner = Manner(
        python=fspath(python) if python else None,
        system=system,
        prefix=fspath(prefix) if prefix else None,
        installer=installer,
        verify=verify,
        dry_run=dry_run,
        sync=sync,
        repair=repair,
        wheel_dir=fspath(wheel_dir) if wheel_dir else None,
    )
    destination = Destination(fspath(output)) if output else None
    job = Job(Order.of(requirements, options), target, destination, settings or Settings())
    if not repair or job.order.has_inputs:
        job = with_inputs(job)
    return install_job(job, manner, progress or Progress())


def install_job(
    job: Job,
    manner: Manner,
    progress: Progress,
    on_planned: Callable[[InstallResult], None] | None = None,
) -> InstallResult:
    """The job `install`. `on_planned` hears of the first lock, before anything is downloaded."""
    if not manner.prefix:
        job = by_conda_or_wheels(job, progress)
    with ExitStack() as stack:
        site = stack.enter_context(_site(job, manner, progress))
        reading = _read(site.fit(job), progress)
        site.hear_of(reading)
        workspace = stack.enter_context(_workspace(reading, progress))

        planner = InstallPlanner(reading, site.environment, site.listing, workspace, manner.sync)
        plan = planner.first_plan()
        if manner.dry_run and not manner.repair:
            return _result(plan, site)
        if on_planned and reading.order.has_inputs:
            on_planned(_result(plan, site))

        trial = site.begin_trial(plan.draft.lock, reading, workspace)
        if not trial:  # A conda environment without Python has nothing to import.
            _commit(plan, None, site, None)
            return _result(plan, site)
        stage = _stage(trial, reading, manner, workspace)
        own, memory = _own_code(reading, manner), remembering.recall_imports(trial.home.root)
        with _keeping_if_empty(stage, trial, site):
            prover = Prover(planner, stage, own, memory, manner.repair)
            proof = prover.prove(plan, run_code=manner.verify)

        result = _proved_result(proof, site, stage, own, manner)
        if not manner.dry_run:
            _commit(proof.plan, trial, site, proof)
            _warn_of_limits(proof.plan, trial, progress)
            remembering.remember_proof(proof, memory, trial)
            _remember_command(result, reading, own, manner, trial.home.root)
        return result


def _stage(trial: Trial, reading: Reading, manner: Manner, workspace: Workspace) -> Stage:
    installer = make_installer(manner.installer, trial, _urls(reading), workspace)
    return Stage(installer, Path(manner.wheel_dir).expanduser() if manner.wheel_dir else None)


def _own_code(reading: Reading, manner: Manner) -> OwnCode:
    """`run` proves the script that it starts, whatever the lock was made from."""
    project = reading.order.project
    if manner.entry is None and not (project and project.starts):
        return OwnCode()
    code = project.code if project else Code(Path(), Path())
    if manner.entry is None and project:
        return own_code(code, project.starts, are_essential=False)
    return own_code(code, code.started_by(manner.entry or ""), are_essential=True)


def _proved_result(
    proof: Proof, site: Site, stage: Stage, own: OwnCode, manner: Manner
) -> InstallResult:
    imported = proof.imports.imported
    return replace(
        _result(proof.plan, site, stage.trial),
        installer=manner.installer or "uv",
        built=stage.built,
        imported=[name for name in imported if name not in own.trials],
        started=[name for name in imported if name in own.trials],
        excused=proof.imports.excused,
        ran_on=proof.judgement.ran_on,
        paths=own.paths,
    )


def _remember_command(
    result: InstallResult, reading: Reading, own: OwnCode, manner: Manner, root: Path
) -> None:
    if not manner.key:
        return
    project = reading.order.project
    remembering.remember_command(
        manner.key,
        reading,
        result.draft,
        root,
        named=manner.named,
        code=[*own.files, *(project.reach.files if project else ())],
        python=str(result.python),
        prefix=str(result.prefix),
        paths=result.paths,
        said=one_line(f"{result.prefix} is up to date") + "\n",
    )


@contextmanager
def _site(job: Job, manner: Manner, progress: Progress) -> Iterator[Site]:
    """The place that a job is installed in, held for as long as the block lasts."""
    if job.order.is_for_conda:
        from cudaresolve.api.conda_site import CondaSite

        site: Site = CondaSite(manner, progress)
    else:
        site = site_of_wheels(job, manner, progress)
    try:
        site.open(manner.dry_run)
        yield site
    finally:
        site.close()


def _read(job: Job, progress: Progress) -> Reading:
    """Read the inputs. A lock that was made from others stays, and this one is then not kept."""
    reading = read(job)
    place = reading.place
    if not place:
        return reading
    is_explicit = reading.conda and not is_yaml(place.filename)
    if place.path == STDOUT or not (is_explicit or place.format in ("requirements", "pylock")):
        example = (
            "an explicit lock" if reading.conda else f"{DEFAULTS['requirements']} or pylock.toml"
        )
        raise InputError(
            f"-o {place.path} gives no lock that can be installed by itself",
            hints=[f"name a file such as {example}"],
        )
    if others := other_inputs(job, reading):
        progress.warn(f"{place.path} was made from {others}, so it stays; -o PATH keeps this lock")
        return replace(reading, place=None)
    return reading


@contextmanager
def _workspace(reading: Reading, progress: Progress) -> Iterator[Workspace]:
    """A wheel that has to be downloaded to be measured is kept for the installer."""
    with (
        tempfile.TemporaryDirectory(prefix="cudaresolve-") as downloads,
        open_workspace(reading, progress) as workspace,
    ):
        workspace.catalog.keep_downloads(Path(downloads))
        yield workspace


def _urls(reading: Reading) -> list[str]:
    """The addresses that the user gave, which may hold the logins that a lock never does."""
    inputs = reading.inputs
    lines = [*inputs.requirements, *inputs.constraints, *inputs.overrides]
    urls = [line.requirement.url for line in lines if line.requirement.url]
    return [*urls, *(url for _, url in reading.settings.mirrors)]


@contextmanager
def _keeping_if_empty(stage: Stage, trial: Trial, site: Site) -> Iterator[None]:
    """One bad import among sixty should not cost the download, where there is nothing to lose."""
    try:
        yield
    except CudaResolveError as error:
        if site.was_empty and stage.plan:
            _commit(replace(stage.plan, draft=Draft(stage.plan.draft.lock)), trial, site, None)
            error.hints += (f"the packages are in {site.environment.prefix}; no lock was written",)
        elif not site.was_empty:
            error.hints += (f"nothing in {site.environment.prefix} was changed",)
        raise


def _commit(plan: Plan, trial: Trial | None, site: Site, proof: Proof | None) -> None:
    """Change the environment and the lock, both or neither."""
    outputs = list(plan.draft.outputs)
    root = site.environment.root
    record = Receipt(plan.waivers, _launched(proof, root))
    outputs.insert(0, Output(str(receipt.path_in(root)), record.dumps(), _RECEIPT))
    outputs = [output for output in outputs if not is_written(output)]
    for output in outputs:
        files.check_replaceable(output.path, output.kind)
    with one_change(root, site.scratch / "attic") as change:
        site.commit(change)
        if trial:
            trial.commit(change)
        for output in outputs:
            change.write(output)


def _launched(proof: Proof | None, root: Path) -> dict[str, str]:
    launched = dict(receipt.load(root).launched)
    if not proof:
        return launched
    for name in proof.judgement.ran_on:
        package = proof.judgement.examination.distributions[name]
        launched[str(package)] = judgement.architectures(proof.plan.wheels.target)
    return launched


def _result(plan: Plan, site: Site, trial: Trial | None = None) -> InstallResult:
    installed = {one.name: one for one in site.listing.distributions}
    if trial:  # Only the trial shows whose files a new package takes over.
        plan = replace(plan, remove=frozenset(trial.leaving - trial.staged.keys()))
    changes = [*site.changes(plan.draft.lock), *plan.changes(installed)]
    new = [*site.new_pins(plan.draft.lock), *plan.new_pins(installed)]
    download = sum(pin.files[0].size or 0 for pin in new)
    environment = site.environment
    return InstallResult(
        plan.draft, environment.prefix, environment.python, None, changes, download
    )


def _warn_of_limits(plan: Plan, trial: Trial, progress: Progress) -> None:
    staying = {n: one for n, one in trial.original.items() if n in plan.wheels or trial.has(n)}
    for line in keeping.limits_broken(plan.wheels, staying):
        package = plan.wheels[line.name].package
        progress.warn(f"{line.file} requires {line.requirement}, and now has {package}")
