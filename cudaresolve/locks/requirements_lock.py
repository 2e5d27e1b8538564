"""A lock as a hashed requirements file, which pip and uv install as it is.

One --hash option puts pip in a mode that refuses repositories and folders. Beside other
pins, those are kept in comments, and a second `install:` line installs them.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path

from cudaresolve.locks import system_lines
from cudaresolve.locks.build_steps import build_steps, toolkit_remarks
from cudaresolve.locks.places import (
    Place,
    as_words,
    path_word,
    safe_url,
)
from cudaresolve.net.credentials import HIDDEN, QUERY_TOKEN, VARIABLE, origin
from cudaresolve.net.remote import local_path
from cudaresolve.paths import relative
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


def parts(lock: Lock) -> list[Lock]:
    """The lock as one or two that a single run installs: its files, then its folders and repos."""
    sources = _unhashed(lock)
    files = tuple(pin for pin in lock.pins if pin not in sources)
    if not sources or all(pin.to_build for pin in files):
        return [lock]
    flags = ("--no-deps", *lock.pip_flags)
    return [replace(lock, pins=pins, pip_flags=flags) for pins in (files, sources)]


def _unhashed(lock: Lock) -> tuple[Pin, ...]:
    return tuple(pin for pin in lock.pins if not (pin.to_build or pin.files[0].sha256))


def support_path(filename: str | PathLike[str], name: str) -> Path:
    """Where a file that belongs to a lock is kept: in a folder beside it."""
    return Path(filename).parent / "cudaresolve-files" / name


def build_constraints_path(filename: str | PathLike[str]) -> Path:
    """Where the constraints on the build tools of a lock's sdists are kept."""
    return support_path(filename, f"build-{Path(filename).name}.txt")


def install_steps(lock: Lock, path: str | PathLike[str]) -> list[list[str]]:
    """What follows `pip install`, for each run that installs the lock apart from its builds."""
    # A pylock.toml holds its folders and repositories beside the rest.
    first, *others = [lock] if fspath(path).endswith(".toml") else parts(lock)
    steps = [[*_flags(first, path), "-r", fspath(path)]]
    for part in others:
        # Their build tools come from the lock's indexes, which only its own lines name.
        options = [word for line in index_options(lock, "") for word in line.split(" ", 1)]
        sources = [word for pin in part.pins for word in as_words(pin)]
        steps.append([*_flags(part, path), *options, *sources])
    return steps


def _flags(lock: Lock, path: str | PathLike[str]) -> list[str]:
    hashed = not _unhashed(lock)
    flags = ["--require-hashes"] if hashed else []
    # Left to follow dependencies, an installer would start a build, or fetch a moving branch.
    if not hashed or any(pin.to_build for pin in lock.pins):
        flags.append("--no-deps")
    flags += lock.pip_flags
    if not hashed and fspath(path).endswith(".toml"):
        flags.append("--no-require-hashes")  # The hashes that are there are still checked.
    if lock.build_limits:
        flags += ["--build-constraint", build_constraints_path(path).as_posix()]
    return list(dict.fromkeys(flags))


def install_commands(lock: Lock, path: str) -> list[str]:
    """Return the pip commands that install the lock at `path`, in order."""
    return [f"pip install {' '.join(map(_shell_word, step))}" for step in install_steps(lock, path)]


def _shell_word(word: str) -> str:
    """Quoted for a shell, which has to fill in the user's variables: pip does so only in files."""
    pieces = enumerate(VARIABLE.split(word))
    return "".join(f'"${{{text}}}"' if n % 2 else shlex.quote(text) for n, text in pieces if text)


def header(lock: Lock, kind: str, command: str | None, installs: Iterable[str]) -> list[str]:
    """Return the opening comments: format, target, how to remake and install, and notes."""
    lines = [
        f"cudaresolve {kind}, format {FORMAT}",
        f"target: {lock.target}",
        *([f"remake: {command}"] if command else []),
        *(f"install: {install}" for install in installs),
        *system_lines.header_lines(lock),
        *(f"note: {note}" for note in (*lock.notes, *_token_notes(lock))),
    ]
    return list(map(comment, lines))


def _token_notes(lock: Lock) -> list[str]:
    """Which variables stand for tokens that the user wrote into URLs."""
    urls = [lock.index.index_url or "", *lock.index.extra_index_urls, *lock.index.find_links]
    urls += [pin.files[0].url for pin in lock.pins if pin.by_url]
    servers = {name: origin(url) for url in urls for name in QUERY_TOKEN.findall(url)}
    return [f"to install, set {name} to your token for {url}" for name, url in servers.items()]


def joined(*sections: Iterable[str]) -> str:
    """Join sections of lines into one text, with a blank line between those that have any."""
    return "\n\n".join(filter(None, map("\n".join, sections))) + "\n"


def dumps(lock: Lock, command: str | None = None, filename: str = "requirements.lock") -> str:
    """`command` is the one that makes this lock again."""
    first, *others = parts(lock)
    hashed = not _unhashed(first)
    pins = [pin for pin in first.pins if not pin.to_build]
    apart = [pin for part in others for pin in part.pins]
    installs = install_commands(lock, filename)
    if lock.index.extra_index_urls and not lock.index.no_index:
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
    # An address that may hold a token is left out. The hash still says which file is meant.
    if not pin.by_url or HIDDEN.search(place.url):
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
        lines.append(f"gpu: {pin.kernels}; {pin.evidence.words}")
    return [comment(line, "    ") for line in lines]


def builds(lock: Lock) -> Iterator[str]:
    """The comments on what is compiled, during the install or later, and with which toolkit."""
    yield from map(comment, toolkit_remarks(lock))
    for step in build_steps(lock):
        pin = step.pin
        yield comment(f"build: {pin.name}=={pin.version} (not yet verified), after all above")
        lines = [f"via {', '.join(pin.via)}", *step.describe()]
        yield from (comment(f"    {line}") for line in lines)
