"""The job `doctor` for a pasted log, which needs neither an environment nor the network."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from packaging.version import Version

from cudaresolve.audit.logs import failures as known
from cudaresolve.audit.logs.facts import LogFacts, read_facts
from cudaresolve.audit.logs.failures import Failure
from cudaresolve.audit.logs.suspects import Suspect, gpu_packages, suspects
from cudaresolve.cache import default_cache_dir
from cudaresolve.catalog.database import active_database
from cudaresolve.compat.report import Status
from cudaresolve.settings import Settings
from cudaresolve.target.declare import Declaration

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
        return list(dict.fromkeys(step for failure in self.failures for step in failure.next)) or [
            _DOCTOR
        ]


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
    database = active_database((settings and settings.cache_dir) or default_cache_dir())
    suspected = list(suspects(facts, machine, database))
    return LogReading(
        known.failures(text, machine), suspected, machine, facts, gpu_packages(facts, database)
    )
