"""The settings that make `uv lock` choose the GPU files of each target's lock.

Targets on different systems are told apart by markers. Those that share a system each get an
extra, and those extras conflict.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from cudaresolve.dependencies import applicable, applies
from cudaresolve.errors import InputError
from cudaresolve.files import FileKind
from cudaresolve.formats import requirements_lock, uv_marks, uv_merge
from cudaresolve.formats.places import Place, literal_url
from cudaresolve.formats.pylock import environment
from cudaresolve.formats.steering import Steering
from cudaresolve.formats.uv_marks import BLOCK, END
from cudaresolve.formats.uv_merge import Key, at
from cudaresolve.index.settings import default_index
from cudaresolve.names import normalize
from cudaresolve.net.credentials import bare
from cudaresolve.resolve.result import Lock, Pin

__all__ = ["SETTINGS", "Seat", "TargetShare", "dumps", "earlier", "written"]

SETTINGS = FileKind("a file of our uv settings", lambda text: bool(BLOCK.fullmatch(text)))
_UV = ("tool", "uv")
_CONSTRAINTS = (*_UV, "constraint-dependencies")
_EXTRAS = ("project", "optional-dependencies")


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

    def add(self, key: Key, *items: Any) -> None:
        for item in items:
            if item not in (held := self.lists.setdefault(key, [])):
                held.append(item)

    def named(self, table: Key, name: str) -> Key:
        """The key of an extra or a source, as the user spells it."""
        spelled = (key for key in at(self.document, table) or () if normalize(key) == name)
        return (*table, next(spelled, name))

    def pin(self, pin: Pin, part: TargetShare, extra: str | None) -> None:
        if extra and _is_implied(pin, part.lock) and not self._source(pin, part.steering):
            return  # In an extra it would count as a package that the user has asked for.
        key = self.named(_EXTRAS, extra) if extra else _CONSTRAINTS
        self.add(key, f"{pin.name}=={pin.version}; {part.marker}")
        if extra and pin.name in {normalize(Requirement(o).name) for o in part.steering.overrides}:
            raise InputError(
                f"the targets need different builds of {pin.name}, which is overridden",
                details=["uv would put the override in the place of each target's pin"],
                hints=["drop that override, or give each target a lock of its own"],
            )
        # The project's own source may hang on another extra, without which uv locks this one too.
        needs_own = extra and extra == normalize(part.seat.name or "") and part.seat.rivals
        if pin.name in part.steering.tied and not needs_own:
            return
        if source := self._source(pin, part.steering):
            where = {"marker": part.marker} | ({"extra": extra} if extra else {})
            key = self.named((*_UV, "sources"), pin.name)
            own = at(self.document, key) or []
            own = own if isinstance(own, list) else [own]
            if not extra and any(not {"marker", "extra", "group"} & set(one) for one in own):
                raise InputError(
                    f"{self.filename} has a source for {pin.name} that was not used",
                    hints=[f"give {self.filename} as the input, or remove that source"],
                )
            self.add(key, source | where)

    def _source(self, pin: Pin, steering: Steering) -> dict[str, str] | None:
        is_tied = pin.name in steering.tied
        if not is_tied and bare(pin.source).rstrip("/") in steering.known:
            return None
        if not is_tied and (pin.by_url or pin.source not in steering.indexes):
            place = Place.of(pin)
            path = place.path(Path(self.filename).parent)
            if not place.sha256:
                return None
            return {"path": path} if path else {"url": literal_url(place.url)}
        if not is_tied and steering.indexes == (default_index().rstrip("/") + "/",):
            return None
        url = literal_url(pin.source)
        for index in at(self.document, (*_UV, "index")) or ():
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
        lock, seat = part.lock, part.seat
        twins = [other for other in parts if other.marker == part.marker]
        entries.add((*_UV, "required-environments"), part.marker)
        if seat.extra:
            entries.lists.setdefault(entries.named(_EXTRAS, seat.extra), [])
        if len(twins) > 1:
            entries.add((*_UV, "conflicts"), [{"extra": twin.seat.extra} for twin in twins])
            for rival in seat.rivals:
                entries.add((*_UV, "conflicts"), [{"extra": seat.extra}, {"extra": rival}])
        for pin in (p for p in lock.pins if p.name in names - part.steering.direct):
            is_common = not seat.rivals and all(_is_in(pin, twin.lock) for twin in twins)
            entries.pin(pin, part, None if is_common else seat.extra)
        needs = entries.named(_EXTRAS, seat.extra) if seat.extra else ("project", "dependencies")
        if can_require(document, seat):
            entries.add(needs, *(f"{added}; {part.marker}" for added in part.steering.additions))
        entries.add((*_UV, "no-build-isolation-package"), *(p.name for p in lock if p.to_build))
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


def _header(parts: Sequence[TargetShare], command: str | None) -> Iterator[str]:
    comment = requirements_lock.comment
    yield comment(f"cudaresolve uv settings, format {requirements_lock.FORMAT}")
    if command:
        yield comment(f"remake: {command}")
    for lock, _, seat in parts:
        yield comment(f"target{f' {seat.name}' if seat.name else ''}: {lock.target}")
        yield comment(" ".join(["  install: uv sync", *seat.flags]))
        yield from (comment(f"  note: {note}") for note in lock.notes)
        yield from requirements_lock.builds(lock)


def written(
    parts: Sequence[TargetShare], command: str | None, filename: str, project: str | None
) -> str:
    """The text of the `project` with the settings merged in, or else the settings alone."""
    document = uv_marks.users_own(project, filename) if project else {}
    entries = _entries(parts, document, filename)
    dynamic = at(document, ("project", "dynamic")) or ()
    is_fixed = project and ("project" not in document or _EXTRAS[1] in dynamic)
    if is_fixed and any(part.seat.extra for part in parts):
        raise InputError(
            f"targets that share a system need an extra each, and {filename} cannot take any",
            hints=["state its extras in [project.optional-dependencies], and not as dynamic"],
        )
    indexes = [{"name": n, "url": url, "explicit": True} for url, n in entries.indexes.items()]
    if not project and len(parts) == 1:
        _for_one_system(entries.lists, parts[0].marker)
    header = "\n".join(_header(parts, command)) + "\n"
    if project:
        return uv_merge.merged(project, entries.lists, indexes, f"{header}{END}\n", filename)
    tables = uv_merge.merged("", entries.lists, indexes, "", filename)
    return f"{header}\n{tables}\n{END}\n"


def _for_one_system(lists: dict[Key, list[Any]], marker: str) -> None:
    """Settings that stand alone name their only system once, and not on each pin."""
    lists[(*_UV, "environments")] = lists.pop((*_UV, "required-environments"))
    lists[_CONSTRAINTS] = [pin.removesuffix(f"; {marker}") for pin in lists.get(_CONSTRAINTS, ())]


def dumps(lock: Lock, command: str | None, filename: str, steering: Steering) -> str:
    """The settings for one lock, to be merged by hand."""
    return written([TargetShare(lock, steering)], command, filename, None)


def earlier(text: str, filename: str, markers: Mapping[str, str], seat: Seat) -> dict[str, Version]:
    """The versions that the settings in `text` hold for one target."""
    whole, own = uv_marks.parsed(text, filename), uv_marks.users_own(text, filename)
    extras = (name for name in at(whole, _EXTRAS) or () if normalize(name) == seat.extra)
    found = {}
    for key in (_CONSTRAINTS, *((*_EXTRAS, name) for name in extras)):
        for item in (item for item in at(whole, key) or () if item not in (at(own, key) or ())):
            with suppress(ValueError):
                requirement = Requirement(str(item))
                if applies(requirement.marker, markers):
                    version = Version(str(requirement.specifier).removeprefix("=="))
                    found[normalize(requirement.name)] = version
    return found
