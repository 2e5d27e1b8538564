"""Which versions to try after a failed import, and the repair that tries them.

The error says what is missing, and the releases' own files say which of them has it. Dates are the
fallback for an error that names nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from packaging.requirements import Requirement

from cudaresolve.audit.installed.imports import ImportFailure
from cudaresolve.compat.neighbours import NUMPY_1
from cudaresolve.errors import CudaResolveError
from cudaresolve.exports.lookup import Answer
from cudaresolve.exports.messages import Missing, bound_in, missing_in
from cudaresolve.exports.providers import provider_of
from cudaresolve.exports.releases import history
from cudaresolve.index.files import Location, Release
from cudaresolve.installing import lacks
from cudaresolve.resolve import dates
from cudaresolve.resolve.request import Line
from cudaresolve.resolve.result import Lock
from cudaresolve.resolve.trials import Problem, repair
from cudaresolve.workspace import Workspace

ORIGIN = "the import check"
MAX_INSTALLS = 10

Attempt = Callable[[Sequence[Line]], tuple[Lock, Sequence[ImportFailure]]]
"""Locks again with some more lines, installs that, and imports. It raises where it cannot."""


class Mended(NamedTuple):
    """The best lock that was found, the lines that led to it, and what still fails with it."""

    lines: list[Line]
    lock: Lock
    failures: Sequence[ImportFailure]


def mend(
    lock: Lock, failures: Sequence[ImportFailure], attempt: Attempt, workspace: Workspace
) -> Mended:
    """Try remedies until everything imports, or none is left."""
    found = repair(_Imports(attempt, workspace), _Trial(lock, failures))
    assert found.state.lock
    return Mended([step.line for step in found.steps], found.state.lock, found.state.failures)


class _Step(NamedTuple):
    line: Line
    failure: ImportFailure
    """The one that it is meant for."""


class _Trial(NamedTuple):
    lock: Lock | None
    """None where the lines could not be locked or installed."""
    failures: Sequence[ImportFailure] = ()
    step: _Step | None = None


class _Imports(Problem[_Step, _Trial]):
    takes_back = False  # Each trial is an install.

    def __init__(self, attempt: Attempt, workspace: Workspace):
        self._attempt = attempt
        self._workspace = workspace
        self._tried: set[str] = set()
        self._installs = 0

    def attempt(self, steps: Sequence[_Step]) -> _Trial:
        line, failure = steps[-1]
        self._tried.add(str(line.requirement))
        try:
            lock, failures = self._attempt([step.line for step in steps])
        except CudaResolveError:
            return _Trial(None)
        self._installs += 1
        if failure not in failures:
            self._workspace.progress.tell(
                f"{failure.project} did not import ({failure.error}); {line.requirement} mends that"
            )
        return _Trial(lock, failures, steps[-1])

    def is_solved(self, state: _Trial) -> bool:
        return state.lock is not None and not state.failures

    def next_steps(self, state: _Trial) -> Iterator[_Step]:
        assert state.lock
        for failure in state.failures:
            for line in remedies(failure, state.lock, self._workspace):
                if str(line.requirement) not in self._tried:
                    yield _Step(line, failure)

    def is_progress(self, before: _Trial, after: _Trial) -> bool:
        """The error that a step was meant for has gone, and nothing else has broken."""
        if not after.step or after.step.failure in after.failures:
            return False
        failed_before = {failure.project for failure in before.failures}
        return all(failure.project in failed_before for failure in after.failures)

    def is_out_of_time(self) -> bool:
        return self._installs >= MAX_INSTALLS


def remedies(failure: ImportFailure, lock: Lock, workspace: Workspace) -> Iterator[Line]:
    """Yield lines that may mend a failure, the likeliest first."""
    for line in _candidates(failure, lock, workspace):
        if not _is_met(line, lock):
            yield line


def _is_met(line: Line, lock: Lock) -> bool:
    specifier = line.requirement.specifier
    return line.name in lock and specifier.contains(lock[line.name].version, prereleases=True)


def _candidates(failure: ImportFailure, lock: Lock, workspace: Workspace) -> Iterator[Line]:
    lack = lacks.find("imports", [failure.error])
    if lack:
        if lack.requirement:
            yield _line(lack.requirement)
        return  # No other version would bring the library.
    stated = bound_in(failure.error)
    if stated:
        yield _line(str(stated), f"{failure.project} asks for it")
    provider, missing = failure.provider, missing_in(failure.error)
    if missing:
        locked = [pin.name for pin in lock.pins]
        if provider not in locked:
            provider = provider_of(str(missing), among=locked)
        if provider:
            yield from _with_the_name(provider, missing, failure, lock, workspace)
    importer = failure.importer
    if not importer or importer not in lock:
        return
    if provider and provider in lock:
        yield from _by_dates(importer, provider, lock, workspace)
    elif not (provider or missing):
        yield from _catching_up(importer, lock, workspace)


def _with_the_name(
    provider: str, missing: Missing, failure: ImportFailure, lock: Lock, workspace: Workspace
) -> Iterator[Line]:
    """The range of a project's releases that have what is missing."""
    why = f"{failure.importer or failure.project} imports {missing}"
    if provider in lock and lock[provider].by_url and not lock[provider].package.uses_gpu:
        return  # An index's project of the same name may be a stranger's.
    releases = workspace.repository.releases(provider)
    if provider in lock:
        version = lock[provider].version
    else:
        newest = history(releases)[-1:]
        lacking = newest and workspace.exports.look(newest[0], *missing) is Answer.LACKS
        if not lacking or missing.module == "distutils":  # setuptools has no file of that name.
            yield _line(provider, why)
            return
        version = newest[0].version
    gap = workspace.exports.gap(releases, version, *missing)
    if gap.is_closed:
        yield _line(f"{provider}{gap.specifier}", why)


