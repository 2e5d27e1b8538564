"""Who requires whom among some packages, as their own metadata has it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property

from packaging.requirements import Requirement

from cudaresolve.compat import rules
from cudaresolve.compat.links import Route, links, loader_name
from cudaresolve.compat.neighbours import stands_in_for
from cudaresolve.compat.package import Package
from cudaresolve.dependencies import Part, applicable, reach, walk
from cudaresolve.names import normalize
from cudaresolve.target.model import Target


class Graph:
    """The requirements among `packages`. Those named in `supplied` count as being there."""

    def __init__(
        self, packages: Mapping[str, Package], target: Target, supplied: Collection[str] = ()
    ):
        self.packages = packages
        self._target = target
        self._by_project = {
            p.project: p for p in packages.values() if p.metadata or not p.is_managed
        }
        stood_in_for = [other for name in self._by_project for other in stands_in_for(name)]
        self._present = {*self._by_project, *supplied, *stood_in_for}
        self.requires = self._gathered([(name, "") for name in packages])
        """What each package is certain to need, with the extras that others ask of it."""

    def _gathered(self, starts: Iterable[Part]) -> dict[str, list[Requirement]]:
        found: dict[str, list[Requirement]] = {name: [] for name in self.packages}
        for (name, _), requirements in walk(starts, self.added_by).items():
            found.get(name, []).extend(requirements)
        return found

    def added_by(self, name: str, extra: str = "") -> list[Requirement]:
        """What one package, or one extra of it, requires."""
        metadata = self.packages[name].metadata if name in self.packages else None
        try:
            return applicable(metadata, self._target.host.markers, extra) if metadata else []
        except ValueError:  # Old installers passed over a requirement that is not valid.
            return []

    def gpu_extra(self, name: str) -> str:
        """Locks and environments drop extras, so one counts as chosen if all it adds is there."""
        metadata = self.packages[name].metadata
        extras = filter(rules.is_gpu_extra, metadata.extras if metadata else ())
        added = {extra: self.added_by(name, extra) for extra in extras}
        whole = [
            extra for extra, needed in added.items() if needed and all(map(self._is_met, needed))
        ]
        # Of several names for one extra, prefer the one that says which CUDA it is for.
        return max(whole, key=lambda e: (bool(rules.cuda_in_name(e)), -len(e)), default="")

    def _is_met(self, requirement: Requirement) -> bool:
        name = normalize(requirement.name)
        if name not in self._present or self.breaks(requirement):
            return False
        added = (r for extra in requirement.extras for r in self.added_by(name, extra))
        return all(normalize(r.name) in self._present for r in added)

    def find(self, requirement: Requirement) -> Package | None:
        """The package that installs the project which a requirement names."""
        return self._by_project.get(normalize(requirement.name))

    def breaks(self, requirement: Requirement) -> bool:
        """Whether that project is there in a version outside the range."""
        found = self.find(requirement)
        if not (found and found.has_version):
            return False
        return not requirement.specifier.contains(found.version, prereleases=True)

    def missing(self, name: str) -> list[str]:
        """The projects that a package requires, and that are not there."""
        return sorted({normalize(r.name) for r in self.requires[name]} - self._present)

    @cached_property
    def children(self) -> dict[str, set[str]]:
        """For each package, the others that are there for its sake."""
        chosen = [(name, extra) for name in self.packages for extra in {"", self.gpu_extra(name)}]
        brings = self._gathered(chosen)

        def of(name: str) -> Iterator[str]:
            yield loader_name(name)
            yield from (normalize(requirement.name) for requirement in brings[name])
            found = links(self.packages[name], self._target)
            yield from (k.library.project for k in found if k.route is not Route.SYSTEM)

        return {name: set(of(name)) & self.packages.keys() - {name} for name in self.packages}

    def closure(self, names: Iterable[str]) -> set[str]:
        """These packages, and all that are there for their sake."""
        return set(reach(names, self.children.__getitem__))

    def roots(self, stated: Collection[str] = ()) -> set[str]:
        """The stated packages, those that nothing requires, and one of each ring of the rest."""
        required = set().union(*self.children.values())
        roots = {name for name in self.packages if name in stated or name not in required}
        reached = self.closure(roots)
        for name in self.packages:
            if name not in reached:
                roots.add(name)
                reached |= self.closure([name])
        return roots
