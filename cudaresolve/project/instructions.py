"""What a repository's README and Dockerfile have people install and run. Nothing in them is run."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from cudaresolve.files import read_text
from cudaresolve.names import normalize
from cudaresolve.project import words
from cudaresolve.resolve.request import Line

_FILES = ["[Rr][Ee][Aa][Dd][Mm][Ee]", "[Ii][Nn][Ss][Tt][Aa][Ll][Ll]*"]
_GUIDE = re.compile(r"install(ation)?|quick[-_]?start|get(ting)?[-_]started|setup", re.IGNORECASE)
_LARGEST = 1 << 20

_PIP = re.compile(r"(?:^|[\s`$>!%(])(?:pip3?|mim)\s+install\s+([^`\n]*)")
_PYTHON = re.compile(
    r"(?:conda|mamba)\s+create\b[^`\n]*?\bpython==?(3\.\d+)"
    r"|\buv\s+venv\b[^`\n]*?(?:--python|-p)[ =](3\.\d+)"
    r"|\bpython(3\.\d+)\s+-m\s+venv"
    r"|^FROM\s+python:(3\.\d+)"
)
_SCRIPT = re.compile(r"[\w./-]*\w\.py\b")
_MODULE = re.compile(r"\s-m\s+([A-Za-z_][\w.]*)")
_TAKES_A_VALUE = {
    *("-r", "-c", "-f", "-i", "-t", "-C", "--requirement", "--constraint", "--find-links"),
    *("--index-url", "--extra-index-url", "--trusted-host", "--target", "--prefix", "--python"),
    *("--no-binary", "--only-binary", "--config-settings", "--index-strategy", "--torch-backend"),
}
_ANOTHER_SOURCE = {"-f", "-i", "--find-links", "--index-url", "--extra-index-url"}


@dataclass
class Instructions:
    """What the instructions say. Of several ways to do one thing, the first counts."""

    lines: dict[str, Line] = field(default_factory=dict)
    """What they have pip install, by project."""
    from_elsewhere: set[str] = field(default_factory=set)
    """Those of `lines` that they take from another index, where the name may mean other code."""
    own_extras: list[str] | None = None
    """The extras with which they install the folder itself."""
    python: tuple[str, str] | None = None
    """The series that they make an environment with, and where they say so."""
    started: list[str] = field(default_factory=list)
    """The scripts and modules that they name, as the ends of paths."""
    files: list[Path] = field(default_factory=list)


def read_instructions(*folders: Path) -> Instructions:
    """Read the README, the guide to installing and the Dockerfile of some folders."""
    found = Instructions()
    for folder in dict.fromkeys(folders):
        for path in _documents(folder):
            _read(path, found)
    return found


def scripts_named_in(path: Path) -> list[str]:
    """The scripts and modules that a document or a shell script names, as the ends of paths."""
    text = _text_of(path)
    modules = [name.replace(".", "/") + ".py" for name in _MODULE.findall(text)]
    return list(dict.fromkeys([*_SCRIPT.findall(text), *modules]))


def _documents(folder: Path) -> list[Path]:
    endings = ("", ".md", ".rst", ".txt")
    paths = [path for name in _FILES for end in endings for path in folder.glob(name + end)]
    guides = [*folder.glob("docs/*.md"), *folder.glob("docs/*/*.md")]
    paths += sorted(path for path in guides if _GUIDE.fullmatch(path.stem))
    paths += [*folder.glob("Dockerfile"), *folder.glob("docker/Dockerfile")]
    return [path for path in dict.fromkeys(paths) if path.is_file()]


def _text_of(path: Path) -> str:
    return read_text(path) if path.stat().st_size <= _LARGEST else ""


def _read(path: Path, found: Instructions) -> None:
    found.files.append(path)
    found.started += scripts_named_in(path)
    for number, text in _commands(_text_of(path)):
        python = _PYTHON.search(text)
        if python and not found.python:
            found.python = next(filter(None, python.groups())), f"{path}:{number}"
        for command in _PIP.findall(text):
            _take(command, str(path), number, found)


def _commands(text: str) -> Iterator[tuple[int, str]]:
    """The lines, with continued ones joined. A comment, or a heading, is no instruction."""
    first, pieces = 0, list[str]()
    for number, line in enumerate(text.splitlines(), 1):
        if not pieces:
            first = number
        pieces.append(line.strip().removesuffix("\\"))
        if not line.rstrip().endswith("\\"):
            command = " ".join(pieces)[:4000]
            pieces = []
            if not command.startswith("#"):
                yield from ((first, part) for part in re.split(r"&&|\|\||;\s|\s#", command))


def _take(arguments: str, file: str, number: int, found: Instructions) -> None:
    """Take in the names of one `pip install`. Its options, paths and URLs are passed over."""
    try:
        given = shlex.split(arguments)
    except ValueError:
        return
    is_elsewhere = any(word.partition("=")[0] in _ANOTHER_SOURCE for word in given)
    requirements = []
    for before, word in zip(["", *given], given, strict=False):
        own = re.fullmatch(r"\./?(?:\[(.*)\])?", word)
        if own and not words.is_for_development(own[1] or "") and found.own_extras is None:
            found.own_extras = re.findall(r"[\w.-]+", own[1] or "")
        if own or before in _TAKES_A_VALUE or word.startswith("-") or "/" in word:
            continue
        try:
            requirements.append(Requirement(word))
        except InvalidRequirement:
            return  # This is a sentence, or a command with a blank to fill in.
    for requirement in requirements:
        name = normalize(requirement.name)
        if requirement.url or name.endswith(("-whl", "-txt", "-gz")) or name in found.lines:
            continue
        found.lines[name] = Line(requirement, file, number)
        if is_elsewhere:
            found.from_elsewhere.add(name)
