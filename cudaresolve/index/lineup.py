"""The sources of one run, and which of them a project may come from."""

from __future__ import annotations

from dataclasses import dataclass, field

from cudaresolve.index.corrections import Correction
from cudaresolve.index.files import Release, Source


@dataclass
class Lineup:
    """Sources in their order of preference, with the rules for choosing among them."""

    indexes: list[Source] = field(default_factory=list)
    links: list[Source] = field(default_factory=list)
    """Folders and pages of links. Their files count beside those of whichever index is used."""
    homes: dict[str, Source] = field(default_factory=dict)
    """For some projects, the only source."""
    favourites: dict[str, Source] = field(default_factory=dict)
    """For some projects, a source that is the only one so long as it has that project."""
    first_match: bool = False
    """Whether a project comes only from the first index that has it, as in uv."""
    in_order: bool = False
    """Whether every release of one index is tried before any of the next."""
    corrections: tuple[Correction, ...] = ()

    def releases(self, project: str) -> list[Release]:
        """What the sources that count for a project have of it, in the order of those sources."""
        if project in self.homes:
            return self.homes[project].releases(project)
        if project in self.favourites and (own := self.favourites[project].releases(project)):
            return own
        found: list[Release] = []
        for index in self.indexes:
            found += index.releases(project)
            if found and self.first_match:
                break
        for links in self.links:
            found += links.releases(project)
        return found
