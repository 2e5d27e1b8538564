"""Wheels that were downloaded to be measured, kept so that an installer need not fetch them."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cudaresolve.index.files import File


class Downloads:
    """A folder of wheels under their own names. Keeping one only saves work, so it may fail."""

    def __init__(self, folder: Path):
        self._folder = folder
        self._urls: dict[str, str] = {}
        """Two sources can have different files of one name, so each name has its last URL."""

    def find(self, file: File) -> Path | None:
        """The copy of a file, where this run has kept one."""
        path = self._folder / file.filename
        return path if self._urls.get(file.filename) == file.url and path.is_file() else None

    @contextmanager
    def saving(self, file: File) -> Iterator[Callable[[bytes], None]]:
        """Yield a function that takes the file's bytes. They count if the block ends well."""
        draft = _Draft(self._folder)
        try:
            yield draft.write
            if draft.rename(self._folder / file.filename):
                self._urls[file.filename] = file.url
        finally:
            draft.discard()


class _Draft:
    """A file that is being written, and that is given up at the first fault."""

    def __init__(self, folder: Path):
        self._file = None
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            descriptor, self._name = tempfile.mkstemp(".part", dir=folder)
            self._file = os.fdopen(descriptor, "wb")

    def write(self, chunk: bytes) -> None:
        """Add to it."""
        try:
            if self._file:
                self._file.write(chunk)
        except OSError:
            self.discard()

    def rename(self, path: Path) -> bool:
        """Put it in its place. False if it has been given up."""
        if not self._file:
            return False
        try:
            self._file.close()
            os.chmod(self._name, 0o644)
            os.replace(self._name, path)
        except OSError:
            return False
        return True

    def discard(self) -> None:
        """Remove what is left of it."""
        file, self._file = self._file, None
        if file:
            with suppress(OSError):
                os.unlink(self._name)
            with suppress(OSError):
                file.close()
