"""The changes of --relax, made in the project's own lines. uv would refuse a pin beside them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from copy import copy
from dataclasses import replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cudaresolve.errors import InputError
from cudaresolve.inputs.uv_marks import MARK
from cudaresolve.names import normalize
from cudaresolve.resolve.result import Change, Lock

# A comment, or else a string that is an item of a list, with the comma after it.
_ITEM = re.compile(r"""#.*|("(?:[^"\\\n]|\\.)*"|'[^'\n]*')([ \t]*,[ \t]*)?""")


def with_changes(text: str, filename: str, locks: Sequence[Lock]) -> str:
    """The text of a pyproject.toml, with each line that a lock has relaxed admitting its pin."""
    changes = [change for lock in locks for change in lock.relaxed if _is_read_by_uv(change)]
    result = text
    for change in {change.old: change for change in changes}.values():
        old = Requirement(change.old)
        result = _replaced(result, old, _successor(change, locks))
        if _replaced(text, old, None) == text:
            raise InputError(
                f"{change.old} does not run on the target, and uv would insist on it",
                details=[f"it stands at {change.origin}, and only {filename} is written"],
                hints=[f"write {change.new} there" if change.new else "delete it there"],
            )
    return result


def as_written(lock: Lock, locks: Sequence[Lock]) -> Lock:
    """One of the `locks`, with its changes as they stand in the project, for all the targets."""
    changes = []
    for change in lock.relaxed:
        new = _successor(change, locks) if _is_read_by_uv(change) else None
        changes.append(change._replace(new=str(new)) if new else change)
    return replace(lock, relaxed=tuple(changes))


def _is_read_by_uv(change: Change) -> bool:
    return bool(re.search(r"pyproject\.toml(:\d+)?$", change.origin))


def _successor(change: Change, locks: Sequence[Lock]) -> Requirement | None:
    """What stands in a line's place for all of the targets. None where it is dropped."""
    old = Requirement(change.old)
    new = Requirement(change.new) if change.new else None
    versions = [Version(lock[old.name].version.public) for lock in locks if old.name in lock]
    if new and normalize(new.name) == normalize(old.name):
        new.specifier = _widened(old.specifier, versions)
    elif versions:
        raise InputError(
            f"one target cannot have {old.name} and another needs it, and uv has one list for both",
            hints=[f"move it from {change.origin} into the extra of the target that runs it"],
        )
    return new


def _widened(old: SpecifierSet, versions: Sequence[Version]) -> SpecifierSet:
    """The bounds that every version meets stay, and each other one moves just far enough."""
    low, high = min(versions), max(versions)
    bounds = set()
    for bound in old:
        if all(bound.contains(version, prereleases=True) for version in versions):
            bounds.add(str(bound))
        elif bound.operator in (">", ">="):
            bounds.add(f">={low}")
        elif bound.operator in ("<", "<="):
            bounds.add(f"<={high}")
        elif bound.operator != "!=":
            bounds |= {f"=={low}"} if low == high else {f">={low}", f"<={high}"}
    return SpecifierSet(",".join(sorted(bounds)))


def _replaced(text: str, old: Requirement, new: Requirement | None) -> str:
    """uv locks all extras and groups together, so the same range changes wherever it stands."""

    def item(found: re.Match[str]) -> str:
        literal, comma = found[1], found[2] or ""
        own = _requirement(literal) if literal else None
        if not own or (normalize(own.name), own.specifier) != (normalize(old.name), old.specifier):
            return found[0]
        is_in_a_list = not found.string[: found.start()].rstrip().endswith("=")
        if not is_in_a_list:
            return found[0]
        if not new:
            return ""
        changed = copy(own)
        changed.name, changed.specifier = new.name, new.specifier
        return '"' + str(changed).replace('"', "'") + '"' + comma

    rows = []
    for row in text.split("\n"):
        edited = row if row.rstrip().endswith(MARK.strip()) else _ITEM.sub(item, row)
        if edited.strip() or edited == row:
            rows.append(edited)
    return "\n".join(rows)


def _requirement(literal: str) -> Requirement | None:
    try:
        return Requirement(literal[1:-1].replace('\\"', '"'))
    except InvalidRequirement:
        return None
