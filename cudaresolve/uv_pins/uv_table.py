"""The settings that make `uv lock` choose the GPU files of each target's lock.

Targets on different systems are told apart by markers. Those that share a system each get an
extra, and those extras conflict.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from cudaresolve.dependencies import applicable, applies
from cudaresolve.errors import InputError
from cudaresolve.files import FileKind
from cudaresolve.index.settings import default_index
from cudaresolve.inputs import uv_marks
from cudaresolve.inputs.project_python import ProjectPython
from cudaresolve.inputs.uv_marks import BLOCK, END
from cudaresolve.locks import requirements_lock
from cudaresolve.locks.places import Place, literal_url
from cudaresolve.locks.pylock import environment
from cudaresolve.locks.steering import Steering
from cudaresolve.names import normalize
from cudaresolve.net.credentials import bare
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.uv_pins import uv_merge, uv_pythons, uv_relaxed
from cudaresolve.uv_pins.uv_merge import EXTRAS, Key, at, items

__all__ = ["SETTINGS", "Seat", "TargetShare", "alone", "dumps", "earlier", "merged_into"]

SETTINGS = FileKind("a file of our uv settings", lambda text: bool(BLOCK.fullmatch(text)))
_UV = ("tool", "uv")
_CONSTRAINTS = (*_UV, "constraint-dependencies")


class Seat(NamedTuple):
    """How uv is told that one target is meant."""

    name: str | None = None
    extra: str | None = None
    """The extra that holds its pins, where its system alone does not tell it from the others."""
    rivals: tuple[str, ...] = ()
    """The project's own extras that cannot go with those that it was locked with."""
    flags: tuple[str, ...] = ()
    """What `uv sync` takes to install it."""


class TargetShare(NamedTuple):
    """One target's share of the settings."""

    lock: Lock
    steering: Steering
    seat: Seat = Seat()

    @property
    def marker(self) -> str:
        """That of its system and its Python."""
        return environment(self.lock.target.host)


def steered(lock: Lock) -> set[str]:
    """The GPU packages and all that lead to them: another release could bring in other ones."""
    names = {p.name for p in lock.pins if p.evidence or p.to_build or p.package.rules.curated}
    while parents := {via for pin in lock.pins if pin.name in names for via in pin.via} - names:
        names |= parents
    return {pin.name for pin in lock.pins if pin.name in names or pin.by_url}


