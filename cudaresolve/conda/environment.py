"""environment.yml, as people write it and as `conda env export` does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import yaml
from rattler import MatchSpec
from rattler.exceptions import InvalidMatchSpecError

from cudaresolve.conda.condarc import read_yaml
from cudaresolve.errors import InputError
from cudaresolve.inputs.reading import Section

_KEYS = {"name", "channels", "dependencies", "prefix", "variables", "platforms", "category"}


class Spec(NamedTuple):
    """One conda requirement, and where the user wrote it."""

    name: str
    match: MatchSpec
    """Without its channel, whose address .condarc may change."""
    channel: str | None
    text: str
    origin: str = "the command line"

    @classmethod
    def parse(cls, text: str, origin: str = "the command line") -> Spec:
        """Read a conda spec with an optional `channel::`, naming `origin` in any error."""
        channel, _, rest = text.strip().rpartition("::")
        try:
            match = MatchSpec(rest)
        except InvalidMatchSpecError as error:
            raise InputError(f"{origin}: {text!r} is not a conda spec: {error}") from error
        if match.channel:
            hint = "write it as channel::name"
            raise InputError(f"{origin}: {text!r} names its channel in brackets", hints=[hint])
        exact = match.name.as_package_name()
        return cls(exact.normalized if exact else rest, match, channel or None, text, origin)


@dataclass
class EnvironmentFile:
    """What one or more environment.yml files ask for."""

    specs: list[Spec] = field(default_factory=list)
    channels: list[str] = field(default_factory=list)
    pip: list[Section] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def with_pip_section(self) -> EnvironmentFile:
        """This environment, ready to have wheels put on top though it names none itself."""
        return self if self.pip else replace(self, pip=[Section(self.files[0], ())])


def read_environment(files: Sequence[str]) -> EnvironmentFile:
    """Merge environment files into one, which must have some conda dependency."""
    environment = EnvironmentFile(files=list(files))
    for file in files:
        _add(Path(file), environment)
    if not environment.specs:
        raise InputError(f"{files[0]} has no conda dependencies")
    return environment


def _add(path: Path, environment: EnvironmentFile) -> None:
    root = read_yaml(path, as_nodes=True)
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path} is not a conda environment file")
    for key, value in root.value:
        name = _text(path, key)
        if name == "channels":
            environment.channels += [_text(path, node) for node in _items(path, value, name)]
        elif name == "dependencies":
            for item in _items(path, value, name):
                _add_dependency(path, item, environment)
        elif name == "variables":
            environment.notes.append(f"a lock cannot carry the variables that {path} sets")
        elif name not in _KEYS:
            environment.notes.append(f"{path}:{_line(key)}: ignored the unknown key {name!r}")


def _add_dependency(path: Path, item: yaml.Node, environment: EnvironmentFile) -> None:
    """An entry under `dependencies` is a conda spec, or a section of lines for pip."""
    if not isinstance(item, yaml.MappingNode):
        environment.specs.append(Spec.parse(_text(path, item), f"{path}:{_line(item)}"))
        return
    for section, lines in item.value:
        if _text(path, section) != "pip":
            raise InputError(f"{path}:{_line(item)}: unknown section {section.value!r}")
        numbered = [(_line(node), _text(path, node).strip()) for node in _items(path, lines, "pip")]
        if numbered:
            environment.pip.append(Section(str(path), numbered))


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def _items(path: Path, node: yaml.Node, what: str) -> list[yaml.Node]:
    if not isinstance(node, yaml.SequenceNode) and node.value != "":
        raise InputError(f"{path}:{_line(node)}: {what} must be a list")
    return list(node.value)


def _text(path: Path, node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode) or not node.value.strip():
        raise InputError(f"{path}:{_line(node)}: expected one line of text")
    return str(node.value)
