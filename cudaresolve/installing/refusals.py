"""The error of an install whose proof has failed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cudaresolve.audit.installed.imports import ImportFailure
from cudaresolve.audit.installed.judgement import Judgement
from cudaresolve.compat.report import Finding, Status
from cudaresolve.errors import CudaResolveError, IncompatibleError, UnfinishedError
from cudaresolve.installing import lacks
from cudaresolve.installing.plan import Plan
from cudaresolve.installing.trial import Trial


def of_judgement(judged: Judgement, plan: Plan, trial: Trial) -> CudaResolveError:
    """For a trial that `doctor` would not pass."""
    findings = [finding for finding in judged.findings if finding.status is judged.status]
    first = findings[0]
    hints = [finding.hint for finding in findings if finding.hint]
    hints += plan.advice
    name = first.project
    is_outside = name and name not in plan.wheels and name not in trial.staged
    if is_outside and name not in plan.lessons.to_mend and first.status is Status.FAILS:
        hints.append(f"{name} was like this before; --repair mends it too, and --sync removes it")
    if first.kind == "shadow":
        hints.append("`cudaresolve doctor` prints the command that takes that copy off the path")
    elif name:
        hints.append(f"--cpu-ok {name} accepts it as it is")
    kind = IncompatibleError if first.status is Status.FAILS else UnfinishedError
    details = map(trial.as_at_home, _details(findings))
    return kind(first.text, details=details, hints=dict.fromkeys(hints))


def of_imports(failures: Sequence[ImportFailure], plan: Plan, trial: Trial) -> IncompatibleError:
    """For requirements that do not import in any version that was tried."""
    installed = trial.installed()
    findings = [failure.as_finding(installed) for failure in failures]
    failure, hints = failures[0], list(plan.advice)
    if lack := lacks.find("imports", [failure.error]):
        hints.append(lack.hint)
        if lack.requirement and not plan.policy.relax:
            hints.append(f"or pass --relax, so that {lack.requirement} may supply it")
    elif failure.provider and failure.provider not in installed:
        module = failure.provider
        hints.append(f"add the project that holds the module {module} to your requirements")
    elif failure.provider and not plan.policy.relax:
        hints.append("--relax lets your own pins move too")
    else:
        culprit = failure.importer or failure.project
        hints.append(f"choose another version of {culprit} in your requirements")
    hints.append("--no-verify leaves out this check")
    return IncompatibleError(findings[0].text, details=_details(findings), hints=hints)


def as_warning(failure: ImportFailure, trial: Trial) -> str:
    """For an import whose failure does not stop the install."""
    finding = failure.as_finding(trial.original | trial.staged)
    return f"{finding.text}: {failure.error}"


def _details(findings: Sequence[Finding]) -> Iterator[str]:
    yield from findings[0].details
    for other in findings[1:]:
        yield ": ".join([other.text, *other.details[:1]])
