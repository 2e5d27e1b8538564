"""Reading the user's files, and the guard through which every one of them is written."""

from __future__ import annotations

import errno
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import date
from pathlib import Path
from typing import IO, Any, NamedTuple

from cudaresolve.data import parse_toml
from cudaresolve.errors import InputError, UnfinishedError

MAX_SIZE = 32 << 20
_PATH_ERRORS = (errno.ENOENT, errno.EISDIR, errno.ENOTDIR, errno.EACCES, errno.ENAMETOOLONG)
_PIPES: ContextVar[dict[str, bytes] | None] = ContextVar("pipes", default=None)


class FileKind(NamedTuple):
    """A kind of file that is written. Only a file of the same kind is ever replaced by one."""

    name: str
    """With its article, as in ``a pylock.toml``."""
    recognises: Callable[[str], bool]
    """Whether a text is of this kind."""


def read_stream(stream: IO[bytes], name: str, limit: int = MAX_SIZE) -> bytes:
    """Read to the end of a stream, or refuse it once it has gone past the limit."""
    data = stream.read(limit + 1)
    if len(data) > limit:
        raise InputError(f"{name} is larger than the limit of {limit >> 20} MiB")
    return data


@contextmanager
def pipes_remembered() -> Iterator[None]:
    """Last for one command. A pipe can be read only once, though several targets may name it."""
    token = _PIPES.set({})
    try:
        yield
    finally:
        _PIPES.reset(token)


def read_bytes(path: str | Path, limit: int = MAX_SIZE) -> bytes:
    """Read one of the user's files, which may be a pipe or a device."""
    pipes = _PIPES.get()
    if pipes and str(path) in pipes:
        return pipes[str(path)]
    try:
        with open(path, "rb") as file:
            data = read_stream(file, str(path), limit)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if pipes is not None and not os.path.isfile(path):
        pipes[str(path)] = data
    return data


def decode(data: bytes) -> str:
    """Turn a file into text, whether it was saved as UTF-8 or, as by PowerShell, as UTF-16."""
    return data.decode(json.detect_encoding(data), errors="replace").replace("\r\n", "\n")


def read_text(path: str | Path) -> str:
    """Read one of the user's files as text, with plain line ends."""
    return decode(read_bytes(path))


def read_toml(path: str | Path) -> dict[str, Any]:
    """Read one of the user's TOML files."""
    try:
        return parse_toml(read_text(path))
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error


def toml_keys(text: str) -> set[str]:
    """The top-level keys of a text, or none if it is not TOML."""
    try:
        return set(parse_toml(text))
    except ValueError:
        return set()


def as_text(value: object, where: str) -> str:
    """Take a TOML value as text. A bare 3.10 reads as 3.1, so fractions are refused."""
    if isinstance(value, bool) or not isinstance(value, str | int | date):
        raise InputError(f"{where} must be a string in quotes")
    return str(value)


def is_lfs_pointer(text: str) -> bool:
    """Whether a file's text is what Git LFS keeps in a repository in place of that file."""
    return text.startswith("version https://git-lfs.")


def check_replaceable(path: str | Path, kind: FileKind) -> None:
    """Raise `InputError` if writing this kind of file at `path` would destroy another kind."""
    text = read_text(path) if os.path.isfile(path) else ""
    # Without Git LFS, a clone has a pointer in the place of a binary file.
    if text.strip() and not (kind.recognises(text) or is_lfs_pointer(text)):
        raise InputError(
            f"{path} is not {kind.name}, so it is left as it is",
            hints=["choose another path, or delete that file first"],
        )


def write(path: str | Path, content: str | bytes, kind: FileKind) -> None:
    """Replace `path`, or the file that it links to, in one step and keeping its permissions."""
    check_replaceable(path, kind)
    data = content if isinstance(content, bytes) else content.encode(errors="surrogateescape")
    destination = Path(os.path.realpath(path))
    scratch = destination.parent / f".cudaresolve-{os.urandom(6).hex()}.tmp"
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            Path(path).write_bytes(data)  # A device or a pipe must not be replaced by a file.
            return
        with scratch.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            scratch.chmod(destination.stat().st_mode)
        scratch.replace(destination)
    except OSError as error:
        is_the_path = error.errno in _PATH_ERRORS
        failure = InputError if is_the_path else UnfinishedError
        raise failure(f"cannot write {path}: {error.strerror}") from error
    finally:
        with suppress(OSError):
            scratch.unlink()
