"""Which installed distributions require which."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from packaging.requirements import Requirement

from cudaresolve.diagnose.distributions import Distribution
from cudaresolve.index.dependencies import applicable
from cudaresolve.index.files import normalize


class Graph:
    def __init__(self, distributions: Sequence[Distribution], markers: Mapping[str, str]):
        self.installed = {distribution.name: distribution for distribution in distributions}
        self.requires: dict[str, list[Requirement]] = {name: [] for name in self.installed}
        """Each one's requirements, with those of the extras that others ask of it."""
        self._markers = markers
        pending = [(name, "") for name in self.installed]
        seen = set(pending)
        while pending:
            name, extra = pending.pop()
            for requirement in self.of_extra(name, extra):
                self.requires[name].append(requirement)
                other = normalize(requirement.name)
                asked = {(other, e) for e in requirement.extras if other in self.installed} - seen
                seen |= asked
                pending += asked

    def of_extra(self, name: str, extra: str) -> list[Requirement]:
        """Installers accept metadata that no longer parses. Such a package just has no edges."""
        with suppress(ValueError):
            return applicable(self.installed[name].metadata, self._markers, extra)
        return []

    def _direct(self, name: str) -> set[str]:
        return {normalize(r.name) for r in self.requires[name]} & self.installed.keys() - {name}

    def closure(self, names: Iterable[str]) -> set[str]:
        found, pending = set(), list(names)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += self._direct(name)
        return found

    @cached_property
    def tops(self) -> set[str]:
        """Those that nothing else requires, and those that only require each other."""
        tops = self.installed.keys() - set().union(*map(self._direct, self.installed))
        return tops | (self.installed.keys() - self.closure(tops))

    def meets(self, requirement: Requirement) -> bool:
        found = self.installed.get(normalize(requirement.name))
        return bool(found and requirement.specifier.contains(found.version, prereleases=True))