@dataclass
class _Entries:
    """Gathers the items to add to each list of the user's `document`."""

    document: Mapping[str, Any]
    filename: str
    lists: dict[Key, list[Any]] = field(default_factory=dict)
    indexes: dict[str, str] = field(default_factory=dict)

    def add(self, key: Key, *new: Any) -> None:
        for item in new:
            held = self.lists.setdefault(key, [])
            if item not in held:
                held.append(item)

    def index_tables(self) -> list[dict[str, Any]]:
        return [{"name": name, "url": url, "explicit": True} for url, name in self.indexes.items()]

    def named(self, table: Key, name: str) -> Key:
        """The key of an extra or a source, as the user spells it."""
        spelled = (key for key in at(self.document, table) or () if normalize(key) == name)
        return (*table, next(spelled, name))

    def add_target(self, part: TargetShare, rivals: Sequence[TargetShare], names: set[str]) -> None:
        """`rivals` are the targets on its system, with itself. `names` are the projects to pin."""
        lock, seat = part.lock, part.seat
        self.add((*_UV, "required-environments"), part.marker)
        if seat.extra:
            self.lists.setdefault(self.named(EXTRAS, seat.extra), [])
        if len(rivals) > 1:
            self._add_conflicts(part, rivals)
        for pin in lock.pins:
            if pin.name in names and pin.name not in part.steering.direct:
                is_common = not seat.rivals and all(_is_in(pin, rival.lock) for rival in rivals)
                self._add_pin(pin, part, None if is_common else seat.extra)
        if can_require(self.document, seat):
            self._add_needs(part)
        self.add((*_UV, "no-build-isolation-package"), *(p.name for p in lock if p.to_build))

    def _add_conflicts(self, part: TargetShare, rivals: Sequence[TargetShare]) -> None:
        """uv lets extras have different versions of a project only where they conflict."""
        key = (*_UV, "conflicts")
        self.add(key, [{"extra": rival.seat.extra} for rival in rivals])
        for other in part.seat.rivals:
            self.add(key, [{"extra": part.seat.extra}, {"extra": other}])

    def _add_needs(self, part: TargetShare) -> None:
        """A constraint installs nothing, so what no requirement leads to has to be required."""
        extra = part.seat.extra
        key = self.named(EXTRAS, extra) if extra else ("project", "dependencies")
        self.add(key, *(f"{added}; {part.marker}" for added in part.steering.additions))

    def _add_pin(self, pin: Pin, part: TargetShare, extra: str | None) -> None:
        if extra and _is_implied(pin, part.lock) and not self._source(pin, part.steering):
            return  # In an extra it would count as a package that the user has asked for.
        key = self.named(EXTRAS, extra) if extra else _CONSTRAINTS
        self.add(key, f"{pin.name}=={pin.version}; {part.marker}")
        if extra and pin.name in {normalize(Requirement(o).name) for o in part.steering.overrides}:
            raise InputError(
                f"the targets need different builds of {pin.name}, which is overridden",
                details=["uv would put the override in the place of each target's pin"],
                hints=["drop that override, or give each target a lock of its own"],
            )
        # The project's own source may hang on another extra, without which uv locks this one too.
        needs_own = extra == normalize(part.seat.name or "") and part.seat.rivals
        if pin.name not in part.steering.tied or needs_own:
            self._add_source(pin, part, extra)

    def _add_source(self, pin: Pin, part: TargetShare, extra: str | None) -> None:
        source = self._source(pin, part.steering)
        if not source:
            return
        key = self.named((*_UV, "sources"), pin.name)
        if extra:
            self.add(key, source | {"marker": part.marker, "extra": extra})
            return
        if any(not {"marker", "extra", "group"} & set(own) for own in items(self.document, key)):
            raise InputError(
                f"{self.filename} has a source for {pin.name} that was not used",
                hints=[f"give {self.filename} as the input, or remove that source"],
            )
        self.add(key, source | {"marker": part.marker})

    def _source(self, pin: Pin, steering: Steering) -> dict[str, str] | None:
        """Where uv has to be told that a pin comes from. None where it would look there."""
        if pin.name in steering.tied:
            return self._index(pin)
        if bare(pin.source).rstrip("/") in steering.known:
            return None
        if pin.by_url or pin.source not in steering.indexes:
            return self._file(pin)
        is_usual = steering.indexes == (default_index().rstrip("/") + "/",)
        return None if is_usual else self._index(pin)

    def _file(self, pin: Pin) -> dict[str, str] | None:
        place = Place.of(pin)
        if not place.sha256:
            return None
        path = place.path(Path(self.filename).parent)
        return {"path": path} if path else {"url": literal_url(place.url)}

    def _index(self, pin: Pin) -> dict[str, str]:
        url = literal_url(pin.source)
        for index in items(self.document, (*_UV, "index")):
            if "name" in index and bare(str(index.get("url"))).rstrip("/") == url.rstrip("/"):
                return {"index": index["name"]}
        return {"index": self.indexes.setdefault(url, f"cudaresolve-{len(self.indexes) + 1}")}


def _shared(parts: Sequence[TargetShare], what: str, flag: str) -> tuple[str, ...]:
    first, *others = (getattr(part.steering, what) for part in parts)
    if any(set(other) != set(first) for other in others):
        raise InputError(
            f"the targets differ in --{flag}, and uv has one such list for a whole project",
            hints=["set it for all of them in [tool.cudaresolve], or give each a lock of its own"],
        )
    return tuple(first)


def _entries(parts: Sequence[TargetShare], document: Mapping[str, Any], filename: str) -> _Entries:
    entries = _Entries(document, filename)
    names = {name for part in parts for name in steered(part.lock)}
    for part in parts:
        entries.add_target(part, [other for other in parts if other.marker == part.marker], names)
    own = at(document, (*_UV, "override-dependencies")) or ()
    stated = {Requirement(text) for text in own if isinstance(text, str)}
    overrides = (o for o in _shared(parts, "overrides", "override") if Requirement(o) not in stated)
    entries.add((*_UV, "override-dependencies"), *overrides)
    entries.add((*_UV, "exclude-dependencies"), *_shared(parts, "without", "without"))
    return entries


def _is_implied(pin: Pin, lock: Lock) -> bool:
    """Whether a package that leads to this one already requires exactly this version."""
    parents = filter(None, (lock[name].metadata for name in pin.via if name in lock))
    needs = (need for parent in parents for need in applicable(parent, lock.target.host.markers))
    return not pin.is_requested and any(
        normalize(need.name) == pin.name and need.specifier == f"=={pin.version}" for need in needs
    )


def _is_in(pin: Pin, lock: Lock) -> bool:
    return pin.name in lock and lock[pin.name].files[0] == pin.files[0]


