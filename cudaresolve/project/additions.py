"""The requirements that a project's files leave out, and that its README or its code shows."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from cudaresolve.compat import rules
from cudaresolve.compat.labels import unlabelled
from cudaresolve.exports import providers
from cudaresolve.names import normalize
from cudaresolve.project import words
from cudaresolve.project.project import Project
from cudaresolve.resolve.request import Imported, Line
from cudaresolve.target.model import Target


class Addition(NamedTuple):
    """Some lines that are locked too, unless no lock exists with them."""

    lines: Sequence[Line]
    kind: str
    """``extra``, ``instructions`` or ``imports``."""
    name: str

    def is_among(self, projects: Collection[str]) -> bool:
        """Whether a lock of these projects has taken it."""
        return all(line.name in projects or line.requirement.marker for line in self.lines)


def additions(
    project: Project, declared: Sequence[Line], extras: Mapping[str, list[Line]], target: Target
) -> list[Addition]:
    """What to add to the `declared` lines. `extras` are those of the project's own package."""
    found = [Addition(extras[name], "extra", name) for name in _extras(project, extras, target)]
    have = [*declared, *(line for addition in found for line in addition.lines)]
    finder = _Finder(project, have, extras)
    for imported in project.reach.needed:
        line = finder.line_for(imported, target)
        if line:
            found.append(Addition([line], finder.kind_of(line), line.name))
    if not declared:
        # The rest of a command that installs something needed is there for a reason too.
        commands = {addition.lines[0].origin for addition in found}
        for line in finder.instructed.values():
            if line.origin in commands and line.name not in finder.names:
                found.append(Addition([_unpinned(line)], "instructions", line.name))
    return found


def wishes(project: Project) -> Iterator[Line]:
    """The versions in the instructions. They were chosen for one machine, and so may give way."""
    for line in project.instructions.lines.values():
        if line.requirement.specifier:
            yield line._replace(requirement=_with(line, unlabelled(line.requirement.specifier), ()))


def _extras(project: Project, extras: Collection[str], target: Target) -> list[str]:
    """Those that the instructions install it with, and the one for the target's GPU."""
    instructions, metadata = project.instructions, project.metadata
    published = instructions.lines.get(normalize(metadata.name)) if metadata else None
    named = instructions.own_extras
    if named is None:
        named = sorted(published.requirement.extras) if published else []
    usable = [name for name in extras if words.suits(name, target)]
    chosen = [name for name in map(normalize, named) if name in usable]
    chosen = [name for name in chosen if not words.is_for_development(name)]
    for_gpu = [name for name in usable if words.is_only_for_gpu(name)]
    if for_gpu:
        chosen = [name for name in chosen if not (words.is_for_cpu(name) or name in for_gpu)]
        chosen.append(max(for_gpu, key=words.cuda_in))
    return chosen


class _Finder:
    """Finds the line that would provide a module, where no line does yet."""

    def __init__(self, project: Project, have: Sequence[Line], extras: Mapping[str, list[Line]]):
        self._project = project
        self.names = {line.name for line in have}
        # A repository's address, or a name that the table lacks, may be all that shows its module.
        self._spelled = [_plain(line.name or line.requirement.url or "") for line in have]
        instructions = project.instructions
        self.instructed = {
            name: line
            for name, line in instructions.lines.items()
            if name not in instructions.from_elsewhere or rules.is_curated(name)
            if not project.code.has_module(name.replace("-", "_")) or name in providers.rows()
        }
        self._in_extras = {line.name: line for lines in extras.values() for line in lines}
        if project.metadata:
            self.instructed.pop(normalize(project.metadata.name), None)

    def kind_of(self, line: Line) -> str:
        """Where a line that `line_for` gave has come from."""
        return "instructions" if line.name in self.instructed else "imports"

    def line_for(self, imported: Imported, target: Target) -> Line | None:
        """None where the module is the standard library's, is provided, or is not known."""
        top = imported.module.partition(".")[0]
        if providers.is_standard(top, target.host.python):
            return None
        known = providers.providers_of(f"{imported.module}.{imported.name}".rstrip("."))
        if self.names.intersection(known):
            return None
        if any(_plain(top) == own or _is_own_build(top, own) for own in self._spelled):
            return None
        name = self._stated(top, known) or next(iter(known), None)
        if not name or name in self.names:
            return None
        self.names.add(name)
        if name in self.instructed:
            return _unpinned(self.instructed[name])
        file, _, number = imported.origin.rpartition(":")
        own = self._in_extras.get(name)
        requirement = own.requirement if own else Requirement(name)
        return Line(requirement, file, int(number), why=f"it imports {top}")

    def _stated(self, top: str, known: Sequence[str]) -> str | None:
        """A project that its authors name somewhere. Only then may a likeness of names count."""
        stated = [*self.instructed, *self._in_extras]
        for name in stated:
            if name in known:
                return name
        alike = (name for name in stated if _plain(top) in (_plain(name), *name.split("-")))
        return None if known or self._project.code.has_module(top) else next(alike, None)


def _is_own_build(top: str, spelled: str) -> bool:
    """Whether a line that the table does not know, such as ``dgl-cu110``, is named for a module."""
    if "/" in spelled:
        return f"/{_plain(top)}" in spelled
    return spelled.startswith(_plain(top)) and spelled not in _table_names()


@cache
def _table_names() -> set[str]:
    return set(map(_plain, providers.rows()))


def _plain(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")


def _unpinned(line: Line) -> Line:
    """Its version is a wish. Its extra for one CUDA may be the wrong one, and is chosen anew."""
    extras = [extra for extra in line.requirement.extras if not words.cuda_in(extra)]
    return line._replace(requirement=_with(line, "", extras))


def _with(line: Line, specifier: str, extras: Collection[str]) -> Requirement:
    requirement = Requirement(line.name)
    requirement.specifier, requirement.extras = SpecifierSet(specifier), set(extras)
    return requirement
