"""Which imports are known to work, so that only those that a change can touch are tried again."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence

from cudaresolve.audit.installed.examination import Examination
from cudaresolve.audit.installed.imports import Imports


class ImportMemory:
    """The imports that have worked, each with the packages that had a part in it."""

    def __init__(self, earlier: Mapping[str, Sequence[str]] = {}):
        self.entries = dict(earlier)
        """For each project: a digest of those packages, then the modules that it looked for."""
        self.files: set[str] = set()
        """Those that the imports have loaded."""

    def has_imported(self, name: str, case: Examination, stamp: str = "") -> bool:
        """Whether a project has imported beside the very packages that it would meet now.

        For the user's own code, `stamp` stands for the imports that it holds.
        """
        if name not in self.entries:
            return False
        digest, *looked_for = self.entries[name]
        return digest == stamp + _digest(name, looked_for, case)

    def note(self, imports: Imports, case: Examination, stamps: Mapping[str, str]) -> None:
        """Take in the imports that have just worked."""
        for name in imports.imported:
            outcome = imports.outcomes[name]
            digest = stamps.get(name, "") + _digest(name, outcome.looked_for, case)
            self.entries[name] = [digest, *outcome.looked_for]
            self.files.update(outcome.files)


def _digest(name: str, looked_for: Sequence[str], case: Examination) -> str:
    """A package may check the version of one that it requires without importing that."""
    modules = set(looked_for)
    involved = {name} & case.distributions.keys()
    for project, one in case.distributions.items():
        if any(top.partition(".")[0] in modules for top in one.tops):
            involved.add(project)
    versions = sorted(str(case.distributions[other]) for other in case.graph.closure(involved))
    return hashlib.sha256(ascii(versions).encode()).hexdigest()[:16]
