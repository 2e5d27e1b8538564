"""The judgement on an installed environment. `doctor` prints it, and `install` ends with it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from cudaresolve.audit.installed import compilers, problems, receipt
from cudaresolve.audit.installed.distributions import Listing
from cudaresolve.audit.installed.environment import Environment
from cudaresolve.audit.installed.examination import Examination, examine
from cudaresolve.audit.installed.findings import rank
from cudaresolve.audit.installed.probes import run_probes
from cudaresolve.audit.installed.receipt import Receipt
from cudaresolve.compat.report import Finding, Report, Status, worst
from cudaresolve.target import nvml
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace

_INSTALLERS = {"pip", "setuptools", "wheel"}


@dataclass(frozen=True)
class Judgement:
    """What has been found in an environment."""

    examination: Examination
    findings: Sequence[Finding]
    """Worst first."""
    ran_on: Mapping[str, str] = field(default_factory=dict)
    """Each project that has just launched a test kernel, with the GPUs that it ran on."""

    @property
    def report(self) -> Report:
        """The verdict on each package."""
        return self.examination.report

    @property
    def status(self) -> Status:
        """That of its worst finding."""
        return worst(finding.status for finding in self.findings)

    @property
    def errors(self) -> list[Finding]:
        """The findings that make it fail."""
        return [finding for finding in self.findings if finding.status is Status.FAILS]

    @property
    def at_fault(self) -> set[str]:
        """The projects that its errors are about, with the second of each pair that disagrees."""
        names = {finding.project for finding in self.errors if finding.project}
        for name in names & self.report.verdicts.keys():
            names.update(one.other for one in self.report.verdicts[name].problems if one.other)
        return names & self.examination.distributions.keys()

    @property
    def worth_importing(self) -> list[str]:
        """The GPU frameworks, and what the user must have asked for."""
        case = self.examination
        frameworks = {name for name, one in case.involved.items() if one.package.rules.must_hold}
        return sorted((case.requested | frameworks) - _INSTALLERS)

    def with_findings(self, more: Sequence[Finding]) -> Judgement:
        """This judgement with some more findings, each in its place."""
        return replace(self, findings=sorted([*self.findings, *more], key=rank))


def judge(
    environment: Environment,
    listing: Listing,
    target: Target,
    record: Receipt,
    workspace: Workspace,
    strict: bool = False,
) -> Judgement:
    """Judge an environment by its files. `record` has what the user accepted, and what has run."""
    case = examine(environment, listing, target, workspace, strict=strict, waivers=record.waivers)
    findings = [*problems.findings(case), *compilers.findings(case)]
    if receipt.was_interrupted(environment.root):
        text = "an install was killed while it changed this environment"
        hint = "run that install again, which first puts back what was there"
        findings.append(Finding(Status.FAILS, "interrupted", text, hint=hint))
    judgement = Judgement(case, sorted(findings, key=rank))
    gpus = architectures(target)
    ran = [
        name for name, one in case.distributions.items() if record.launched.get(str(one)) == gpus
    ]
    return _without_doubts(judgement, ran)


def with_launches(judgement: Judgement) -> Judgement:
    """Launch a kernel with each framework, on this machine's GPUs."""
    case = judgement.examination
    assert case.environment.python
    projects = [name for name in case.distributions if name not in case.waivers.cpu_ok]
    has_gpu = nvml.has_gpu()
    results = list(run_probes(case.environment.python, projects, has_gpu))
    launched = [r.project for r in results if r.project and r.status is Status.RUNS]
    gpus = ", ".join(dict.fromkeys(map(str, nvml.detect_gpus()))) if has_gpu else "this machine"
    judgement = replace(judgement, ran_on=dict.fromkeys(launched, gpus))
    judgement = judgement.with_findings([r for r in results if r.status is not Status.RUNS])
    if has_gpu and {gpu.arch for gpu in case.target.gpus} <= _present():
        return _without_doubts(judgement, launched)
    return judgement


def can_launch(target: Target) -> bool:
    """Whether a kernel that is built for the target has to run on this machine."""
    if not (target.gpus and nvml.has_gpu()):
        return False
    is_covered = _present() <= {gpu.arch for gpu in target.gpus}
    return is_covered and nvml.detect_driver().age >= target.driver.age


def architectures(target: Target) -> str:
    """A target's GPUs, in the form in which a receipt names them."""
    return " ".join(sorted({f"sm_{gpu.arch}" for gpu in target.gpus}))


def _present() -> set[int]:
    return {gpu.arch for gpu in nvml.detect_gpus()}


def _without_doubts(judgement: Judgement, ran: Sequence[str]) -> Judgement:
    """A launch that works says more than GPU code that could not be read."""
    kept = [f for f in judgement.findings if not (f.kind == "unread" and f.project in ran)]
    return replace(judgement, findings=kept)
