"""Locks in pip's requirements format: our own, pip-compile's, uv's and pip freeze's."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from cudaresolve.errors import InputError
from cudaresolve.formats.locked import Environment, LockedPin, LockFile, parse_version
from cudaresolve.index.files import normalize, version_in
from cudaresolve.index.remote import local_path
from cudaresolve.index.settings import IndexOptions

_ENTRY = re.compile(r"^(\w[\w.-]*).*\n((?:[ \t].*\n?)*)", re.MULTILINE)
_ASKED = re.compile(r"#.* (-r |\((\S*/)?(pyproject\.toml|setup\.py|setup\.cfg))")


def read_requirements(path: Path, text: str, environment: Environment | None) -> LockFile:
    from pip_requirements_parser import InstallationError, RequirementsFile

    try:
        parsed = RequirementsFile.from_file(str(path), include_nested=True)
    except (InstallationError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    for bad in parsed.invalid_lines:
        raise InputError(f"{bad.filename}:{bad.line_number}: this line is not a requirement")
    index, no_binary = IndexOptions(), set[str]()
    for values in (option.options for option in parsed.options):
        index = IndexOptions(
            values.get("index_url"),
            tuple(values.get("extra_index_urls", ())),
            tuple(values.get("find_links", ())),
            tuple(values.get("trusted_hosts", ())),
            values.get("no_index", False),
        ).over(index)
        for names in values.get("no_binary", ()):
            no_binary.update(map(normalize, names.split(",")))
    pins = (_pin(entry) for entry in parsed.requirements if not entry.is_constraint)
    chosen = tuple(pin for pin in pins if not environment or environment.allows(pin.marker))
    roots = frozenset(_roots(text))
    return LockFile("requirements", chosen, roots, index, no_binary=frozenset(no_binary))


def _roots(text: str) -> Iterator[str]:
    """The pins whose ``# via`` comment names an input file."""
    return (normalize(entry[1]) for entry in _ENTRY.finditer(text) if _ASKED.search(entry[0]))


def _pin(entry: Any) -> LockedPin:
    hashes = {h[7:].lower() for h in entry.hash_options if h.startswith("sha256:")}
    if not entry.link:
        exact = parse_version(next(iter(entry.specifier)).version) if entry.is_pinned else None
        return LockedPin(normalize(entry.name), exact, frozenset(hashes), None, entry.marker)
    url = entry.link.url
    if url.startswith("file:") or "://" not in url:
        place, mark, fragment = url.partition("#")
        path = local_path(place) if url.startswith("file:") else Path(place)
        url = path.absolute().as_uri() + mark + fragment
    filename = unquote(urlsplit(url).path.rstrip("/").rpartition("/")[2])
    name = normalize(entry.name or filename)
    hashes = hashes or set(re.findall(r"[#&]sha256=([0-9a-f]{64})", url))
    version = parse_version(version_in(filename, name))
    return LockedPin(
        name, version, frozenset(hashes), url, entry.marker, editable=entry.is_editable
    )
