"""A change to an environment and its lock that is made whole, or not at all.

Each step is noted on disk before it is taken, and nothing is deleted until the last one. So the
steps can be undone by this process after an error, or by the next one after this was killed.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cudaresolve import files
from cudaresolve.audit.installed import receipt
from cudaresolve.locks.destination import Output

_ANYTHING = files.FileKind("a file", lambda text: True)
_BYTES = "latin-1"  # JSON holds text, and this encoding gives any bytes back as they were.


class Journal:
    """The steps of one change under `root`. What is taken out is kept in `attic`."""

    def __init__(self, root: Path, attic: Path):
        self._root = root
        self._attic = attic
        self._taken_out = 0

    def take_out(self, paths: Collection[Path]) -> None:
        """Remove these files, and the folders that they leave empty."""
        moves = []
        for path in sorted(paths):
            if os.path.lexists(path):
                self._taken_out += 1
                moves.append((path, self._attic / str(self._taken_out)))
        self._move(moves)
        prune({path.parent for path in paths}, self._root)

    def bring_in(self, moves: Sequence[tuple[Path, Path]]) -> None:
        """Move files or folders into place, and whatever is there out of the way."""
        self.take_out([place for _, place in moves if os.path.lexists(place)])
        self._move(moves)

    def expect(self, paths: Collection[Path]) -> None:
        """Make way for files that another program is about to create."""
        self.take_out(paths)
        self._note({"created": [self._relative(path) for path in paths]})

    def write(self, output: Output) -> None:
        """Replace a file, which may lie anywhere."""
        path = Path(output.path).absolute()
        old = path.read_bytes().decode(_BYTES) if path.is_file() else None
        is_new_folder = not path.parent.exists()
        new = output.data.decode(_BYTES)
        self._note({"written": str(path), "old": old, "new": new, "new folder": is_new_folder})
        path.parent.mkdir(exist_ok=True)
        files.write(*output)

    def _move(self, moves: Sequence[tuple[Path, Path]]) -> None:
        if moves:
            self._note({"moved": [list(map(self._relative, move)) for move in moves]})
        for origin, place in moves:
            move(origin, place)

    def _relative(self, path: Path) -> str:
        """A copy of a half-changed environment must be put right itself, and not its original."""
        return os.path.relpath(path, self._root)

    def _note(self, step: dict[str, Any]) -> None:
        with _path_in(self._root).open("a", encoding="utf-8") as file:
            file.write(json.dumps(step) + "\n")
            file.flush()
            os.fsync(file.fileno())


@contextmanager
def one_change(root: Path, attic: Path) -> Iterator[Journal]:
    """The steps in the block stand only if it runs to its end."""
    try:
        yield Journal(root, attic)
        _path_in(root).unlink(missing_ok=True)
    except BaseException:
        undo(root)
        raise


def undo(root: Path) -> None:
    """Put back all that an unfinished change has touched. This may itself be interrupted."""
    path = _path_in(root)
    if not path.exists():
        return
    # A last line with no end was being written, so its step has not begun.
    *lines, _ = path.read_bytes().split(b"\n")
    while lines:
        step = json.loads(lines.pop())
        if "moved" in step:
            _move_back(step["moved"], root)
        elif "created" in step:
            delete([root / name for name in step["created"]], root)
        else:
            _write_back(step)
        os.truncate(path, sum(len(line) + 1 for line in lines))
    path.unlink()


def _move_back(moves: Sequence[Sequence[str]], root: Path) -> None:
    left = set()
    for origin, place in reversed(moves):
        if os.path.lexists(root / place) and not os.path.lexists(root / origin):
            move(root / place, root / origin)
            left.add((root / place).parent)
    prune(left, root)


def _write_back(step: dict[str, Any]) -> None:
    path = Path(step["written"])
    # Anything but our own text there is the old file, or an edit that the user has made since.
    if path.is_file() and path.read_bytes() == step["new"].encode(_BYTES):
        if step["old"] is None:
            path.unlink()
        else:
            files.write(path, step["old"].encode(_BYTES), _ANYTHING)
    if step["new folder"]:
        with suppress(OSError):
            path.parent.rmdir()


def _path_in(root: Path) -> Path:
    return root / receipt.FOLDER / receipt.JOURNAL


def move(origin: Path, place: Path) -> None:
    """Move a file or a folder to a place where there is none."""
    place.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(origin, place)


def delete(paths: Collection[Path], root: Path) -> None:
    """Delete files under `root`, and the folders that they leave empty."""
    for path in paths:
        path.unlink(missing_ok=True)
    prune({path.parent for path in paths}, root)


def prune(folders: Iterable[Path], root: Path) -> None:
    """Remove each folder that holds nothing but bytecode. Python would take it for a package."""
    for start in sorted(folders, reverse=True):
        for folder in (start, *start.parents):
            if _always_stays(folder, root):
                break
            with suppress(FileNotFoundError):
                if set(os.listdir(folder)) - {"__pycache__"}:
                    break
                shutil.rmtree(folder)


def _always_stays(folder: Path, root: Path) -> bool:
    is_inside = root in folder.parent.parents
    return not is_inside or folder.name.endswith("-packages") or folder.is_symlink()
