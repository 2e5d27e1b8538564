"""A lock as a hashed requirements file, which pip and uv install as it is.

One --hash option puts pip in a mode that refuses repositories and folders. A lock that holds any
of those names every file by its URL instead, with the hash as the fragment, which both check.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator
from os import PathLike, fspath
from pathlib import Path

from cudaresolve.formats.build_steps import build_steps, toolkit_remarks
from cudaresolve.formats.places import (
    Place,
    as_words,
    path_word,
    relative,
    safe_url,
)
from cudaresolve.net.credentials import HIDDEN
from cudaresolve.net.remote import local_path
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.text import one_line

FORMAT = 1
TO_BUILD = re.compile(r"^# build: ([\w.-]+)==([\w.!+]+)", re.MULTILINE)
"""A pin that is in comments alone, as an installer must not build it with the rest."""
ALSO = re.compile(r"^# also: (.*)", re.MULTILINE)
"""A pin that a second `install:` line installs."""


def is_ours(text: str, kind: str) -> bool:
    """Whether a text has the header that we give a lock of this kind."""
    return bool(re.search(rf"^# cudaresolve {kind}, format ", text[:2000], re.MULTILINE))


def comment(text: str, indent: str = "") -> str:
    """Any text as one comment line."""
    # pip joins a line that ends in a backslash to the next one.
    return f"{indent}# {one_line(text)}".rstrip("\\ ")


def _apart(lock: Lock) -> list[Pin]:
    """The folders and repositories that get an install of their own, as the rest has no URLs."""
    pins = [pin for pin in lock.pins if not pin.to_build]
    has_secret = any(HIDDEN.search(pin.files[0].url) for pin in pins)
    return [pin for pin in pins if not pin.files[0].sha256] if has_secret else []


def _in_hash_mode(lock: Lock) -> bool:
    return bool(_apart(lock)) or all(pin.files[0].sha256 for pin in lock.pins if not pin.to_build)


def support_path(filename: str | PathLike[str], name: str) -> Path:
    """Where a file that belongs to a lock is kept: in a folder beside it."""
    return Path(filename).parent / "cudaresolve-files" / name


def build_constraints_path(filename: str | PathLike[str]) -> Path:
    """Where the constraints on the build tools of a lock's sdists are kept."""
    return support_path(filename, f"build-{Path(filename).name}.txt")


def install_steps(lock: Lock, path: str | PathLike[str]) -> list[list[str]]:
    """What follows `pip install`, for each run that installs the lock apart from its builds."""
    hashed, apart = _in_hash_mode(lock), _apart(lock)
    flags = ["--require-hashes"] if hashed else []
    # Left to follow dependencies, an installer would start a build, or fetch a moving branch.
    if not hashed or apart or any(pin.to_build for pin in lock.pins):
        flags.append("--no-deps")
    flags += lock.pip_flags
    if not hashed and fspath(path).endswith(".toml"):
        flags.append("--no-require-hashes")  # The hashes that are there are still checked.
    if lock.build_limits:
        flags += ["--build-constraint", build_constraints_path(path).as_posix()]
    steps = [[*dict.fromkeys(flags), "-r", fspath(path)]]
    return steps + (
        [["--no-deps", *(word for pin in apart for word in as_words(pin))]] if apart else []
    )


def install_commands(lock: Lock, path: str) -> list[str]:
    """Return the pip commands that install the lock at `path`, in order."""
    return [f"pip install {shlex.join(step)}" for step in install_steps(lock, path)]


def header(lock: Lock, kind: str, command: str | None, installs: Iterable[str]) -> list[str]:
    """Return the opening comments: format, target, how to remake and install, and notes."""
    lines = [
        f"cudaresolve {kind}, format {FORMAT}",
        f"target: {lock.target}",
        *([f"remake: {command}"] if command else []),
        *(f"install: {install}" for install in installs),
        *(f"note: {note}" for note in lock.notes),
    ]
    return list(map(comment, lines))


def joined(*sections: Iterable[str]) -> str:
    """Join sections of lines into one text, with a blank line between those that have any."""
    return "\n\n".join(filter(None, map("\n".join, sections))) + "\n"


def dumps(lock: Lock, command: str | None = None, filename: str = "requirements.lock") -> str:
    """`command` is the one that makes this lock again."""
    hashed = _in_hash_mode(lock)
    apart = _apart(lock)
    pins = (pin for pin in lock.pins if not pin.to_build and pin not in apart)
    installs = install_commands(lock, filename)
    if hashed and lock.index.extra_index_urls and not lock.index.no_index:
        # Otherwise uv looks for a project in the first index that has it, and no further.
        installs += [f"uv {install} --index-strategy unsafe-best-match" for install in installs]
    return joined(
        header(lock, "lock", command, installs),
        index_options(lock, filename),
        (line for pin in pins for line in (requirement_line(pin, hashed), *remarks(pin))),
        (comment(f"also: {requirement_line(pin, hashed=False)}") for pin in apart),
        builds(lock),
    )


def _location(location: str, folder: Path) -> str:
    if location.startswith(("http://", "https://", "${")):
        return safe_url(location)
    path = local_path(location) if location.startswith("file:") else Path(location).expanduser()
    word = path_word(relative(path, folder))
    # Only a plain path is looked for beside the lock.
    return path.absolute().as_uri() if word.startswith("file:") else word


def index_options(lock: Lock, filename: str) -> Iterator[str]:
    """Yield the lines of pip options that name the lock's indexes, links and trusted hosts."""

    def index_url(url: str) -> str:
        is_url = url.startswith(("http://", "https://", "file:", "${"))
        return safe_url(url) if is_url else Path(url).expanduser().absolute().as_uri()

    index, folder = lock.index, Path(filename).parent
    if index.no_index:
        yield "--no-index"
    elif index.index_url:
        yield f"--index-url {index_url(index.index_url)}"
    yield from (f"--extra-index-url {index_url(url)}" for url in index.extra_index_urls)
    yield from (f"--find-links {_location(url, folder)}" for url in index.find_links)
    yield from (f"--trusted-host {safe_url(host)}" for host in index.trusted_hosts)


def requirement_line(pin: Pin, hashed: bool) -> str:
    """A pin's entry: with --hash options in pip's hash mode, and otherwise by its URL."""
    if not hashed:
        return " ".join(as_words(pin))
    place, files = Place.of(pin), pin.files[:1] if pin.by_url else pin.files
    if not pin.by_url:
        line = f"{pin.name}=={pin.version}"
    elif (path := place.path(Path.cwd())) and not place.subdirectory:
        line = path_word(path)
    else:
        line = f"{pin.name} @ {place.reference(with_hash=False)}"
    return " \\\n".join([line, *sorted({f"    --hash=sha256:{file.sha256}" for file in files})])


def remarks(pin: Pin) -> list[str]:
    """Return the comments under a pin: what requires it, and what is known of its GPU code."""
    lines = [f"via {', '.join(pin.via)}"]
    if pin.package.compiles:
        lines.append("gpu: compiles at run time")
    elif pin.evidence:
        lines.append(f"gpu: {pin.kernels}; {pin.evidence.value}")
    return [comment(line, "    ") for line in lines]


def builds(lock: Lock) -> Iterator[str]:
    """The comments on what is compiled, during the install or later, and with which toolkit."""
    yield from map(comment, toolkit_remarks(lock))
    for step in build_steps(lock):
        pin = step.pin
        yield comment(f"build: {pin.name}=={pin.version} (not yet verified), after all above")
        lines = [f"via {', '.join(pin.via)}", *step.describe()]
        yield from (comment(f"    {line}") for line in lines)
