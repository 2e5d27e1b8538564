"""The user's input files, whatever their format, as one set of requirements and options."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TextIO
from urllib.parse import urljoin

from packaging.requirements import InvalidRequirement, Requirement

from cudaresolve.errors import InputError
from cudaresolve.formats import input_lines
from cudaresolve.index import settings
from cudaresolve.index.credentials import bare
from cudaresolve.index.files import normalize
from cudaresolve.index.http import Client
from cudaresolve.index.remote import local_path
from cudaresolve.index.settings import IndexOptions
from cudaresolve.resolve.request import Line

MAX_DEPTH = 50
MAX_FILES = 1000
MAX_SIZE = 32 << 20

_REMOTE = ("http://", "https://")
_WITHOUT_EFFECT = {
    "prefer-binary": "has no effect on a lock; --only-binary NAME rules out a project's source",
    "only-final": "has no effect; pre-releases are used only where asked for, or alone in range",
    "config-settings": "is not kept in the lock; pass it to the installer",
}


@dataclass
class Inputs:
    """URLs are as the user gave them, logins included.

    A line that is only a folder or a repository has an empty name. `make_request` learns it.
    """

    requirements: list[Line] = field(default_factory=list)
    constraints: list[Line] = field(default_factory=list)
    index: IndexOptions = field(default_factory=IndexOptions)
    overrides: list[Line] = field(default_factory=list)
    editable: set[str] = field(default_factory=set)
    """The URLs that were given with -e."""
    projects: list[Line] = field(default_factory=list)
    """Folders whose requirements are wanted, and only a build can tell."""
    no_binary: set[str] = field(default_factory=set)
    only_binary: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)

    def restrict(self, option: str, names: str) -> None:
        """Apply one --no-binary or --only-binary. As in pip, the later word wins."""
        pair = (self.no_binary, self.only_binary)
        this, other = pair if option == "no-binary" else pair[::-1]
        for name in names.replace(",", " ").split():
            if name in (":all:", ":none:"):
                this.clear()
            if name == ":all:":
                other.clear()
            if name != ":none:":
                this.add(normalize(name))
                other.discard(normalize(name))


def read_inputs(
    files: Sequence[str],
    constraints: Sequence[str] = (),
    *,
    overrides: Sequence[str] = (),
    extras: Sequence[str] = (),
    groups: Sequence[str] = (),
    offline: bool = False,
) -> Inputs:
    """A file is a path, a URL or ``-``. A group is ``NAME`` or ``PATH:NAME``."""
    inputs = Inputs()
    projects = [name for name in files if _is_project(name)]
    if extras and not projects:
        raise InputError("--extra needs a pyproject.toml among the input files")
    with closing(_Reader(inputs, offline)) as reader:
        for name in files:
            if name in projects:
                _read_project(inputs, name, extras, bool(groups))
            else:
                reader.read(name, inputs.requirements)
        for group in groups:
            from cudaresolve.formats.input_project import Project

            path, _, name = group.rpartition(":")
            inputs.requirements += Project(path or [*projects, "pyproject.toml"][0]).group(name)
        for names, lines in ((constraints, inputs.constraints), (overrides, inputs.overrides)):
            for name in names:
                reader.read(name, lines)
    if files and not (inputs.requirements or inputs.projects):
        inputs.warnings.append(f"there is no requirement in {', '.join(map(bare, files))}")
    return inputs


def _is_project(name: str) -> bool:
    return name.lower().endswith(".toml") or os.path.basename(name) in ("setup.py", "setup.cfg")


def _read_project(inputs: Inputs, name: str, extras: Sequence[str], has_groups: bool) -> None:
    from cudaresolve.formats.input_project import Project

    if name.lower().endswith(".toml"):
        project = Project(name)
        for redirected in project.redirected():
            inputs.warnings.append(
                f"{name}: as pip does, this ignores uv's source for {redirected}"
            )
        if project.is_static:
            inputs.requirements += project.requirements(extras)
            return
        if not (project.is_package or Path(name).with_name("setup.py").exists()):
            if has_groups and not extras:
                return
            hint = "choose a dependency group with --group NAME, or name a requirements file"
            raise InputError(f"{name} has no [project] table", hints=[hint])
    elif not os.path.isfile(name):
        raise InputError(f"cannot read {name}: there is no such file")
    folder = Requirement("unnamed")
    folder.name, folder.extras = "", set(extras)
    folder.url = Path(os.path.abspath(name)).parent.as_uri()
    inputs.projects.append(Line(folder, name))


@cache
def _read_once(stream: TextIO) -> bytes:
    """One run may read its inputs again for each target."""
    return stream.buffer.read(MAX_SIZE + 1)


class _Reader:
    def __init__(self, inputs: Inputs, offline: bool):
        self._inputs = inputs
        self._offline = offline
        self._client: Client | None = None
        self._open: list[str] = []
        self._count = 0

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _load(self, name: str) -> bytes:
        if name == "-":
            return _read_once(sys.stdin)
        if name.startswith(_REMOTE):
            pip = settings.pip_configuration()
            options = self._inputs.index.over(settings.pip_options(pip))
            self._client = self._client or Client(settings.pip_network(pip, options, self._offline))
            return self._client.get(self._client.adopt(name), {}).content
        try:
            with open(name, "rb") as file:
                return file.read(MAX_SIZE + 1)
        except OSError as error:
            raise ValueError(f"cannot read {name}: {error.strerror}") from error

    def read(self, name: str, into: list[Line], included_at: str = "") -> None:
        name = str(local_path(name)) if name.startswith("file:") else name
        shown = "stdin" if name == "-" else bare(name)
        identity = shown if name.startswith(_REMOTE) else os.path.realpath(name)
        self._count += 1
        try:
            if identity in self._open:
                raise ValueError(f"{shown} includes itself")
            if len(self._open) >= MAX_DEPTH or self._count > MAX_FILES:
                raise ValueError(
                    f"includes go past the limit of {MAX_DEPTH} deep, or {MAX_FILES} files"
                )
            if len(data := self._load(name)) > MAX_SIZE:
                raise ValueError(f"{shown} is larger than the limit of {MAX_SIZE >> 20} MiB")
        except ValueError as error:
            raise InputError(f"{included_at}{error}") from None
        self._open.append(identity)
        for number, text in input_lines.logical_lines(data):
            try:
                self._line(input_lines.expand(text), name, shown, number, into)
            except InvalidRequirement as error:
                raise InputError(
                    f"{shown}:{number}: {bare(text)[:200]!r} is not a requirement",
                    details=bare(str(error)).splitlines()[:1],
                    hints=_hints(text),
                ) from None
            except ValueError as error:
                raise InputError(f"{shown}:{number}: {bare(str(error))}") from None
        self._open.pop()

    def _line(self, text: str, name: str, shown: str, number: int, into: list[Line]) -> None:
        inputs, where = self._inputs, f"{shown}:{number}"
        asked, options = input_lines.split(text)
        editable = [value for option, value in options if option == "editable"]
        hashes = [value for option, value in options if option == "hash"]
        if len(editable) + bool(asked) > 1:
            raise ValueError("a line holds one requirement")
        if hashes and not asked:
            raise ValueError("--hash has no requirement; end the line before it with a backslash")
        if asked or editable:
            requirement = input_lines.requirement(asked or editable[0], bool(editable))
            if not requirement.name and into is not inputs.requirements:
                raise ValueError("a constraint or an override needs a name: NAME @ URL")
            inputs.editable.update([requirement.url] if editable and requirement.url else ())
            into.append(Line(requirement, shown, number, _digests(hashes)))
        for option, value in options:
            if option == "index-url" and asked:
                inputs.warnings.append(
                    f"{where}: pip ignores --index-url on this line; here it is an extra index"
                )
                option = "extra-index-url"
            if option in ("requirement", "constraint"):
                lines = into if option == "requirement" else inputs.constraints
                self.read(_beside(name, value), lines, f"{where}: ")
            elif option in ("no-binary", "only-binary"):
                inputs.restrict(option, value)
            elif option == "all-releases" and value != ":all:":
                names = (project for project in value.split(",") if project != ":none:")
                inputs.constraints += (
                    Line(Requirement(f"{n}>=0.dev0"), shown, number) for n in names
                )
            elif option in _WITHOUT_EFFECT:
                inputs.warnings.append(f"{where}: --{option} {_WITHOUT_EFFECT[option]}")
            else:
                inputs.index = _with_option(inputs.index, option, value, name)


def _with_option(index: IndexOptions, option: str, value: str, file: str) -> IndexOptions:
    if option == "index-url":
        return replace(index, index_url=value)
    if option == "find-links" and "://" not in value and os.path.exists(_beside(file, value)):
        value = _beside(file, value)
    return index.over(
        IndexOptions(
            extra_index_urls=(value,) * (option == "extra-index-url"),
            find_links=(value,) * (option == "find-links"),
            trusted_hosts=(value,) * (option == "trusted-host"),
            no_index=option == "no-index",
            pre=option in ("pre", "all-releases"),
        )
    )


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
