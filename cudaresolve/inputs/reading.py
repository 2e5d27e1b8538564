"""The user's input files, whatever their format, as one set of requirements and options."""

from __future__ import annotations

import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple, TextIO
from urllib.parse import urljoin

from packaging.requirements import InvalidRequirement, Requirement

from cudaresolve.errors import CudaResolveError, InputError
from cudaresolve.files import decode, read_bytes, read_stream
from cudaresolve.index.settings import IndexOptions
from cudaresolve.inputs import line_syntax
from cudaresolve.inputs.stated import OPPOSITES, IndexTie, Inputs, Wanted
from cudaresolve.net.credentials import inert, masked, without_credentials
from cudaresolve.net.remote import local_path
from cudaresolve.resolve.request import Line

__all__ = ["Fetch", "Inputs", "Section", "parse_lines", "read_inputs", "read_section", "read_stdin"]

MAX_DEPTH = 50
MAX_FILES = 1000

_REMOTE = ("http://", "https://", "${")
_SOURCES = ("index-url", "extra-index-url", "find-links")

Fetch = Callable[[str, IndexOptions], bytes]
"""Gets the file at a URL. The options are those that have been read so far."""


class Section(NamedTuple):
    """Requirement lines that stand inside another kind of file, such as environment.yml."""

    file: str
    lines: Sequence[tuple[int, str]]


def read_inputs(
    files: Sequence[str | Section],
    constraints: Sequence[str] = (),
    *,
    overrides: Sequence[str] = (),
    extras: Sequence[str] = (),
    groups: Sequence[str] = (),
    default_groups: bool = True,
    as_uv: bool = False,
    pip: Mapping[str, str] | None = None,
    fetch: Fetch | None = None,
) -> Inputs:
    """Read the user's files. One is a path, a URL or ``-``. A group is ``NAME`` or ``PATH:NAME``.

    `pip` is pip's configuration, whose own constraints and choices of file apply too. With `as_uv`,
    a pyproject.toml is read as uv reads it, even where nothing shows that it is uv's.
    """
    inputs, pip = Inputs(), pip or {}
    inputs.apply_pip_settings(pip)
    names = [file for file in files if isinstance(file, str)]
    projects = [name for name in names if _is_project(name)]
    if extras and not projects:
        raise InputError("--extra needs a pyproject.toml among the input files")
    reader = _Reader(inputs, fetch)
    groups_of = _by_file(groups, usual=[*projects, "pyproject.toml"][0])
    for file in files:
        if isinstance(file, Section):
            reader.take_beside_its_file(file)
        elif file in projects:
            inputs.files.add(os.path.realpath(file))
            wanted = Wanted(extras, groups_of.pop(file, ()), default_groups)
            _read_project(inputs, file, wanted, as_uv)
        else:
            reader.read(file, inputs.requirements)
    for path, chosen in groups_of.items():
        _read_project(inputs, path, Wanted((), chosen, default_groups=False, itself=False), as_uv)
    reader.read_limits(constraints, overrides, pip)
    inputs.requirements = _distinct(inputs.requirements)
    inputs.constraints = _distinct(inputs.constraints)
    inputs.overrides = _distinct(inputs.overrides)
    for line in _distinct(reader.folders):
        _read_sources(inputs, line)
    if names and not (inputs.requirements or inputs.projects):
        inputs.warnings.append(f"there is no requirement in {', '.join(map(_shown, names))}")
    return inputs


def _distinct(lines: Iterable[Line]) -> list[Line]:
    """The first of each line that a file repeats. The search sets each against all the others."""
    first: dict[object, Line] = {}
    for line in lines:
        first.setdefault((str(line.requirement), line.hashes, line.file), line)
    return list(first.values())


