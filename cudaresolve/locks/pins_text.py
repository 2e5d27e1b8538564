"""Locks in pip's requirements format: our own, pip-compile's, uv's and pip freeze's."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from cudaresolve.index.files import filename_of, version_in
from cudaresolve.inputs.line_syntax import logical_lines, revealed
from cudaresolve.inputs.reading import Fetch, Section, read_section
from cudaresolve.inputs.stated import Inputs
from cudaresolve.locks.locked import Installation, LockedPin, LockFile, parse_version
from cudaresolve.locks.requirements_lock import ALSO
from cudaresolve.names import normalize
from cudaresolve.resolve.request import Line

_ENTRY = re.compile(r"^(\w[\w.-]*).*\n((?:[ \t].*\n?)*)", re.MULTILINE)
_ASKED = re.compile(r"#.* (-r |\((\S*/)?(pyproject\.toml|setup\.py|setup\.cfg))")


def read_requirements(
    path: Path, text: str, installation: Installation | None, fetch: Fetch | None
) -> LockFile:
    """The pins of a requirements file, with those that a lock of our own installs apart."""
    apart = ALSO.findall(text) if text.startswith("# cudaresolve ") else []
    lines = list(logical_lines("\n".join([text, *apart])))
    inputs = Inputs()
    read_section(inputs, Section(str(path), lines), fetch)
    pins = [_pin(line, line.requirement.url in inputs.editable) for line in inputs.requirements]
    here = tuple(pin for pin in pins if not installation or installation.allows(pin.marker))
    return LockFile(
        "requirements",
        here,
        frozenset(_roots(text)),
        inputs.index,
        no_binary=frozenset(inputs.named["no-binary"]),
        only_binary=frozenset(inputs.named["only-binary"]),
        elsewhere=len(here) < len(pins),
    )


def _roots(text: str) -> Iterator[str]:
    """The pins whose ``# via`` comment names an input file."""
    return (normalize(entry[1]) for entry in _ENTRY.finditer(text) if _ASKED.search(entry[0]))


def _pin(line: Line, editable: bool) -> LockedPin:
    url, marker = line.requirement.url, line.requirement.marker
    if not url:
        exact = (s.version for s in line.requirement.specifier if s.operator in ("==", "==="))
        version, written = parse_version(next(exact, None)), str(line.requirement.specifier)
        return LockedPin(line.name, version, line.hashes, None, marker, specifier=written)
    filename = filename_of(revealed(url))
    name = line.name or normalize(filename)
    hashes = line.hashes or frozenset(re.findall(r"[#&]sha256=([0-9a-f]{64})", url))
    version = parse_version(version_in(filename, name))
    return LockedPin(name, version, hashes, url, marker, editable=editable)
