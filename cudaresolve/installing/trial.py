"""An environment beside the user's, in which a change is tried before it is made.

It holds the new packages themselves, and links to those of the user's that stay. When it has been
proved, its files move into the user's environment, so that what runs there is what was tried.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from cudaresolve.audit.installed import receipt
from cudaresolve.audit.installed.distributions import (
    LIBRARY_NAME,
    Distribution,
    Listing,
    distributions_in,
    list_distributions,
)
from cudaresolve.audit.installed.environment import Environment, root_of, site_folders
from cudaresolve.installing import journal
from cudaresolve.installing.environments import make_virtual
from cudaresolve.installing.overlay import Links, merging_moves

_LARGEST_SCRIPT = 1 << 20


class Trial:
    """The environment `home` as it would be after some changes, kept in `folder`.

    Where conda's packages change too, `base` is an environment that has the new ones.
    """

    def __init__(
        self, home: Environment, listing: Listing, folder: Path, base: Environment | None = None
    ):
        self.home = home
        self.folder = folder
        self._base = base or home
        self._copies = [*listing.distributions, *listing.hidden]
        self.original = {one.name: one for one in listing.distributions}
        """What the user's environment holds."""
        self.staged: dict[str, Distribution] = {}
        """The new packages."""
        self.leaving: set[str] = set()
        """The user's packages that are removed or replaced."""

        assert self._base.python
        own = make_virtual(self._base.python, folder / "env")
        self._site = own.own[0]
        others = [place for place in self._base.folders if place not in self._base.own]
        self._frame = {path for path in own.prefix.rglob("*") if not path.is_dir()}
        self._frame.update(path for path in own.prefix.iterdir() if path.is_symlink())
        self._frame.add(self._share(others))
        self.environment = replace(own, folders=(self._site, *others))
        self._links = self._link()

    def _share(self, folders: Iterable[Path]) -> Path:
        """Put the packages that the environment sees, and does not own, on the trial's path."""
        shared = [str(folder) for folder in folders if folder.name.endswith("-packages")]
        path = self._site / "~shared.pth"  # These files are read in the order of their names.
        path.write_text("".join(f"import site; site.addsitedir({p!a})\n" for p in shared), "ascii")
        return path

    def listing(self) -> Listing:
        """What it holds now."""
        return list_distributions(self.environment)

    def installed(self) -> dict[str, Distribution]:
        """What it holds now, by project."""
        return {one.name: one for one in self.listing().distributions}

    def has(self, name: str) -> bool:
        """Whether a project is in it, as a new package or as one of the user's."""
        return name in self.staged or (name in self.original and name not in self.leaving)

    def as_at_home(self, text: str) -> str:
        """A message from the trial, with the paths that the user knows."""
        text = text.replace(str(self._site), str(self.home.own[0]))
        return text.replace(str(self.environment.prefix), str(self.home.root))

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Last while packages are added, dropped or restored. It shows the result afterwards."""
        self._links.remove()
        yield
        self._links = self._link()

    def add(self, prefix: Path, unless_there: Collection[str] = ()) -> None:
        """Take in the packages that an installer has put under `prefix`."""
        sites = site_folders(prefix)
        for site in sites:
            for new in list(distributions_in(site)):
                if new.name in unless_there and self.has(new.name):
                    journal.delete(new.locations(), prefix)
                else:
                    self.drop(new.name)
            self._merge(site, self._site)
        for root in set(map(root_of, sites)):
            self._merge(root, self.environment.prefix, [root / ".lock", *sites])
        self.staged = {one.name: one for one in distributions_in(self._site)}

    def _merge(self, source: Path, place: Path, passed_over: Collection[Path] = ()) -> None:
        for origin, target in list(merging_moves(source, place, passed_over)):
            if target not in self._frame:
                target.unlink(missing_ok=True)
                journal.move(origin, target)

    def drop(self, name: str) -> None:
        """Take a project out, whether it is new or the user's."""
        self.restore(name)
        if name in self.original:
            self.leaving.add(name)

    def restore(self, name: str) -> None:
        """Have a project as the user has it, or not at all."""
        self.leaving.discard(name)
        if one := self.staged.pop(name, None):
            journal.delete(_only_in([one], self.staged.values()), self.environment.prefix)

    def _leaving_files(self) -> set[Path]:
        """Nothing outside the environment's own folders is touched, whatever a RECORD lists."""
        own = [one for one in self._copies if one.root in self.home.own]
        leaving = [one for one in own if one.name in self.leaving]
        staying = [one for one in own if one.name not in self.leaving]
        roots = tuple(f"{root_of(site)}{os.sep}" for site in self.home.own)
        return {path for path in _only_in(leaving, staying) if str(path).startswith(roots)}

    def _link(self) -> Links:
        home, base = self.home, self._base
        hidden = self._leaving_files() | {home.root / receipt.FOLDER, *base.own}
        libraries: list[Path] = []
        for one in self._copies:
            if one.installer != "conda":  # Those look for their libraries in the real prefix.
                libraries += (f.location for f in one.files.values() if LIBRARY_NAME.search(f.path))
            elif base is not home:
                hidden.update(one.locations())
        links = Links(hidden, libraries)
        links.show(list(dict.fromkeys([*home.own, *base.own])), self._site)
        if base.is_virtual or base.is_conda:
            links.show([base.prefix], self.environment.prefix)
        return links

    def commit(self, change: journal.Journal) -> None:
        """Move the result into the user's environment. The trial cannot be used afterwards."""
        self._links.remove()
        self._rewrite_scripts()
        for one in self.staged.values():
            # `doctor` hashes any file that has changed since its RECORD, and a move is a change.
            os.utime(one.root / str(one.info) / "RECORD")
        change.take_out(self._leaving_files())
        prefix = self.environment.prefix
        moves = list(merging_moves(self._site, self.home.own[0], self._frame))
        moves += merging_moves(prefix, self.home.root, {self._site, *self._frame})
        change.bring_in([move for move in moves if not _is_empty_folder(move[0])])

    def _rewrite_scripts(self) -> None:
        """A script names its interpreter, which for the proof had to be the trial's."""
        old, new = (os.fsencode(str(one.python)) for one in (self.environment, self.home))
        for one in self.staged.values():
            for path in one.locations():
                if path.parent.name != "bin" or self._site in path.parents or not path.is_file():
                    continue
                if path.stat().st_size < _LARGEST_SCRIPT and old in (script := path.read_bytes()):
                    # The file may be a hard link into an installer's cache.
                    copy = self.folder / "script"
                    copy.write_bytes(script.replace(old, new))
                    shutil.copymode(path, copy)
                    copy.replace(path)

    @property
    def final_folders(self) -> Mapping[Path, Path]:
        """Where the packages of its folder will be."""
        return {self._site: self.home.own[0]}


def _only_in(these: Collection[Distribution], others: Iterable[Distribution]) -> set[Path]:
    """The files of some packages, less those that others have too, as in a shared namespace."""
    files = {path for one in these for path in one.locations()}
    tops = {top for one in these for top in one.tops} - {"..", "__pycache__"}
    for other in others:
        if other.tops & tops:
            files.difference_update(other.locations())
    return files


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and not any(names for _, _, names in os.walk(path))