def _by_file(groups: Sequence[str], usual: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for group in groups:
        path, _, name = group.rpartition(":")
        found.setdefault(path or usual, []).append(name)
    return found


def _read_sources(inputs: Inputs, line: Line) -> None:
    """A folder's own project may say where its requirements come from."""
    folder = local_path(line.requirement.url or "")
    project = os.path.realpath(folder / "pyproject.toml")
    if os.path.isfile(project) and project not in inputs.files:
        from cudaresolve.inputs.tools import read_sources

        read_sources(inputs, folder, line.requirement.extras)


def read_section(inputs: Inputs, section: Section, fetch: Fetch | None) -> None:
    """Add some lines to `inputs`. As in pip, their paths count from the working folder."""
    _Reader(inputs, fetch).take(section, inputs.requirements)


def parse_lines(texts: Iterable[str], origin: str = "requirements") -> list[Line]:
    """Requirements that were given as strings."""
    try:
        numbered = enumerate(texts, 1)
        return [Line(line_syntax.requirement(text), origin, number) for number, text in numbered]
    except ValueError as error:
        headline, *details = masked(str(error)).splitlines()
        raise InputError(f"not a requirement: {headline}", details=details) from None


def _shown(name: str) -> str:
    return "stdin" if name == "-" else without_credentials(name)


def _is_project(name: str) -> bool:
    return name.lower().endswith(".toml") or os.path.basename(name) in ("setup.py", "setup.cfg")


def _read_project(inputs: Inputs, name: str, wanted: Wanted, as_uv: bool) -> None:
    if name.lower().endswith(".toml") or not wanted.itself:
        from cudaresolve.inputs.tools import read_project

        if read_project(inputs, name, wanted, as_uv):
            return
    elif not os.path.isfile(name):
        raise InputError(f"cannot read {name}: there is no such file")
    folder = Requirement("unnamed")
    folder.name, folder.extras = "", set(wanted.extras)
    folder.url = Path(os.path.abspath(name)).parent.as_uri()
    inputs.projects.append(Line(folder, name))


@cache
def read_stdin(stream: TextIO) -> bytes:
    """Read standard input. One run may ask again for each of its targets."""
    return read_stream(stream.buffer, "stdin")


class _Reader:
    """Reads requirements files and those that they include. Paths in them count from `root`."""

    def __init__(self, inputs: Inputs, fetch: Fetch | None, root: str = ""):
        self._inputs = inputs
        self._fetch = fetch
        self._root = root
        self._open: list[str] = []
        self._count = 0
        self.folders: list[Line] = []
        """The requirements that are paths on this machine."""

    def read_limits(
        self, constraints: Sequence[str], overrides: Sequence[str], pip: Mapping[str, str]
    ) -> None:
        """Read the files that limit versions: the user's own, then those in pip's settings."""
        inputs = self._inputs
        for name in constraints:
            self.read(name, inputs.constraints)
        for name in overrides:
            self.read(name, inputs.overrides)
        inputs.constraints += self._configured(pip.get("constraint", ""))
        inputs.build_constraints += self._configured(pip.get("build-constraint", ""))

    def take_beside_its_file(self, section: Section) -> None:
        """conda runs pip in the folder of the environment's file, so paths count from there."""
        beside = _Reader(self._inputs, self._fetch, os.path.dirname(section.file))
        beside.take(section, self._inputs.requirements)
        self.folders += beside.folders

    def _configured(self, names: str) -> list[Line]:
        """The lines of the files that a setting of pip's names. Their URLs may hold tokens."""
        lines: list[Line] = []
        for name in names.split():
            try:
                self.read(name, lines)
            except CudaResolveError as error:
                error.message = masked(error.message)
                raise
        return [line._replace(file=masked(line.file), is_fixed=True) for line in lines]

    def _load(self, name: str) -> bytes:
        if name == "-":
            return read_stdin(sys.stdin)
        if not name.startswith(_REMOTE):
            self._inputs.files.add(os.path.realpath(name))
            return read_bytes(name)
        if not self._fetch:
            raise InputError(f"{masked(name)} is on a server, and cannot be included here")
        return read_stream(io.BytesIO(self._fetch(name, self._inputs.index)), _shown(name))

    def read(self, name: str, into: list[Line], included_at: str = "") -> None:
        name = str(local_path(name)) if name.startswith("file:") else name
        is_remote = name.startswith(_REMOTE)
        identity = _shown(name) if is_remote else os.path.realpath(name)
        self._count += 1
        try:
            if identity in self._open:
                raise InputError(f"{_shown(name)} includes itself")
            if len(self._open) >= MAX_DEPTH or self._count > MAX_FILES:
                raise InputError(
                    f"includes go past the limit of {MAX_DEPTH} deep, or {MAX_FILES} files"
                )
            text = decode(self._load(name))
        except InputError as error:
            message = included_at + without_credentials(error.message)
            raise InputError(message, hints=error.hints) from None
        self._open.append(identity)
        # A server must not get to choose which of this machine's variables are sent to whom.
        lines = line_syntax.logical_lines(inert(text) if is_remote else text)
        self.take(Section(name, list(lines)), into)
        self._open.pop()

    def take(self, section: Section, into: list[Line]) -> None:
        shown = _shown(section.file)
        for number, text in section.lines:
            try:
                self._line(line_syntax.expand(text), section.file, number, into)
            except InvalidRequirement as error:
                raise InputError(
                    f"{shown}:{number}: {masked(text[:4000])[:200]!r} is not a requirement",
                    details=masked(str(error).partition("\n")[0]).splitlines(),
                    hints=_hints(text),
                ) from None
            except (ValueError, RecursionError) as error:
                raise InputError(f"{shown}:{number}: {masked(str(error))}") from None

    def _line(self, text: str, name: str, number: int, into: list[Line]) -> None:
        asked, options = line_syntax.split(text)
        line = self._requirement(asked, options, _shown(name), number)
        if line:
            if not line.name and into is not self._inputs.requirements:
                raise ValueError("a constraint or an override needs a name: NAME @ URL")
            into.append(line)
            if (line.requirement.url or "").startswith("file:"):
                self.folders.append(line)
        where = f"{_shown(name)}:{number}"
        for option, value in options:
            if option == "find-links" and "://" not in value:
                beside = _beside(name, value)
                value = beside if os.path.exists(beside) else value
            if option == "requirement":
                self.read(_beside(name, value), into, f"{where}: ")
            elif option == "constraint":
                self.read(_beside(name, value), self._inputs.constraints, f"{where}: ")
            elif option in _SOURCES and line and not line.requirement.url:
                self._source_for(line, option, value)
            else:
                self._option(option, value, where)

    def _requirement(
        self, asked: str, options: Sequence[tuple[str, str]], file: str, number: int
    ) -> Line | None:
        """The requirement on a line, where it has more than options."""
        editable = [value for option, value in options if option == "editable"]
        hashes = [value for option, value in options if option == "hash"]
        if len(editable) + bool(asked) > 1:
            raise ValueError("a line holds one requirement")
        if hashes and not asked:
            raise ValueError("--hash has no requirement; end the line before it with a backslash")
        if not (asked or editable):
            return None
        requirement = line_syntax.requirement(asked or editable[0], bool(editable), self._root)
        if editable and requirement.url:
            self._inputs.editable.add(requirement.url)
        return Line(requirement, file, number, _digests(hashes))

    def _source_for(self, line: Line, option: str, url: str) -> None:
        """A source on a requirement's own line was given for that very project."""
        is_strict = option == "index-url"
        tie = IndexTie(line.name, url, line.requirement.marker, line.origin, is_strict)
        self._inputs.homes.append(tie)
        self._inputs.warnings.append(
            f"{line.origin}: pip ignores --{option} on this line; here {line.name} comes from there"
            + ("" if is_strict else ", if it is there")
        )
        # What the project requires may be on the same index, and nowhere else.
        self._option("extra-index-url" if is_strict else option, url, line.origin)

    def _option(self, option: str, value: str, where: str) -> None:
        inputs = self._inputs
        if option in OPPOSITES:
            inputs.restrict(option, value)
        elif option == "prefer-binary":
            inputs.prefer_binary = True
        elif option == "config-settings":
            text = f"{where}: --{option} is not kept in the lock; pass it to the installer"
            inputs.warnings.append(text)
        elif option == "index-url":
            inputs.index = replace(inputs.index, index_url=value).set_by(where)
        elif added := _index_option(option, value):
            inputs.index = inputs.index.over(added).set_by(where)


def _index_option(option: str, value: str) -> IndexOptions | None:
    match option:
        case "extra-index-url":
            return IndexOptions(extra_index_urls=(value,))
        case "find-links":
            return IndexOptions(find_links=(value,))
        case "trusted-host":
            return IndexOptions(trusted_hosts=(value,))
        case "no-index":
            return IndexOptions(no_index=True)
        case "pre":
            return IndexOptions(pre=True)
    return None


def _beside(file: str, name: str) -> str:
    if name.startswith((*_REMOTE, "file:")):
        if file.startswith(_REMOTE) and name.startswith("file:"):
            raise ValueError("a file on a server cannot include one on this machine")
        return name
    if file.startswith(_REMOTE):
        return urljoin(file, name)
    return os.path.normpath(os.path.join(os.path.dirname(file), os.path.expanduser(name)))


def _digests(hashes: Sequence[str]) -> frozenset[str]:
    for text in hashes:
        if not re.fullmatch(r"sha256:[0-9a-fA-F]{64}|sha(384|512):[0-9a-fA-F]+", text):
            raise ValueError(f"{text!r} is not a hash, such as sha256: and 64 hex digits")
    digests = frozenset(text[7:].lower() for text in hashes if text.startswith("sha256:"))
    if hashes and not digests:
        raise ValueError("only sha256 hashes can be compared with an index's")
    return digests


def _hints(text: str) -> list[str]:
    if re.match(r"!?(pip3?|conda|uv pip) install\b", text):
        return ["leave out the command, and put each requirement on a line of its own"]
    if re.fullmatch(r"[\w.-]+=[\w.]+=\w+", text):
        return ["this is conda's syntax; lock an environment.yml, or write NAME==VERSION"]
    if re.fullmatch(r"[\w.-]+(\s*=\s*|\s+)\d[\w.+]*", text):
        return ["pin a version with =="]
    return []
