"""A conda file as requirements for wheels, where conda itself is not needed or could not serve."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from cudaresolve import data
from cudaresolve.conda.artifact import Artifact, name_in, table
from cudaresolve.exports import providers
from cudaresolve.files import read_text
from cudaresolve.inputs.kinds import is_yaml
from cudaresolve.inputs.reading import Section
from cudaresolve.names import normalize
from cudaresolve.resolve.request import Line

_VERSION = re.compile(r"\s*(?P<version>[^\s=]*(?:(?<=[<>!~,])=[^\s=]*)*)[\s=]*(?P<build>\S*)")


@dataclass
class CondaFile:
    """What one conda file asks for, in the terms of wheels."""

    path: Path
    lines: list[Line] = field(default_factory=list)
    pip: list[Section] = field(default_factory=list)
    python: str | None = None
    """The series that it names, as ``3.9``."""
    left_out: list[str] = field(default_factory=list)
    """The packages that are not known to be on the index."""
    is_export: bool = False
    """Whether it lists all of some environment, and not only what was asked for."""
    is_old: bool = False
    """Whether it relies on a channel that is retired."""


def read_conda_file(path: Path) -> CondaFile:
    """Read an environment.yml, or one of conda's exported lists."""
    result = CondaFile(path)
    channels: list[str] = []
    if is_yaml(path.name):
        from cudaresolve.conda.environment import read_environment

        environment = read_environment([str(path)])
        specs = [(int(spec.origin.rpartition(":")[2]), spec.text) for spec in environment.specs]
        channels = [*environment.channels, *(spec.channel or "" for spec in environment.specs)]
        result.pip = environment.pip
    else:
        specs = list(_exported(read_text(path)))

    with_builds = 0
    for number, text in specs:
        name, version, build = _parts(text.rpartition("::")[2].strip())
        with_builds += bool(build)
        if name == "python":
            series = re.fullmatch(r"=?=?(3\.\d+)(\.[\d*]+)?\*?", version)
            result.python = series[1] if series else None
        elif requirement := _as_requirement(name, version, build):
            result.lines.append(Line(requirement, str(path), number))
        elif not _is_plumbing(name):
            result.left_out.append(name)
    result.is_export = not is_yaml(path.name) or (len(specs) > 20 and 2 * with_builds > len(specs))
    names = {name_in(text.rpartition("::")[2]) for _, text in specs}
    for channel, row in table()["channels"]["retired"].items():
        result.is_old |= channel in channels or bool(names & set(row["selectors"]))
    return result


def _exported(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if artifact := Artifact.at(line.partition("#")[0]):
            yield number, f"{artifact.name}={artifact.version}={artifact.build}"
        elif line and not line.startswith(("#", "@")):
            yield number, line


def _parts(spec: str) -> tuple[str, str, str]:
    """A spec's name, version and build, as in ``numpy=1.19=py38_0`` or ``numpy >= 1.19``."""
    name = name_in(spec)
    rest = re.sub(r"(?<=[<>=!~,])\s+", "", spec[len(name) :].partition("[")[0].strip())
    start = "==" if rest.startswith("==") else ""
    found = _VERSION.match(rest.lstrip("="))
    assert found
    return name.lower(), start + found["version"], found["build"]


def _is_plumbing(name: str) -> bool:
    patterns = data.table("projects")["conda"]["plumbing"]
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _as_requirement(name: str, version: str, build: str) -> Requirement | None:
    """A conda package's name is no proof of a project's, so only known ones are carried over."""
    if _is_plumbing(name):
        return None
    project = data.table("projects")["conda"]["wheels"].get(name)
    if not project and len(table()["installs"].get(name, ())) == 1:
        project = table()["installs"][name][0]
    # A list of conda's also shows what pip had installed, under its own name.
    if not project and (normalize(name) in providers.rows() or build.startswith("pypi")):
        project = name
    if not project or (name == "yaml" and build):  # With a build, that is the C library.
        return None
    number = version.removeprefix("==").rstrip(".*")
    if version[:1].isdigit() or version.startswith("=="):
        # `=1.19` means any 1.19.x. OpenCV's wheels have one number more than its releases.
        is_whole = number.count(".") >= 2 and not project.startswith("opencv")
        version = f"=={number}" if is_whole else f"=={number}.*"
    with suppress(InvalidRequirement):
        return Requirement(project + version.strip("*") if version == "*" else project + version)
    return Requirement(project)
