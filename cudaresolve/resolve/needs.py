"""Requirements as the search sees them: those that are written, and those that bytes imply."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from packaging.requirements import Requirement

from cudaresolve.compat import rules
from cudaresolve.compat.links import Link, Route, extends_torch, links
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.compat.together import torch_misfit
from cudaresolve.index.dependencies import parse_requirement
from cudaresolve.index.files import normalize
from cudaresolve.resolve.model import Build, Need
from cudaresolve.resolve.request import Line
from cudaresolve.target.model import Target


def written(requirement: Requirement, line: Line | None = None) -> list[Need]:
    """One need for each extra, and then one for the project itself."""
    name = normalize(requirement.name)
    extras = [*sorted(set(map(normalize, requirement.extras))), ""]
    return [Need(name, requirement.specifier, extra, line, must_run=bool(line)) for extra in extras]


def implied(build: Build, target: Target) -> Iterator[Need]:
    package = build.package
    if extends_torch(package):
        test = cache(lambda torch: torch_misfit(package, torch.package, target))
        yield Need(rules.framework(), test=test, why="it links torch's libraries")
    for link in links(package, target):
        if link.route is Route.WHEEL and link.library.wheel:
            yield _supplier(link, parse_requirement(link.library.wheel))
    for name in package.rules.relies_on if target.gpus and not package.cpu_ok else ():
        yield Need(name, must_run=True, why="it cannot work without it")


def _supplier(link: Link, wheel: Requirement) -> Need:
    def test(supplier: Build) -> Reason | None:
        contents = supplier.package.contents
        if contents and link.file not in contents.provides:
            return Reason(Kind.LIBRARY, f"needs {link.file}, which {supplier} does not hold")
        return None

    why = f"it {'loads' if link.called else 'links'} {link.file}"
    return Need(normalize(wheel.name), wheel.specifier, must_run=link.called, test=test, why=why)
