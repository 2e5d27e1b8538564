"""Locks in pip's requirements format: our own, pip-compile's, uv's and pip freeze's."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from cudaresolve.formats.inputs import read_inputs
from cudaresolve.formats.locked import Environment, LockedPin, LockFile, parse_version
from cudaresolve.index.files import normalize, version_in
from cudaresolve.resolve.request import Line

_ENTRY = re.compile(r"^(\w[\w.-]*).*\n((?:[ \t].*\n?)*)", re.MULTILINE)
_ASKED = re.compile(r"#.* (-r |\((\S*/)?(pyproject\.toml|setup\.py|setup\.cfg))")


def read_requirements(path: Path, text: str, environment: Environment | None) -> LockFile:
    inputs = read_inputs([str(path)])
    pins = (_pin(line, line.requirement.url in inputs.editable) for line in inputs.requirements)
    return LockFile(
        "requirements",
        tuple(pin for pin in pins if not environment or environment.allows(pin.marker)),
        frozenset(_roots(text)),
        inputs.index,
        no_binary=frozenset(inputs.no_binary),
        only_binary=frozenset(inputs.only_binary),
    )


def _roots(text: str) -> Iterator[str]:
    """The pins whose ``# via`` comment names an input file."""
    return (normalize(entry[1]) for entry in _ENTRY.finditer(text) if _ASKED.search(entry[0]))


def _pin(line: Line, editable: bool) -> LockedPin:
    url, marker = line.requirement.url, line.requirement.marker
    if not url:
        exact = (s.version for s in line.requirement.specifier if s.operator in ("==", "==="))
        return LockedPin(line.name, parse_version(next(exact, None)), line.hashes, None, marker)
    filename = unquote(urlsplit(url).path.rstrip("/").rpartition("/")[2])
    name = line.name or normalize(filename)
    hashes = line.hashes or frozenset(re.findall(r"[#&]sha256=([0-9a-f]{64})", url))
    version = parse_version(version_in(filename, name))
    return LockedPin(name, version, hashes, url, marker, editable=editable)
