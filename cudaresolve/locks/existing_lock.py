"""The lock that a run is about to replace, and how the new one differs from it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from packaging.version import Version

from cudaresolve.build.git import GitUrl
from cudaresolve.compat.links import served_by
from cudaresolve.data import parse_toml
from cudaresolve.errors import CudaResolveError, InputError
from cudaresolve.files import FileKind
from cudaresolve.locks import requirements_lock
from cudaresolve.locks.pins import read_lock
from cudaresolve.locks.requirements_lock import is_ours
from cudaresolve.resolve.result import Lock

_FORMAT = re.compile(r"^# cudaresolve [a-z ]+, format (\d+)", re.MULTILINE)
_FOLLOWS = re.compile(r"^# follows: (\S+) (.+) at ([0-9a-f]{40})$", re.MULTILINE)
_COMMENT = re.compile(r"^\s*#(?! build: | also: |\s+(toolkit|variables|then): ).*", re.MULTILINE)
_ENTRY = re.compile(
    r'^(?:name = ")?(?P<name>[\w.-]+)(?:==|")(?P<rest>.*(?:\n(?!name = |\S+==).*)*)', re.M
)
_LEARNED = re.compile(r"the import check|the built wheel of [\w.-]+ [\w.!+]+")


@dataclass(frozen=True)
class Existing:
    """The versions in the lock that is about to be replaced."""

    text: str
    versions: Mapping[str, Version]
    names: frozenset[str]
    """With those of the pins that show no version."""
    elsewhere: frozenset[str] = frozenset()
    """Those that the default index cannot have supplied."""
    requested: frozenset[str] = frozenset()
    """Those that the user's own lines named."""

    @property
    def learned(self) -> dict[str, str]:
        """The pins that an install found to be needed, each with the step that found it."""
        found = {}
        for entry in _ENTRY.finditer(self.text):
            if step := _LEARNED.search(entry["rest"]):
                found[entry["name"]] = step[0]
        return found

    def commits(self, moving: Collection[str]) -> dict[str, str]:
        """By the git URL that the user gave."""
        found = _FOLLOWS.findall(self.text)
        return {address: commit for name, address, commit in found if name not in moving}


def with_branches(text: str, lock: Lock, commits: Mapping[str, str]) -> str:
    """Note in a lock's header which branch or tag each commit was taken from."""
    names = {pin.files[0].url.partition("#")[0]: pin.name for pin in lock.pins}
    header, gap, rest = text.partition("\n\n")
    for address, commit in sorted(commits.items()):
        if name := names.get(str(GitUrl.parse(address)._replace(ref=commit))):
            header += "\n" + requirements_lock.comment(f"follows: {name} {address} at {commit}")
    return header + gap + rest


def parse(text: str, path: str) -> Existing | None:
    """The lock in a file's text, which may be another tool's. None where the text is empty."""
    stated = _FORMAT.search(text)
    if stated and int(stated[1]) > requirements_lock.FORMAT:
        raise InputError(f"{path} is a lock of format {stated[1]}", hints=["update cudaresolve"])
    if not text.strip():
        return None
    lock = read_lock(path, text=text)
    versions = {pin.name: pin.version for pin in lock.pins if pin.version}
    versions.update(_versions(requirements_lock.TO_BUILD.findall(text)))
    names = {pin.name for pin in lock.pins} | versions.keys()
    by_url = {pin.name for pin in lock.pins if pin.url}
    labelled = {name for name, version in versions.items() if version.local}
    return Existing(text, versions, frozenset(names), frozenset(by_url | labelled), lock.roots)


def _versions(pairs: list[tuple[str, str]]) -> Iterator[tuple[str, Version]]:
    for name, version in pairs:
        with suppress(ValueError):
            yield name, Version(version)


def _substance(text: str, kind: str) -> object:
    """What an installer acts on. Evidence and notes can change while the lock stays good."""
    if kind != "pylock":
        return _COMMENT.sub("", text).split()
    table = parse_toml(text)
    for part in (table, *table.get("packages", ())):
        part.pop("tool", None)
    return table, [line for line in _COMMENT.sub("", text).splitlines() if line.startswith("#")]


def is_current(old: Existing, new: str, kind: str) -> bool:
    """Whether the old lock and the new text agree in all that an installer acts on."""
    return _substance(old.text, kind) == _substance(new, kind)


def changes(old: Existing, lock: Lock, whole: bool = True) -> list[str]:
    """`whole` is whether the old lock listed every package, so that the others are new."""
    new = {pin.name: pin for pin in lock.pins}
    found = []
    for name in sorted({*old.names, *new}):
        if served_by(name):
            continue  # A loader comes and goes with the package that it serves.
        before, pin = old.versions.get(name), new.get(name)
        if before and not pin:
            found.append(f"{name} {before} is removed")
        elif before and pin and before != pin.version:
            found.append(f"{name} {before} -> {pin.version}")
        elif pin and whole and name not in old.names and not pin.by_url:
            found.append(f"{name} {pin.version} is added")
    return found


def _holds_only_pins(text: str) -> bool:
    """Whether a text is a lock in pip's format, as pip-compile and `pip freeze` write one."""
    try:
        lock = read_lock("the file", text=text)
    except CudaResolveError:
        return False
    is_pinned = all(pin.version or pin.url for pin in lock.pins)
    return lock.tool == "requirements" and bool(lock.pins) and is_pinned


PINS = FileKind(
    "a lock in pip's format",
    lambda text: is_ours(text, "(lock|constraints)") or _holds_only_pins(text),
)
BUILD_CONSTRAINTS = FileKind(
    "a file of build constraints", lambda text: is_ours(text, "build constraints")
)
