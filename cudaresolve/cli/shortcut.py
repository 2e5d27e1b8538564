"""`run` and `install` where all has been proved before. They then need no parser and no job."""

from __future__ import annotations

import os
import sys

from cudaresolve import remembered, starting

TYPE_CHECKING = False  # Importing typing would slow down every command's start.
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

SWITCHES = {
    *("--no-index", "--pre", "--offline", "--no-vendor-indexes", "--no-default-groups", "--strict"),
    *("--relax", "--system", "--no-verify", "--sync", "-v", "--verbose"),
}
"""The flags that take no value, of those with which a command is remembered."""
_ALWAYS_WORK = (
    "-U",
    "--upgrade",
    "-P",
    "--dry-run",
    "--repair",
    "--json",
    "-h",
    "--help",
    "--wheel-dir",
)
_NOT_FOUND, _NOT_EXECUTABLE = 127, 126


def split(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The words of `run` or `install` as our own, and the user's command."""
    if words[0] != "run":
        return list(words), []
    at = 1
    while at < len(words) and words[at].startswith("-") and words[at] != "--":
        is_whole = words[at] in SWITCHES or "=" in words[at] or words[at].startswith(_ALWAYS_WORK)
        at += 1 if is_whole else 2
    command = list(words[at:])
    return list(words[:at]), command[1:] if command[:1] == ["--"] else command


def key_for(words: Sequence[str]) -> str | None:
    """What a command is remembered by. None for one that always has work to do."""
    own, command = split(words)
    if any(word.startswith(_ALWAYS_WORK) or word == "-" for word in own):
        return None
    return remembered.key_of([*own, starting.entry_of(command) or "", *_on_path()])


def files_named(words: Sequence[str]) -> list[str]:
    """The files among our own words, such as a profile."""
    return list(filter(os.path.isfile, _values(split(words)[0])))


def _values(own: Sequence[str]) -> list[str]:
    return [word.rpartition("=")[2] for word in own[1:]]


def take(words: Sequence[str]) -> int | None:
    """Finish a command by what is remembered. None where it has to do its work."""
    key, (own, command) = key_for(words), split(words)
    if not key or (words[0] == "run" and not command):
        return None
    named = _values(own)
    places = [place for word in named for place in (word, os.path.dirname(os.path.dirname(word)))]
    record = remembered.recall(key, dict.fromkeys([*filter(None, places), *_usual_roots()]))
    if not record:
        return None
    if command:
        return start(command, record["python"], record["prefix"], record["paths"])
    sys.stderr.write(record["said"])
    return 0


def _usual_roots() -> Iterator[str]:
    yield from filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    yield from (name for name in (".venv", ".conda") if os.path.isdir(name))
    yield from _on_path()


def _on_path() -> Iterator[str]:
    for folder in os.get_exec_path():
        if os.path.exists(os.path.join(folder, "python")):
            yield os.path.dirname(folder)
            return


def start(command: Sequence[str], python: str, prefix: str, paths: Sequence[str]) -> int:
    """Become the user's command, so that signals reach it and its exit code is ours."""
    words = starting.words_for(command, python)
    try:
        return starting.become(words, starting.variables_for(python, prefix, paths))
    except OSError as error:
        sys.stderr.write(f"error: cannot start {words[0]!a}: {error.strerror}\n")
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
