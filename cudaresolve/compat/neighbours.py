"""What one package needs of another that its own requirements do not say."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from cudaresolve import data
from cudaresolve.binaries.facts import Binary
from cudaresolve.compat.links import Link, calls_into
from cudaresolve.compat.package import Package
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.compat.rules import Bound, holds_for
from cudaresolve.dependencies import applicable, applies, mentioned, parse_requirement
from cudaresolve.metadata import Metadata
from cudaresolve.target.model import Target
from cudaresolve.text import some

NUMPY_1 = Bound("numpy<2", "its extension was built for NumPy 1", optional=True)


def bounds(
    package: Package, metadata: Metadata | None, target: Target
) -> Iterator[tuple[Requirement, Bound]]:
    """Yield each bound that a package is known to need on this target."""
    found = list(package.rules.bounds)
    is_for_numpy_1 = package.contents and package.contents.numpy_1
    if is_for_numpy_1 and metadata and "numpy" in mentioned(metadata):
        found.append(NUMPY_1)
    for row in _import_rules(package):
        if row.kind != "prefers":
            why = f"it imports {row.name}"
            found.append(Bound(row.requirement, why, adds=row.kind == "requires", optional=True))
    if metadata:
        found += _of_the_binding_extra(package, metadata, target)
    for bound in found:
        requirement = parse_requirement(bound.text.replace("{version}", package.version.public))
        if applies(requirement.marker, target.host.markers):
            yield requirement, bound


def _of_the_binding_extra(package: Package, metadata: Metadata, target: Target) -> Iterator[Bound]:
    """Some packages state under an extra the versions that their GPU code always needs."""
    extra = package.rules.quirks.binding_extra
    if not (extra and target.gpus) or package.cpu_ok:
        return
    with suppress(ValueError):
        for stated in applicable(metadata, target.host.markers, extra):
            if stated.specifier:
                yield Bound(f"{stated.name}{stated.specifier}", f"its {extra} extra says so")


def preferences(package: Package) -> Iterator[tuple[Requirement, str]]:
    """The caps in its own extras, on projects that it imports unasked. Each comes with why."""
    for row in _import_rules(package):
        if row.kind == "prefers":
            yield parse_requirement(row.requirement), f"its {row.name} extra says so"


class _Row(NamedTuple):
    versions: str
    kind: str
    requirement: str
    name: str


@cache
def _rows_by_project() -> dict[str, list[_Row]]:
    rows: dict[str, list[_Row]] = {}
    for line in (data.ROOT / "import-rules.txt").read_text("utf-8").splitlines():
        project, *columns = line.split("\t")
        if columns:
            rows.setdefault(project, []).append(_Row(*columns))
    return rows


@cache
def _rows_for(project: str, version: Version) -> list[_Row]:
    rows = _rows_by_project().get(project, [])
    return [row for row in rows if holds_for({"versions": row.versions}, version, "")]


def _import_rules(package: Package) -> list[_Row]:
    """The generated rules for a release. A development version may hold any code."""
    if not package.has_version or package.version.is_devrelease:
        return []
    return _rows_for(package.name, package.version)


def broken_bound(requirement: Requirement, bound: Bound, other: Package) -> Reason | None:
    """The reason against a package whose bound this other one is outside."""
    if not other.has_version or requirement.specifier.contains(other.version, prereleases=True):
        return None
    text = f"needs {other.name}{requirement.specifier}, and not {other.version}"
    return Reason(Kind.NEIGHBOUR, text, (bound.why,) if bound.why else (), other=other.name)


def missing_functions(binaries: list[Binary], link: Link, supplier: Package) -> Reason | None:
    """Why these binaries do not load with the copy of a CUDA library that `supplier` holds."""
    contents = supplier.contents
    if not (contents and contents.exports and link.file in contents.provides):
        return None
    for binary in (binary for binary in binaries if link.file in binary.needs):
        if missing := contents.exports.missing(calls_into(binary, link.library.name)):
            names = [symbol.partition("@")[0] for symbol in missing]
            text = f"needs a function that {supplier} does not have"
            detail = f"{binary.name} imports {some(names)} from {link.file}"
            return Reason(Kind.SYMBOL, text, (detail,), other=supplier.name)
    return None


def stands_in_for(project: str) -> list[str]:
    """The projects whose place it can take, so that requirements on those count as met."""
    others = data.table("neighbours")["stands_in_for"].get(project)
    return others if isinstance(others, list) else []


def overwrites(package: Package, other: Package) -> Reason | None:
    """Why two different projects cannot be installed in one environment."""
    if package.name == other.name or package.is_managed or other.is_managed:
        return None
    if shared := package.paths & other.paths:
        detail = f"both hold {min(shared)}"
    elif package.rules.provides and package.rules.provides == other.rules.provides:
        detail = f"both provide {package.rules.provides}"
    else:
        return None
    return Reason(Kind.OVERWRITES, f"and {other} overwrite each other", (detail,), other=other.name)
