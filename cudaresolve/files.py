"""Reading the user's files, and replacing them without ever leaving half of one."""

from __future__ import annotations

import os
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

from cudaresolve.data import parse_toml
from cudaresolve.errors import InputError, UnfinishedError


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return parse_toml(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error


def as_text(value: object, where: str) -> str:
    """TOML reads a bare 3.10 as 3.1, so only strings, whole numbers and dates are taken."""
    if isinstance(value, bool) or not isinstance(value, str | int | date):
        raise InputError(f"{where} must be a string in quotes")
    return str(value)


def write_atomically(path: Path, text: str) -> None:
    """Replace `path`, or the file that it links to, keeping its permissions."""
    data = text.encode()
    destination = Path(os.path.realpath(path))
    scratch = destination.parent / f".{destination.name}.{os.getpid()}.tmp"
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)  # A device or a pipe must not be replaced by a file.
            return
        with scratch.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            scratch.chmod(destination.stat().st_mode)
        scratch.replace(destination)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    except OSError as error:
        raise UnfinishedError(f"cannot write {path}: {error.strerror}") from error
    finally:
        with suppress(OSError):
            scratch.unlink()