def can_require(document: Mapping[str, Any], seat: Seat) -> bool:
    """Whether a project has a list that can take what a target needs beyond its requirements."""
    is_dynamic = "dependencies" in (at(document, ("project", "dynamic")) or ())
    return bool(seat.extra) or ("project" in document and not is_dynamic)


def _header(parts: Sequence[TargetShare], command: str | None, made: Sequence[str] = ()) -> str:
    comment = requirements_lock.comment
    rows = [comment(f"cudaresolve uv settings, format {requirements_lock.FORMAT}")]
    if command:
        rows.append(comment(f"remake: {command}"))
    for lock, _, seat in parts:
        rows.append(comment(f"target{f' {seat.name}' if seat.name else ''}: {lock.target}"))
        rows.append(comment(" ".join(["  install: uv sync", *seat.flags])))
        rows += [comment(f"  note: {note}") for note in lock.notes]
        rows += requirements_lock.builds(lock)
    if made:
        rows.append(comment(uv_marks.ADDED + " ".join(made)))
    return "\n".join(rows) + "\n"


def merged_into(
    project: str, python: ProjectPython, parts: Sequence[TargetShare], command: str, filename: str
) -> str:
    """The text of a `project`, which allows this `python`, with the settings merged in."""
    project = uv_relaxed.with_changes(project, filename, [part.lock for part in parts])
    document = uv_marks.users_own(project, filename)
    is_fixed = "project" not in document or EXTRAS[1] in items(document, ("project", "dynamic"))
    if is_fixed and any(part.seat.extra for part in parts):
        raise InputError(
            f"targets that share a system need an extra each, and {filename} cannot take any",
            hints=["state its extras in [project.optional-dependencies], and not as dynamic"],
        )
    entries = _entries(parts, document, filename)
    _hold_pythons(entries, parts, python)
    header = _header(parts, command, _made_extras(entries, project)) + f"{END}\n"
    return uv_merge.merged(project, entries.lists, entries.index_tables(), header, filename)


def alone(parts: Sequence[TargetShare], command: str | None, filename: str) -> str:
    """The settings by themselves, to be merged by hand."""
    entries = _entries(parts, {}, filename)
    if len(parts) == 1:
        _for_one_system(entries.lists, parts[0].marker)
    else:
        _hold_pythons(entries, parts, ProjectPython())
    tables = uv_merge.merged("", entries.lists, entries.index_tables(), "", filename)
    return f"{_header(parts, command)}\n{tables}\n{END}\n"


def _hold_pythons(entries: _Entries, parts: Sequence[TargetShare], python: ProjectPython) -> None:
    key, targets = (*_UV, "environments"), [part.lock.target for part in parts]
    own = items(entries.document, key)
    entries.add(key, *uv_pythons.environments(targets, python, own, entries.filename))


def _made_extras(entries: _Entries, project: str) -> list[str]:
    """Those that are ours alone. One that the user had, or has put something in, is theirs."""
    earlier, made = uv_marks.added_extras(project), []
    for key in entries.lists:
        own = at(entries.document, key)
        if key[:-1] == EXTRAS and (own is None or (not own and key[-1] in earlier)):
            made.append(key[-1])
    return made


def _for_one_system(lists: dict[Key, list[Any]], marker: str) -> None:
    """Settings that stand alone name their only system once, and not on each pin."""
    lists[(*_UV, "environments")] = lists.pop((*_UV, "required-environments"))
    lists[_CONSTRAINTS] = [pin.removesuffix(f"; {marker}") for pin in lists.get(_CONSTRAINTS, ())]


def dumps(lock: Lock, command: str | None, filename: str, steering: Steering) -> str:
    """The settings for one lock, to be merged by hand."""
    return alone([TargetShare(lock, steering)], command, filename)


def earlier(text: str, filename: str, markers: Mapping[str, str], seat: Seat) -> dict[str, Version]:
    """The versions that the settings in `text` hold for one target."""
    whole, own = uv_marks.parsed(text, filename), uv_marks.users_own(text, filename)
    extras = (name for name in at(whole, EXTRAS) or () if normalize(name) == seat.extra)
    found = {}
    for key in (_CONSTRAINTS, *((*EXTRAS, name) for name in extras)):
        for item in items(whole, key):
            if item in items(own, key):
                continue
            with suppress(ValueError):  # An addition, such as jax[cuda12], has no version.
                requirement = Requirement(str(item))
                if applies(requirement.marker, markers):
                    version = Version(str(requirement.specifier).removeprefix("=="))
                    found[normalize(requirement.name)] = version
    return found
