"""What a project's own code imports, read from its files and followed from its entry points."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cudaresolve.exports.uses import Guard, Use, read_uses
from cudaresolve.project.instructions import scripts_named_in
from cudaresolve.project.layout import has_own_requirements, is_own_folder
from cudaresolve.resolve.request import Imported

MAX_FOLDERS = 5_000
_LARGEST = 2 << 20
_NOT_STARTED = ("setup.py", "conftest.py", "noxfile.py", "versioneer.py", "hubconf.py")


@dataclass
class Reach:
    """All that some files lead to."""

    files: dict[Path, None] = field(default_factory=dict)
    """The project's own files that are read on the way, in order."""
    needed: list[Imported] = field(default_factory=list)
    """What they take from other projects as they are imported."""
    used: list[Imported] = field(default_factory=list)
    """The same, with what their functions take."""
    tops: set[str] = field(default_factory=set)
    """The top-level modules of other projects that they name at all, even as optional ones."""
    roots: set[Path] = field(default_factory=set)
    """The folders in which the project's own modules were found."""


class Code:
    """The Python files under `root`, of a project whose own folder is `home`."""

    def __init__(self, root: Path, home: Path):
        self.root = root
        self.home = home
        self.files = list(_python_files(root))
        self._known = set(self.files)
        self._uses: dict[Path, list[Use]] = {}
        # Scripts often put some other folder of the project on the path.
        self._own_names = {part for path in self.files for part in path.with_suffix("").parts}

    @property
    def roots(self) -> list[Path]:
        """The folders from which its modules can be imported once it is installed."""
        return list(dict.fromkeys([self.home / "src", self.home, self.root]))

    def packages(self) -> list[Path]:
        """The ``__init__.py`` of each of its top-level packages."""
        found = (path for path in self.files if path.name == "__init__.py")
        return [p for p in found if p.parent.parent in self.roots and is_own_folder(p.parent)]

    def scripts_at_the_top(self) -> list[Path]:
        """The files that lie beside its README."""
        beside = (path for path in self.files if path.parent in (self.root, self.home))
        return [path for path in beside if path.name not in _NOT_STARTED and not _is_test(path)]

    def ending_in(self, ends: Iterable[str]) -> list[Path]:
        """The files that some paths from a README may mean, which may start in any folder."""
        by_name: dict[str, list[Path]] = {}
        for path in self.files:
            by_name.setdefault(path.name, []).append(path)
        found = []
        for end in ends:
            parts = tuple(part for part in end.split("/") if part not in ("", ".", ".."))
            fitting = [p for p in by_name.get(parts[-1], ()) if _overlap(p.parts, parts)]
            if fitting and parts[-1] not in _NOT_STARTED:
                found.append(min(fitting, key=lambda path: len(path.parts)))
        return list(filter(self.is_for_users, dict.fromkeys(found)))

    def is_for_users(self, path: Path) -> bool:
        """Whether a file is neither a test nor a part of another project inside this one."""
        folders = [f for f in path.parents if f not in (self.home, self.root, *self.root.parents)]
        is_apart = any(not is_own_folder(f) or has_own_requirements(f) for f in folders)
        return not (is_apart or _is_test(path))

    def module_file(self, module: str) -> Path | None:
        """The file that `python -m` would start, if it is one of the project's."""
        for root in self.roots:
            place = root.joinpath(*module.split("."))
            for path in (place / "__main__.py", place / "__init__.py", Path(f"{place}.py")):
                if path in self._known:
                    return path
        return None

    def started_by(self, entry: str) -> list[Path]:
        """The files that `run` starts with a script, a shell script, or ``-m NAME``."""
        if entry.startswith("-m "):
            return list(filter(None, [self.module_file(entry.removeprefix("-m "))]))
        if entry.endswith(".sh"):
            return self.ending_in(scripts_named_in(Path(entry)))
        return [Path(os.path.relpath(entry))] if entry else []

    def module_name(self, path: Path) -> str | None:
        """The name by which one of its files is imported, where that lies in a package."""
        for root in self.roots:
            parts = (
                path.relative_to(root).with_suffix("").parts if path.is_relative_to(root) else ()
            )
            if len(parts) > 1 and root / parts[0] / "__init__.py" in self._known:
                return ".".join(parts).removesuffix(".__init__")
        return None

    def reach(self, starts: Sequence[Path]) -> Reach:
        """Follow the imports of some files through the project's own modules."""
        found = Reach()
        # A file that only a function imports is still read, but nothing in it is needed at once.
        seen: set[tuple[Path, bool]] = set()
        todo = [(path, self._first_on_path(path), True) for path in starts]
        for path, beside, is_certain in todo:
            if (path, is_certain) in seen or (path, True) in seen:
                continue
            seen.add((path, is_certain))
            found.files[path] = None
            for use in self._uses_in(path):
                is_skipped = use.guard is Guard.SCRIPT and path not in starts
                if use.guard is Guard.TYPING or is_skipped:
                    continue
                # A script's own functions are there to be called.
                is_later = use.in_function and (path not in starts or path.name == "__init__.py")
                at_once = is_certain and not (use.is_optional or is_later)
                own = self._own_files(use, path, beside, found)
                if own is None:
                    _note(use, path, at_once, found)
                elif not use.is_optional:
                    todo += [(other, beside, at_once) for other in own]
        return found

    def _first_on_path(self, start: Path) -> Path:
        """A script's own folder is searched first. An imported package has no such folder."""
        return self.home if start.name in ("__init__.py", "__main__.py") else start.parent

    def _uses_in(self, path: Path) -> list[Use]:
        if path not in self._uses:
            is_readable = path.is_file() and path.stat().st_size <= _LARGEST
            self._uses[path] = read_uses(path.read_bytes()) if is_readable else []
        return self._uses[path]

    def _own_files(self, use: Use, importer: Path, beside: Path, found: Reach) -> list[Path] | None:
        """The files that an import runs. None where it is of another project's module."""
        parts = use.path.split(".") if use.path else []
        if use.level:
            return self._along(importer.joinpath(*[".."] * use.level), parts)
        if not (parts and self.has_module(parts[0])):
            return None
        for root in dict.fromkeys([beside, *self.roots, *beside.parents]):
            if files := self._along(root, parts):
                found.roots.add(root)
                return files
        return None

    def _along(self, root: Path, parts: Sequence[str]) -> list[Path]:
        place, found = Path(os.path.normpath(root)), []
        for part in parts:
            place = place / part
            candidates = (place / "__init__.py", Path(f"{place}.py"))
            found += [path for path in candidates if path in self._known][:1]
        return found

    def has_module(self, top: str) -> bool:
        """Whether any of its files or folders, wherever it lies, has a module's name."""
        return top in self._own_names


def _note(use: Use, path: Path, at_once: bool, found: Reach) -> None:
    found.tops.add(use.module.partition(".")[0])
    imported = Imported(use.module, "" if use.name == "*" else use.name, f"{path}:{use.line}")
    if not use.is_optional:
        found.used.append(imported)
    if at_once:
        found.needed.append(imported)


def _overlap(path: Sequence[str], named: Sequence[str]) -> bool:
    """A link to a file has more parts than its path, and a command in its folder has fewer."""
    count = min(len(path), len(named))
    return tuple(path[-count:]) == tuple(named[-count:])


def _is_test(path: Path) -> bool:
    return path.name.startswith("test_") or path.stem.endswith("_test")


def _python_files(root: Path) -> Iterator[Path]:
    """Those nearest the root first. A repository may also hold a data set of millions of files."""
    folders, count = [root], 0
    for folder in folders:
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            continue
        if any(entry.name in ("pyvenv.cfg", "conda-meta") for entry in entries):
            continue
        for entry in entries:
            if entry.name.endswith(".py"):
                yield folder / entry.name
            elif not entry.name.startswith((".", "__")) and entry.is_dir(follow_symlinks=False):
                folders.append(folder / entry.name)
        count += 1
        if count >= MAX_FOLDERS:
            return
