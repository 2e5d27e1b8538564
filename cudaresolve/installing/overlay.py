"""Laying one tree of files over others: with links for a trial, and with moves for good."""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path


def merging_moves(
    source: Path, place: Path, passed_over: Collection[Path] = ()
) -> Iterator[tuple[Path, Path]]:
    """The moves that put all that is in `source` into `place`. A new folder moves as a whole."""
    for name in sorted(os.listdir(source)):
        origin, target = source / name, place / name
        if origin in passed_over:
            continue
        is_folder = origin.is_dir() and not origin.is_symlink()
        holds_others = any(origin in other.parents for other in passed_over)
        if is_folder and (target.is_dir() or holds_others):
            yield from merging_moves(origin, target, passed_over)
        else:
            yield origin, target


class Links:
    """Links that make a folder show what some others hold, around the files that it has itself.

    The files and folders in `hidden` are left out. Those in `unfolded` get a link of their own
    inside real folders. A library needs that: it finds its neighbours by a path that goes up, and
    up from a linked folder leads to the original's neighbours.
    """

    def __init__(self, hidden: Collection[Path], unfolded: Collection[Path]):
        self._hidden = set(map(str, hidden))
        folders = {path.parent for path in (*hidden, *unfolded)}
        self._real = {str(one) for folder in folders for one in (folder, *folder.parents)}
        self._made: list[str] = []

    def show(self, sources: Sequence[Path], folder: Path) -> None:
        """Make the links. Where several sources have a file, the first one's is shown."""
        self._fill([str(source) for source in sources if source.is_dir()], str(folder), False)

    def remove(self) -> None:
        """Take away all that `show` has made."""
        for path in reversed(self._made):
            if os.path.isdir(path) and not os.path.islink(path):
                shutil.rmtree(path)
            else:
                os.unlink(path)
        self._made.clear()

    def _fill(self, sources: Sequence[str], folder: str, is_new: bool) -> None:
        offered: dict[str, list[os.DirEntry[str]]] = {}
        for source in sources:
            for entry in os.scandir(source):
                if entry.path not in self._hidden:
                    offered.setdefault(entry.name, []).append(entry)
        # Bytecode for the folder's own files must not be written into a source.
        bytecode = offered.pop("__pycache__", None)
        for name, entries in offered.items():
            self._add(entries, os.path.join(folder, name))
        if is_new and bytecode and os.listdir(folder):
            self._link(bytecode[0], os.path.join(folder, "__pycache__"))

    def _add(self, entries: Sequence[os.DirEntry[str]], path: str) -> None:
        folders = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
        if os.path.lexists(path):
            if folders and os.path.isdir(path) and not os.path.islink(path):
                self._fill(folders, path, False)
        elif entries[0].path in folders and (len(folders) > 1 or folders[0] in self._real):
            os.mkdir(path)
            self._made.append(path)
            self._fill(folders, path, True)
            if not os.listdir(path):  # Python would take an empty folder for a package.
                os.rmdir(self._made.pop())
        else:
            self._link(entries[0], path)

    def _link(self, entry: os.DirEntry[str], path: str) -> None:
        if os.name != "nt":
            os.symlink(entry.path, path)
        elif entry.is_dir():  # On Windows, only hard links need no privilege.
            shutil.copytree(entry.path, path, copy_function=os.link)
        else:
            os.link(entry.path, path)
        self._made.append(path)