def _by_dates(importer: str, provider: str, lock: Lock, workspace: Workspace) -> Iterator[Line]:
    """The newer of the two goes back to the other's time, or else the older comes forward."""
    if provider == "numpy":
        yield _line(NUMPY_1.text)  # Most failures with NumPy come from that one change.
    pair = [_release(name, lock, workspace) for name in (provider, importer)]
    older, newer = sorted(pair, key=lambda release: release.day or "")
    end = dates.superseded_on(older, workspace.repository.releases(older.name))
    for day in (end, older.day):
        then = _current_on(newer.name, day, workspace)
        if then:
            yield _line(f"{newer.name}<={then.version.public}")
    yield _line(f"{older.name}>{older.version.public}")
    then = _current_on(older.name, newer.day, workspace)
    if then:
        yield _line(f"{older.name}>={then.version.public}")
    yield _line(f"{newer.name}<{newer.version.major}.{newer.version.minor}")


def _catching_up(name: str, lock: Lock, workspace: Workspace) -> Iterator[Line]:
    """A package that fails by itself may be too old for the frameworks, or for the Python."""
    days = [dates.caught_up_with(lock.target.host)]
    for pin in lock.pins:
        if dates.is_framework(pin.name):
            days.append(_release(pin.name, lock, workspace).day or "")
    then = None if lock[name].by_url else _current_on(name, max(days), workspace)
    if then:
        yield _line(f"{name}>={then.version.public}")


def _release(name: str, lock: Lock, workspace: Workspace) -> Release:
    pin = lock[name]
    listed = () if pin.by_url else workspace.repository.releases(name)
    own = Release(name, pin.version, Location(pin.source), lambda: list(pin.files))
    return next((release for release in listed if release.version == pin.version), own)


def _current_on(name: str, day: str | None, workspace: Workspace) -> Release | None:
    return dates.current_on(day, workspace.repository.releases(name)) if day else None


def _line(text: str, why: str = "") -> Line:
    return Line(Requirement(text), ORIGIN, is_fixed=True, why=why)
