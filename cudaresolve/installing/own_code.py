"""The user's own scripts and packages as a part of the proof: the imports at the top of each."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cudaresolve.audit.installed.import_runs import ImportTrial
from cudaresolve.audit.installed.imports import ImportFailure
from cudaresolve.exports.messages import missing_in
from cudaresolve.project.code import Code

_MOST_TRIED = 6
_IMPORT_ERRORS = ("ImportError", "ModuleNotFoundError")


@dataclass(frozen=True)
class OwnCode:
    """What of a project is tried, and which of that has to work."""

    code: Code | None = None
    trials: Mapping[str, ImportTrial] = field(default_factory=dict)
    """By the path of the file."""
    stamps: Mapping[str, str] = field(default_factory=dict)
    """For each trial, a digest of all that it takes from other projects."""
    essential: Collection[str] = ()
    files: Sequence[Path] = ()
    """All of the project's own that the trials lead to."""
    paths: Sequence[str] = ()
    """The folders that have to be on the path for those to be found."""

    def is_about_packages(self, failure: ImportFailure, installed: Collection[str]) -> bool:
        """Whether other versions could mend a trial. Its own faults are for its run to show."""
        missing = missing_in(failure.error)
        if missing and self.code and failure.provider not in installed:
            return not self.code.has_module(missing.module.partition(".")[0])
        is_an_import = bool(missing) or failure.error.startswith(_IMPORT_ERRORS)
        return is_an_import or failure.is_in_a_package

    def must_work(self, failed: Collection[str]) -> set[str]:
        """Those of the failed trials that stop an install. One side script of many does not."""
        if self.essential or set(self.trials) - set(failed):
            return set(self.essential) & set(failed)
        return set(failed)


def own_code(code: Code, starts: Sequence[Path], are_essential: bool) -> OwnCode:
    """The trials for some files. Those that `run` is about to start are essential."""
    trials: dict[str, ImportTrial] = {}
    stamps, covered = {}, set[tuple[str, str]]()
    for path in starts:
        if len(trials) == _MOST_TRIED:
            break
        needed = _from_packages(code, path)
        # Trying a file costs seconds, which one that takes nothing new from a package is not worth.
        if needed <= covered and not are_essential:
            continue
        covered |= needed
        trials[str(path)] = _trial(code, path)
        stamps[str(path)] = hashlib.sha256(ascii(sorted(needed)).encode()).hexdigest()[:16]
    reach = code.reach(starts)
    # Python looks beside a script by itself, but many a script in a folder imports from above it.
    above = reach.roots - {path.parent for path in starts}
    paths = sorted(str(root.resolve()) for root in above)
    return OwnCode(
        code, trials, stamps, list(trials) if are_essential else [], list(reach.files), paths
    )


def _from_packages(code: Code, path: Path) -> set[tuple[str, str]]:
    """The modules and names that a file needs, apart from its own and the standard library's."""
    needed = code.reach([path]).needed
    foreign = (one for one in needed if one.module.partition(".")[0] not in sys.stdlib_module_names)
    return {(one.module, one.name) for one in foreign}


def _trial(code: Code, path: Path) -> ImportTrial:
    """A module of a package is imported by its name, as it may have relative imports."""
    folder, roots = str(code.root.resolve()), [str(root.resolve()) for root in code.roots]
    module = code.module_name(path)
    if module and path.name == "__init__.py":
        return ImportTrial([module], folder=folder, paths=roots)
    package = module.rpartition(".")[0] if module else ""
    paths = [str(path.parent.resolve()), *roots]
    return ImportTrial(script=str(path.resolve()), package=package, folder=folder, paths=paths)
