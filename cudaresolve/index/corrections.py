"""What the user says that a package requires, in place of what the package says itself."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from cudaresolve.metadata import Metadata
from cudaresolve.names import normalize


class Correction(NamedTuple):
    """One of uv's `dependency-metadata`, or an override or an exclusion for one package."""

    project: str
    version: str | None = None
    """None stands for every version."""
    whole: Metadata | None = None
    """All of its metadata, so that none has to be read or built."""
    replaced: tuple[str, ...] = ()
    """Requirements that take the place of its own on the same projects."""
    dropped: tuple[str, ...] = ()
    """The projects that it is not to bring in."""


def stated(corrections: Sequence[Correction], project: str, version: str | None) -> Metadata | None:
    """The whole metadata that the user has given for a release, if any.

    `version` is None for a folder or a repository. As in uv, its one entry then gives that too.
    """
    entries = [entry for entry in corrections if entry.project == project and entry.whole]
    if version is None:
        return entries[0].whole if len(entries) == 1 and entries[0].version else None
    for entry in _fitting(entries, version):
        return entry.whole and entry.whole._replace(version=version)
    return None


def amended(corrections: Sequence[Correction], project: str, metadata: Metadata) -> Metadata:
    """A release's metadata with the user's overrides and exclusions for that release."""
    entries = [entry for entry in corrections if entry.project == project and not entry.whole]
    if not entries:
        return metadata
    try:
        requirements = [Requirement(text) for text in metadata.requires]
    except InvalidRequirement:
        return metadata  # The search reports it.
    for entry in _fitting([entry for entry in entries if entry.replaced], metadata.version):
        requirements = _overridden(requirements, list(map(Requirement, entry.replaced)))
    for entry in _fitting([entry for entry in entries if entry.dropped], metadata.version):
        requirements = _without(requirements, entry.dropped)
    return metadata._replace(requires=tuple(map(str, requirements)))


def _overridden(own: list[Requirement], overrides: list[Requirement]) -> list[Requirement]:
    """As in uv, an override for a project that the package does not require adds that project."""
    result = _without(own, list(map(_name, overrides)))
    for override in overrides:
        replaced = [requirement for requirement in own if _name(requirement) == _name(override)]
        result += [_in_place_of(requirement, override) for requirement in replaced] or [override]
    return result


def _without(requirements: list[Requirement], names: Sequence[str]) -> list[Requirement]:
    return [requirement for requirement in requirements if _name(requirement) not in names]


def _name(requirement: Requirement) -> str:
    return normalize(requirement.name)


def _in_place_of(own: Requirement, override: Requirement) -> Requirement:
    """An override keeps to the extra that the package's own requirement belongs to."""
    if not own.marker or "extra" not in str(own.marker):
        return override
    result = copy(override)
    result.marker = own.marker
    if override.marker:
        result.marker = Marker(f"({own.marker}) and ({override.marker})")
    return result


def _fitting(entries: Sequence[Correction], version: str) -> list[Correction]:
    """Those for this very version, or failing that those for every version."""
    try:
        wanted = Version(version)
    except InvalidVersion:
        return []
    exact = [entry for entry in entries if entry.version and Version(entry.version) == wanted]
    return exact or [entry for entry in entries if not entry.version]
