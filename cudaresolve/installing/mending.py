"""Which version to try after a failed import, by the two packages that disagree and their dates."""

from __future__ import annotations

from collections.abc import Iterator

from packaging.requirements import Requirement

from cudaresolve import data
from cudaresolve.audit.installed.imports import ImportFailure
from cudaresolve.compat import rules
from cudaresolve.compat.neighbours import NUMPY_1
from cudaresolve.index.files import Location, Release
from cudaresolve.installing import lacks
from cudaresolve.resolve.eras import python_day
from cudaresolve.resolve.request import Line
from cudaresolve.resolve.result import Lock
from cudaresolve.workspace import Workspace

_ORIGIN = "the import check"
_CAUGHT_UP = 365


def remedies(failure: ImportFailure, lock: Lock, workspace: Workspace) -> Iterator[Line]:
    """Yield bounds that may mend a failure, the likeliest first.

    The newer of the two packages goes back to the other's time, or the older one comes forward.
    """
    if lack := lacks.find("imports", [failure.error]):
        yield from map(_line, filter(None, [lack.requirement]))
        return  # No other version would bring the library.
    importer, provider = failure.importer, failure.provider
    if not (importer and importer in lock):
        return
    if not provider:
        yield from _catching_up(importer, lock, workspace)
        return
    if provider not in lock:
        # A module's name is no proof of a project's, so only a known holder is added.
        if provider in data.table("imports")["holders"].values():
            # A GPU package's version follows from the target, and not from a date.
            if not rules.is_curated(provider):
                yield from _as_of(provider, _release(importer, lock, workspace).day, workspace)
            yield _line(provider)
        return
    numpy_1 = _line(NUMPY_1.text)
    if provider == numpy_1.name and lock[provider].version not in numpy_1.requirement.specifier:
        yield numpy_1  # Most failures with NumPy come from that one change.
    pair = [_release(name, lock, workspace) for name in (provider, importer)]
    older, newer = sorted(pair, key=lambda release: release.day or "")
    for line in _as_of(newer.name, _end_of(older, workspace), workspace):
        if not line.requirement.specifier.contains(newer.version, prereleases=True):
            yield line
    for line in _as_of(newer.name, older.day, workspace):
        if not line.requirement.specifier.contains(newer.version, prereleases=True):
            yield line
    yield _line(f"{older.name}>{older.version.public}")
    yield from _no_older_than(older, newer.day, workspace)
    series = ".".join(map(str, (*newer.version.release, 0)[:2]))
    yield _line(f"{newer.name}<{series}")


def _catching_up(name: str, lock: Lock, workspace: Workspace) -> Iterator[Line]:
    """A package that fails by itself may be too old for the frameworks, or for the Python."""
    frameworks = (host for host in data.table("eras")["eras"]["hosts"] if host in lock)
    days = [_release(host, lock, workspace).day or "" for host in frameworks]
    day = max([*days, python_day(lock.target.host, _CAUGHT_UP)])
    if not lock[name].by_url:
        yield from _no_older_than(_release(name, lock, workspace), day, workspace)


def _no_older_than(release: Release, day: str | None, workspace: Workspace) -> Iterator[Line]:
    then = _current_on(release.name, day, workspace)
    if then and then.version > release.version:
        yield _line(f"{release.name}>={then.version.public}")


def _release(name: str, lock: Lock, workspace: Workspace) -> Release:
    pin = lock[name]
    listed = () if pin.by_url else workspace.repository.releases(name)
    own = Release(name, pin.version, Location(pin.source), lambda: list(pin.files))
    return next((release for release in listed if release.version == pin.version), own)


def _end_of(release: Release, workspace: Workspace) -> str | None:
    """The day on which a release was superseded, or else its own."""
    listed = (
        () if isinstance(release.source, Location) else workspace.repository.releases(release.name)
    )
    later = [r for r in listed if r.version > release.version and not r.version.is_prerelease]
    return later[-1].day if later else release.day


def _current_on(name: str, day: str | None, workspace: Workspace) -> Release | None:
    finals = (r for r in workspace.repository.releases(name) if not r.version.is_prerelease)
    return next((r for r in finals if day and r.day and r.day <= day), None)


def _as_of(name: str, day: str | None, workspace: Workspace) -> Iterator[Line]:
    if then := _current_on(name, day, workspace):
        yield _line(f"{name}<={then.version.public}")


def _line(text: str) -> Line:
    return Line(Requirement(text), _ORIGIN, is_fixed=True)
