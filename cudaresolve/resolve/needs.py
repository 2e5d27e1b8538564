"""Requirements as the search sees them: those that are written, and those that facts imply.

The implied ones steer the search towards what `assess` will accept, by the same rules.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from cudaresolve import data
from cudaresolve.compat import rules
from cudaresolve.compat.labels import Tag
from cudaresolve.compat.links import Link, Route, extends_torch, holders, links
from cudaresolve.compat.neighbours import NUMPY_1, bounds, missing_functions, preferences
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.compat.rules import Bound
from cudaresolve.compat.torch import label_misfit, needs_torch, tie, toolkit_misfit, torch_misfit
from cudaresolve.dependencies import applies, mentioned, parse_requirement
from cudaresolve.metadata import Metadata
from cudaresolve.names import normalize
from cudaresolve.resolve.model import Build, Need
from cudaresolve.resolve.pool import Pool
from cudaresolve.resolve.request import Line
from cudaresolve.versions import dotted

_ONE_TORCH = "it is built for one build of torch"


def written(requirement: Requirement, line: Line | None = None) -> list[Need]:
    """One need for each extra, and then one for the project itself."""
    name = normalize(requirement.name)
    why = line.why if line else ""
    extras = [*sorted(set(map(normalize, requirement.extras))), ""]
    return [
        Need(name, requirement.specifier, extra, line, must_run=bool(line), why=why)
        for extra in extras
    ]


def implied(build: Build, metadata: Metadata, pool: Pool) -> Iterator[Need]:
    """What a build needs of other projects beyond what its metadata says."""
    package, target = build.package, pool.target
    yield from _of_torch(build, pool)
    for link in links(package, target):
        yield from _of_library(build, link, pool)
    if pool.wants_gpu(build.name):
        for name in package.rules.relies_on:
            yield Need(name, must_run=True, why="it cannot work without it")
    for requirement, bound in bounds(package, metadata, target):
        if _is_in_force(bound, build, pool):
            yield from _of_bound(requirement, bound, pool)
    if not pool.policy.newest:
        yield from _likely(build, metadata, pool)


def _of_bound(requirement: Requirement, bound: Bound, pool: Pool) -> Iterator[Need]:
    name, why = normalize(requirement.name), bound.why or "its metadata leaves this out"
    if requirement.specifier:
        # An ancient release is on offer only to a need whose own range calls for it.
        for extra in _gpu_extras(name, pool):
            yield Need(name, requirement.specifier, extra, why=why, adds=False)
    # A project that a rule adds is done without where no source has it.
    is_wish = bound.optional and bound.adds and not requirement.specifier
    yield Need(name, requirement.specifier, why=why, adds=bound.adds, is_wish=is_wish)


def _gpu_extras(name: str, pool: Pool) -> list[str]:
    """The extras by which a framework that is named bare gets its GPU build."""
    builds = rules.rules_for(name, None, pool.host.platform).gpu_builds
    return [extra for build in builds for extra in parse_requirement(build).extras]


def _is_in_force(bound: Bound, build: Build, pool: Pool) -> bool:
    if bound.imports or (bound.optional and pool.policy.newest):
        return False
    if bound.beside:
        return (build.name, bound.text) in pool.request.tactics.wheels_for
    return True


def _of_torch(build: Build, pool: Pool) -> Iterator[Need]:
    package, torch = build.package, rules.framework()
    if build.name == torch:
        return
    if not build.file.is_wheel:
        is_built = build.name in pool.policy.allow_build
        if is_built and pool.catalog.source_info(build.name, build.file).uses_torch:
            yield Need(torch, why="its build imports torch")
    elif needs_torch(package):
        test = cache(lambda other: torch_misfit(package, other.package, pool.target))
        why = "it links torch's libraries" if extends_torch(package) else _ONE_TORCH
        tag = tie(package)
        series = SpecifierSet(f"=={dotted(tag.torch)}.*") if tag and tag.torch else None
        yield Need(torch, test=test, why=why, within=series)
    if package.compiles and package.cuda and not package.cpu_ok:
        same_cuda = cache(lambda other: toolkit_misfit(package, other.package))
        yield Need(torch, test=same_cuda, why="both use one CUDA toolkit", adds=False)
    yield from _of_variant(build, pool)


def _of_variant(build: Build, pool: Pool) -> Iterator[Need]:
    """A build from the user's own index goes with a vendor's torch of its variant alone."""
    package = build.package
    is_stray = package.rules.torch_family and not (tie(package) or pool.is_pinned(build.name))
    if not (is_stray and pool.is_open and package.toolkit):
        return
    variant = Tag(package.toolkit, exact=True)

    def same_variant(other: Build) -> Reason | None:
        from_vendor = pool.repository.is_vendor(other.release.source) and not other.is_present
        return label_misfit(variant, other.package) if from_vendor else None

    yield Need(rules.framework(), test=same_variant, why=_ONE_TORCH)


def _of_library(build: Build, link: Link, pool: Pool) -> Iterator[Need]:
    """A library's wheel is added at once only where no other copy could serve.

    For the rest, the solver adds one once it has seen that nothing in the answer holds the file.
    """
    if link.route is Route.SYSTEM or not link.library.wheel:
        return
    required = build.package.required
    why = f"it {'loads' if link.called else 'links'} {link.file}"

    def has_functions(supplier: Build) -> Reason | None:
        return missing_functions(required, link, supplier.package)

    def holds_it(supplier: Build) -> Reason | None:
        contents = supplier.package.contents
        if contents and link.file not in contents.provides:
            return Reason(Kind.LIBRARY, f"needs {link.file}, which {supplier} does not hold")
        return has_functions(supplier)

    wheel = parse_requirement(link.library.wheel)
    is_added = (build.name, link.library.wheel) in pool.request.tactics.wheels_for
    if link.route is Route.WHEEL or is_added:
        test = cache(holds_it)
        yield Need(normalize(wheel.name), wheel.specifier, must_run=link.called, test=test, why=why)
        return
    for library in (library for library in holders(link.file) if library.wheel):
        test = cache(has_functions)
        yield Need(library.project, must_run=link.called, test=test, why=why, adds=False)


def _likely(build: Build, metadata: Metadata, pool: Pool) -> Iterator[Need]:
    """Bounds that facts suggest and do not prove. They give way where no lock meets them."""
    if is_for_numpy_1(build, metadata, pool):
        numpy = parse_requirement(NUMPY_1.text)
        why = "it was built before NumPy 2"
        yield Need(numpy.name, numpy.specifier, why=why, adds=False, is_wish=True)
    for requirement, why in preferences(build.package):
        yield Need(requirement.name, requirement.specifier, why=why, adds=False, is_wish=True)


def is_for_numpy_1(build: Build, metadata: Metadata, pool: Pool) -> bool:
    """Whether it uses NumPy, and its date or its build tools suggest that it needs NumPy 1."""
    if "numpy" not in mentioned(metadata):
        return False
    file = build.file
    if not file.is_wheel:
        tools = map(parse_requirement, pool.catalog.source_info(build.name, file).build_requires)
        with suppress(ValueError):
            return any(
                tool.name == "oldest-supported-numpy"
                or (tool.name == "numpy" and not tool.specifier.contains("2.0.2"))
                for tool in tools
                if applies(tool.marker, pool.host.markers)
            )
        return False
    is_extension = file.tag.startswith("cp") and not file.is_pure
    is_old = bool(file.uploaded and file.uploaded < data.table("dates")["numpy"]["second"])
    return is_extension and is_old
