"""What one package needs of another that its own requirements do not say."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from packaging.requirements import Requirement

from cudaresolve.binaries.facts import Binary
from cudaresolve.compat.links import Link, calls_into
from cudaresolve.compat.package import Package
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.compat.rules import Bound
from cudaresolve.dependencies import applicable, applies, mentioned, parse_requirement
from cudaresolve.metadata import Metadata
from cudaresolve.target.model import Target
from cudaresolve.text import some

NUMPY_1 = Bound("numpy<2", "its extension was built for NumPy 1", optional=True)


def bounds(
    package: Package, metadata: Metadata | None, target: Target
) -> Iterator[tuple[Requirement, Bound]]:
    """Yield each bound that a package is known to need on this target."""
    rules, found = package.rules, list(package.rules.bounds)
    why = "it checks that the two have one version"
    found += (Bound(f"{name}=={package.version.public}", why) for name in rules.same_version)
    if (
        metadata
        and package.contents
        and package.contents.numpy_1
        and "numpy" in mentioned(metadata)
    ):
        found.append(NUMPY_1)
    if metadata and rules.binding_extra and target.gpus and not package.cpu_ok:
        why = f"its {rules.binding_extra} extra says so"
        with suppress(ValueError):
            stated = applicable(metadata, target.host.markers, rules.binding_extra)
            found += (Bound(f"{r.name}{r.specifier}", why) for r in stated if r.specifier)
    for bound in found:
        requirement = parse_requirement(bound.text)
        if applies(requirement.marker, target.host.markers):
            yield requirement, bound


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


def overwrites(package: Package, other: Package) -> Reason | None:
    """Why two different projects cannot be installed in one environment."""
    if package.name == other.name or package.is_managed or other.is_managed:
        return None
    if shared := package.paths & other.paths:
        detail = f"both hold {min(shared)}"
    elif package.rules.twin and package.rules.twin == other.rules.twin:
        detail = f"both provide {package.rules.twin}"
    else:
        return None
    return Reason(Kind.TWIN, f"and {other} overwrite each other", (detail,), other=other.name)
