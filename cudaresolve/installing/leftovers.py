"""Whether what is installed is the very thing that a pin names.

An installer is content with any copy of the right version: a CPU build, one built from source
with no kernels, or one whose files another package has since overwritten.
"""

from __future__ import annotations

import csv
from collections.abc import Iterator, Mapping

from cudaresolve.audit.installed.distributions import LIBRARY_NAME, Distribution, list_distributions
from cudaresolve.audit.installed.environment import Environment
from cudaresolve.binaries import zips
from cudaresolve.dependencies import applicable
from cudaresolve.errors import UnfinishedError
from cudaresolve.index.files import File
from cudaresolve.locks.places import Place
from cudaresolve.names import normalize
from cudaresolve.net.credentials import bare
from cudaresolve.net.remote import local_path
from cudaresolve.resolve.request import Line
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.workspace import Workspace

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


def installed(environment: Environment) -> dict[str, Distribution]:
    """What an environment holds now, by project."""
    return {found.name: found for found in list_distributions(environment).distributions}


def is_installed(pin: Pin, copy: Distribution | None, workspace: Workspace) -> bool:
    """Whether an installed copy can stand for a pin."""
    file = pin.files[0]
    if not copy or pin.to_build:
        return False
    if not file.sha256:
        return _is_from_the_source(pin, copy)
    if copy.version != pin.version:
        return False
    if pin.wheel:
        return True  # A loader's version holds the hash of its contents.
    if not file.is_wheel:
        return not pin.by_url or bare(copy.origin.get("url", "")) == Place.of(pin).url
    if pin.by_url or pin.evidence or pin.package.rules.curated:
        return _is_intact(copy, file, workspace)
    return True


def _is_from_the_source(pin: Pin, copy: Distribution) -> bool:
    """A folder may have changed in any way, so only a link to it, as -e makes, can be current."""
    place = Place.of(pin)
    if place.vcs:
        return bool(copy.origin.get("vcs_info", {}).get("commit_id") == place.commit)
    if not (pin.editable and copy.is_editable and copy.info):
        return False
    folder = local_path(place.url) / (place.subdirectory or "")
    if folder.resolve() != local_path(copy.origin["url"]).resolve():
        return False
    written = (copy.info / "RECORD").stat().st_mtime_ns
    descriptions = [folder / name for name in _PROJECT_FILES]
    return all(path.stat().st_mtime_ns <= written for path in descriptions if path.exists())


def _is_intact(copy: Distribution, file: File, workspace: Workspace) -> bool:
    """Whether the wheel's RECORD and the copy's agree on the code, and the disk on each library."""
    try:
        rows = workspace.repository.remembered("code", file, lambda: _code_in(file, workspace))
        listed = {row[0]: row[1] for row in csv.reader(copy.read("RECORD").splitlines()) if row}
        for path, digest, size in rows:
            if listed.get(path) != digest:
                return False
            if LIBRARY_NAME.search(path) and str((copy.root / path).stat().st_size) != size:
                return False
    except UnfinishedError, OSError, ValueError, IndexError:
        return False
    return True


def _code_in(wheel: File, workspace: Workspace) -> list[list[str]]:
    """The rows of a wheel's RECORD for its modules and libraries."""
    with workspace.repository.archive(wheel).open() as view:
        records = [m for m in zips.directory(view) if m.filename.endswith(".dist-info/RECORD")]
        own = min(records, key=lambda member: member.filename.count("/"))
        rows = filter(None, csv.reader(zips.read_member(view, own).decode().splitlines()))
    code = (row for row in rows if row[0].endswith(".py") or LIBRARY_NAME.search(row[0]))
    return [row for row in code if not row[0].partition("/")[0].endswith(".data")]


def unmet(lock: Lock, present: Mapping[str, Distribution]) -> Iterator[Line]:
    """What a wheel that was built from an sdist turned out to require, beyond what is locked."""
    markers = lock.target.host.markers
    locked = {package.name: package for package in (*lock.kept, *(p.package for p in lock.pins))}
    for pin in lock.pins:
        if pin.files[0].is_wheel or pin.name not in present:
            continue
        expected = applicable(pin.metadata, markers) if pin.metadata else []
        for requirement in applicable(present[pin.name].metadata, markers):
            name = normalize(requirement.name)
            other = locked.get(name) or present.get(name)
            is_met = other and requirement.specifier.contains(other.version, prereleases=True)
            if not (is_met or requirement in expected or name in lock.stand_ins):
                yield Line(requirement, f"the built wheel of {pin.package}", is_fixed=True)
