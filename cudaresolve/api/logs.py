"""The job `doctor` for a pasted log, which needs no environment."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from packaging.version import Version

from cudaresolve.audit.logs import failures as known
from cudaresolve.audit.logs.facts import LogFacts, read_facts
from cudaresolve.audit.logs.failures import Failure
from cudaresolve.audit.logs.libraries import missing_libraries
from cudaresolve.audit.logs.names import VERSION_KIND, NameErrors
from cudaresolve.audit.logs.suspects import Suspect, gpu_packages, suspects
from cudaresolve.compat.report import Status
from cudaresolve.settings import Settings
from cudaresolve.target.declare import Declaration
from cudaresolve.workspace import Workspace

_DOCTOR = "`cudaresolve doctor` in the environment itself, which judges the installed files"


@dataclass(frozen=True)
class LogReading:
    """What a log shows."""

    failures: Sequence[Failure]
    suspects: Sequence[Suspect]
    machine: Declaration
    facts: LogFacts
    packages: Mapping[str, Version]
    """The GPU packages that it mentions."""

    @property
    def status(self) -> Status:
        """Failing where it is explained, and otherwise unchecked."""
        return Status.FAILS if self.failures or self.suspects else Status.UNCHECKED

    @property
    def steps(self) -> list[str]:
        """What to do next."""
        steps = [step for failure in self.failures for step in failure.next]
        return list(dict.fromkeys(steps)) or [_DOCTOR]


def read_log(
    text: str,
    declared: Declaration | None = None,
    *,
    corrects: bool = True,
    settings: Settings | None = None,
) -> LogReading:
    """Explain a traceback or build log. What is `declared` corrects it, or only fills its gaps."""
    text, declared = known.plain(text), declared or Declaration()
    facts = read_facts(text)
    machine = declared.over(facts.machine) if corrects else facts.machine.over(declared)
    with Workspace(settings or Settings()) as workspace:
        database = workspace.catalog.database
        suspected = list(suspects(facts, machine, database))
        failures = _failures(text, facts, machine, workspace)
    return LogReading(failures, suspected, machine, facts, gpu_packages(facts, database))


def _failures(
    text: str, facts: LogFacts, machine: Declaration, workspace: Workspace
) -> list[Failure]:
    """The known errors. What the releases show of a missing name replaces the general advice."""
    by_pattern = known.failures(text, machine)
    others = [failure for failure in by_pattern if failure.kind != VERSION_KIND]
    errors = NameErrors(facts.packages, known.target_flags(machine), workspace)
    explained = {failure.line for failure in others}
    by_name = [*errors.failures(text, explained), *missing_libraries(text, explained)]
    if any(failure.kind == VERSION_KIND for failure in by_name):
        return [*by_name, *others]
    lines = {failure.line for failure in by_pattern}
    return [*by_pattern, *(failure for failure in by_name if failure.line not in lines)]
