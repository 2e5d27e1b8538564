"""Proving a plan in a trial, and finding a better plan where it fails."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from cudaresolve.audit.installed import judgement, receipt
from cudaresolve.audit.installed.examination import Examination
from cudaresolve.audit.installed.imports import ImportFailure, Imports, try_imports
from cudaresolve.audit.installed.judgement import Judgement
from cudaresolve.audit.installed.receipt import Receipt
from cudaresolve.compat.report import Status
from cudaresolve.errors import CudaResolveError
from cudaresolve.installing import leftovers, mending, refusals
from cudaresolve.installing.import_memory import ImportMemory
from cudaresolve.installing.own_code import OwnCode
from cudaresolve.installing.plan import Lessons, Plan, Planner
from cudaresolve.installing.sources import UnbuildableError
from cudaresolve.installing.staging import Stage
from cudaresolve.project.project import ITSELF
from cudaresolve.resolve.request import Line
from cudaresolve.resolve.result import Lock


@dataclass(frozen=True)
class Proof:
    """A plan that the trial holds, with all that has been shown of it."""

    plan: Plan
    judgement: Judgement
    imports: Imports = field(default_factory=Imports)


class Prover:
    """Tries the plans of one install. With `repair`, the whole environment has to work."""

    def __init__(
        self, planner: Planner, stage: Stage, own: OwnCode, memory: ImportMemory, repair: bool
    ):
        trial, workspace = stage.trial, stage.workspace
        self._own = own
        self._planner = planner
        self._stage = stage
        self._trial = trial
        self._workspace = workspace
        self._progress = workspace.progress
        self._repair = repair
        self._launched = receipt.load(trial.home.root).launched
        self._memory = memory
        self._imported_before: dict[str, bool] = {}

    def prove(self, plan: Plan, run_code: bool) -> Proof:
        """Return the proof of this plan or of a better one. Raise where none can be proved."""
        proof = self._settle(plan)
        if run_code:
            proof = self._with_imports(proof)
            proof = self._with_launches(proof)
        if proof.judgement.status is not Status.RUNS:
            raise refusals.of_judgement(proof.judgement, proof.plan, self._trial)
        return proof

    def _settle(self, plan: Plan) -> Proof:
        """Put a plan into the trial, and plan again for as long as its files teach something."""
        while True:
            try:
                self._stage.set(plan)
            except UnbuildableError as error:
                plan = self._with_a_wheel(plan, error)
                continue
            judged = self._judge(plan)
            lessons = self._learn(plan, judged)
            if lessons == plan.lessons and judged.errors:
                raise refusals.of_judgement(judged, plan, self._trial)
            if lessons == plan.lessons:
                return Proof(plan, judged)
            plan = self._planner.plan(lessons)

    def _judge(self, plan: Plan) -> Judgement:
        trial, record = self._trial, Receipt(plan.waivers, self._launched)
        target = plan.wheels.target
        return judgement.judge(trial.environment, trial.listing(), target, record, self._workspace)

    def _learn(self, plan: Plan, judged: Judgement) -> Lessons:
        lessons, installed = plan.lessons, judged.examination.distributions
        known = {str(line.requirement) for line in lessons.lines}
        for line in leftovers.unmet(plan.wheels, installed):
            if str(line.requirement) not in known:
                self._progress.tell(f"{line.file} also requires {line.requirement}")
                lessons = lessons.with_lines([line])

        old = judged.at_fault - self._trial.staged.keys()
        failing = {finding.project for finding in judged.errors} & old
        damaged = {name for name in old if name in failing and name in plan.draft.lock}
        others = {name for name in old if name not in plan.draft.lock}
        # What was broken before is none of this install's business, unless the user says so.
        if not self._repair:
            others = {name for name in others if self._is_involved(name, judged)}
        elif judged.errors:
            # Resolving them again also gives a toolkit to those that compile at run time.
            involved = judged.examination.involved.items()
            others.update(name for name, one in involved if one.package.compiles)
        return replace(lessons, damaged=lessons.damaged | damaged, to_mend=lessons.to_mend | others)

    def _is_involved(self, name: str, judged: Judgement) -> bool:
        """Whether the trouble with one of the user's other packages may come from this install."""
        changed = self._changed()
        if judged.examination.graph.closure([name]) & changed:
            return True
        for owner, verdict in judged.report.verdicts.items():
            for problem in verdict.problems:
                pair = {owner, problem.other}
                if name in pair and pair & changed:
                    return True
        return False

    def _changed(self) -> set[str]:
        return self._trial.staged.keys() | self._trial.leaving

    def _with_a_wheel(self, plan: Plan, error: UnbuildableError) -> Plan:
        """Source that does not build gives way to a release with a wheel, where one is allowed."""
        lessons = replace(plan.lessons, unbuildable=plan.lessons.unbuildable | {error.name})
        for relax in (False, True):
            with suppress(CudaResolveError):
                other = self._planner.plan(lessons, relax)
                if error.name in plan.wheels and ITSELF in plan.wheels[error.name].via:
                    self._progress.warn(f"{error.message}, so it is left out: {error.details[0]}")
                    return other
                # Leaving the project out would force an old release of the package that needs it.
                if error.name not in other.wheels or not other.wheels[error.name].files[0].is_wheel:
                    continue
                if not relax:
                    self._progress.tell(f"{error.message} ({error.details[0]})")
                    return other
                package = other.wheels[error.name].package
                error.hints += (f"{package} has a wheel; --relax takes it",)
        raise error

    def _with_imports(self, proof: Proof) -> Proof:
        """Import, and mend what fails: first by whole files and requirements, then by versions."""
        proof = self._import(proof)
        lessons = self._learn_from_imports(proof)
        if lessons != proof.plan.lessons:
            proof = self._import(self._settle(self._planner.plan(lessons)))
        if proof.imports.failures:
            proof = self._with_other_versions(proof)

        failures = [f for f in proof.imports.failures if self._must_import(f.project, proof)]
        if failures:
            raise refusals.of_imports(failures, proof.plan, self._trial)
        for failure in proof.imports.failures:
            self._progress.warn(refusals.as_warning(failure, self._trial))
        return proof

    def _import(self, proof: Proof) -> Proof:
        """Import what the user asks for, and the user's other packages that are touched."""
        asked, case = _asked_for(proof.plan.draft.lock), proof.judgement.examination
        others = [name for name in proof.judgement.worth_importing if name not in asked]
        if not self._repair:
            touched = self._changed() & self._trial.original.keys()
            others = [name for name in others if name not in proof.plan.draft.lock]
            others = [name for name in others if _relies_on(name, touched, proof.judgement)]
        imports = self._try([*asked, *others], case)

        failing = [failure.project for failure in imports.failures if failure.project in others]
        never_did = () if self._repair else set(failing) - self._importing_at_home(failing)
        failures = [
            failure._replace(error=self._trial.as_at_home(failure.error))
            for failure in imports.failures
            if failure.project not in never_did
        ]
        return replace(proof, imports=replace(imports, failures=failures))

    def _try(self, projects: Sequence[str], case: Examination) -> Imports:
        """Import some projects and the user's own code, apart from what is known to work."""
        own, memory, python = self._own, self._memory, self._trial.environment.python
        assert python
        names = [*projects, *own.trials]
        known = [
            name for name in names if memory.has_imported(name, case, own.stamps.get(name, ""))
        ]
        unknown = [name for name in projects if name not in known]
        trials = {name: trial for name, trial in own.trials.items() if name not in known}
        imports = try_imports(python, unknown, case.distributions, self._progress, trials)
        memory.note(imports, case, own.stamps)
        imports.imported += known
        for failure in list(imports.failures):
            if failure.project in trials and not own.is_about_packages(failure, case.distributions):
                # No other version would mend it, but the user must not take it for proved.
                imports.failures.remove(failure)
                error = self._trial.as_at_home(failure.error)
                self._progress.warn(f"{failure.project} stops in the project's own code: {error}")
        return imports

    def _importing_at_home(self, names: Collection[str]) -> set[str]:
        home, known = self._trial.home, self._imported_before
        assert home.python
        unknown = [name for name in names if name not in known]
        imported = try_imports(home.python, unknown, self._trial.original, self._progress).imported
        known.update((name, name in imported) for name in unknown)
        return {name for name in names if known[name]}

    def _learn_from_imports(self, proof: Proof) -> Lessons:
        lessons, lock = proof.plan.lessons, proof.plan.draft.lock
        original = self._trial.original
        damaged, to_mend = set(), set()
        for failure in proof.imports.failures:
            case = proof.judgement.examination
            suspects = case.graph.closure({failure.project} & case.distributions.keys())
            suspects.update(filter(None, [failure.importer, failure.provider]))
            for name in (suspects & original.keys()) - self._changed():
                if original[name].has_lost_code:
                    damaged.add(name)
            if self._repair and failure.project in original and failure.project not in lock:
                to_mend.add(failure.project)
        to_mend.update(name for name in damaged if name not in lock)
        return replace(
            lessons, damaged=lessons.damaged | damaged, to_mend=lessons.to_mend | to_mend
        )

    def _with_other_versions(self, first: Proof) -> Proof:
        proofs = [first]

        def attempt(lines: Sequence[Line]) -> tuple[Lock, Sequence[ImportFailure]]:
            plan = self._planner.plan(first.plan.lessons.with_lines(lines))
            proofs.append(self._import(self._settle(plan)))
            return proofs[-1].plan.wheels, proofs[-1].imports.failures

        mended = mending.mend(first.plan.wheels, first.imports.failures, attempt, self._workspace)
        best = next(proof for proof in proofs if proof.plan.wheels is mended.lock)
        if self._stage.plan is best.plan:
            return best
        return replace(self._settle(best.plan), imports=best.imports)

    def _must_import(self, name: str, proof: Proof) -> bool:
        """The user's own pins may break another package, as they may under pip. That is said."""
        if self._own.code:
            # What counts of a project is that its code starts, and not each requirement for itself.
            failed = [failure.project for failure in proof.imports.failures]
            return name in self._own.must_work([one for one in failed if one in self._own.trials])
        if name in _asked_for(proof.plan.draft.lock):
            return True
        if not self._repair:
            return False
        on_gpu = proof.judgement.examination.involved
        return not self._changed() or _relies_on(name, on_gpu, proof.judgement)

    def _with_launches(self, proof: Proof) -> Proof:
        if not judgement.can_launch(proof.plan.wheels.target):
            return proof
        with self._progress.doing("launching a kernel with each framework"):
            return replace(proof, judgement=judgement.with_launches(proof.judgement))


def _asked_for(lock: Lock) -> list[str]:
    """The user's own requirements, and the GPU packages that no source could vouch for."""
    requested = [pin.package.project for pin in lock.pins if pin.is_requested]
    kept = [package.name for package in lock.kept if package.uses_gpu]
    return [*requested, *kept]


def _relies_on(name: str, others: Collection[str], judged: Judgement) -> bool:
    graph = judged.examination.graph
    closure = graph.closure([name])
    missing = {absent for member in closure for absent in graph.missing(member)}
    return any(other in closure or other in missing for other in others)
