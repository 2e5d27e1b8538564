"""Who requires whom among a lock's pins, as the files' own metadata has it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from packaging.requirements import Requirement

from cudaresolve.checking.locating import Located
from cudaresolve.compat import rules
from cudaresolve.compat.links import Route, links
from cudaresolve.index.dependencies import applicable
from cudaresolve.index.files import normalize
from cudaresolve.target.model import Target


class Graph:
    """Locks drop extras, so a GPU extra counts as chosen where all that it adds is pinned."""

    def __init__(self, located: Mapping[str, Located], target: Target, without: Collection[str]):
        self._located = located
        self._target = target
        self._present = {*located, *without}
        self.gpu_extras = {name: self._gpu_extra(name) for name in located}
        self.requires = self._walk([(name, "") for name in located])
        """What each pin is certain to need, with the extras that other pins ask of it."""
        self._brings = self._walk([*self.gpu_extras.items(), *((name, "") for name in located)])

    def _walk(self, todo: list[tuple[str, str]]) -> dict[str, list[Requirement]]:
        found: dict[str, list[Requirement]] = {name: [] for name in self._located}
        seen: set[tuple[str, str]] = set()
        while todo:
            name, extra = todo.pop()
            if name in found and (name, extra) not in seen:
                seen.add((name, extra))
                for requirement in self._added_by(name, extra):
                    found[name].append(requirement)
                    todo += [(normalize(requirement.name), e) for e in requirement.extras]
        return found

    def _added_by(self, name: str, extra: str) -> list[Requirement]:
        metadata, markers = self._located[name].metadata, self._target.host.markers
        try:
            plain = applicable(metadata, markers) if metadata else []
            if not (metadata and extra):
                unstated = map(Requirement, self._located[name].package.rules.requires)
                return [*plain, *(r for r in unstated if r.name in self._located)]
            return [r for r in applicable(metadata, markers, extra) if r not in plain]
        except ValueError:  # Old installers passed over a requirement that is not valid.
            return []

    def _gpu_extra(self, name: str) -> str:
        metadata = self._located[name].metadata
        extras = filter(rules.is_gpu_extra, metadata.extras if metadata else ())
        added = {extra: self._added_by(name, extra) for extra in extras}
        whole = [
            extra
            for extra, requirements in added.items()
            if requirements and all(map(self._is_met, requirements))
        ]
        # Of several names for one extra, prefer the one that says which CUDA it is for.
        return max(whole, key=lambda e: (bool(rules.cuda_in_name(e)), -len(e)), default="")

    def _is_met(self, requirement: Requirement) -> bool:
        name = normalize(requirement.name)
        if name not in self._present or self.breaks(requirement):
            return False
        extras = requirement.extras if name in self._located else ()
        added = (r for extra in extras for r in self._added_by(name, extra))
        return all(normalize(r.name) in self._present for r in added)

    def breaks(self, requirement: Requirement) -> bool:
        """Whether the lock pins that project outside the range."""
        found = self._located.get(normalize(requirement.name))
        if not (found and found.pin.version):
            return False
        return not requirement.specifier.contains(found.package.version, prereleases=True)

    def missing(self, name: str) -> list[str]:
        return sorted({normalize(r.name) for r in self.requires[name]} - self._present)

    def _children(self, name: str) -> Iterator[str]:
        yield from (normalize(requirement.name) for requirement in self._brings[name])
        found = links(self._located[name].package, self._target)
        yield from (link.library.project for link in found if link.route is Route.WHEEL)

    def roots(self, stated: Collection[str]) -> set[str]:
        """Those that the lock names as such, and enough others to reach every pin."""
        children = {name: {*self._children(name)} - {name} for name in self._located}
        required = set().union(*children.values())
        roots = {name for name in children if name in stated or name not in required}
        reached: set[str] = set()
        # What is still out of reach after the roots are projects that only require each other.
        for start in [*roots, *children]:
            if start not in reached:
                roots.add(start)
            todo = [start]
            while todo:
                if (name := todo.pop()) in children and name not in reached:
                    reached.add(name)
                    todo += children[name]
        return roots
