"""Loads CUDA libraries from NVIDIA's wheels when a package that needs them is imported.

It also lends another wheel's copy of a library that the system lacks, and finds a renamed module
by its old name. cudaresolve copies this file into a small wheel, and fills in the tables below.
"""

import sys

from cudaresolve.build.watcher_source import Watcher

PACKAGES = ()  # type: tuple[str, ...]
LIBRARIES = ()  # type: tuple[str, ...]
LENDERS = ()  # type: tuple[str, ...]
BORROWED = ()  # type: tuple[str, ...]
SYSTEM_COPIES = ()  # type: tuple[str, ...]
VARIABLES = ()  # type: tuple[tuple[str, str], ...]
RENAMED = ()  # type: tuple[tuple[str, str], ...]


class Loader(Watcher):
    """Loads the libraries as one of the packages is imported."""

    def act(self) -> None:
        """The handles are kept for as long as the process lives."""
        set_variables()
        self.handles = [load(library) for library in LIBRARIES]
        if BORROWED and not any(map(is_on_system, SYSTEM_COPIES)):
            import_lenders()
            self.handles += [load(library) for library in BORROWED]


class OldNames:
    """The last finder, which is asked only for a module that no other has found."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        """The renamed module's own file, under the name that it had."""
        new_name = dict(RENAMED).get(name)
        if not new_name:
            return None
        from importlib import util

        found = util.find_spec(new_name)
        return found and util.spec_from_file_location(name, found.origin)

    def invalidate_caches(self) -> None:
        """It keeps none."""


def set_variables() -> None:
    """Some packages take a folder's name from a variable alone. The user's own value stands."""
    import os

    for name, value in VARIABLES:
        os.environ.setdefault(name, value.format(os.path.dirname(os.path.abspath(__file__))))


def is_on_system(name: str) -> bool:
    """Whether a library loads by its bare name."""
    import ctypes

    try:
        return bool(ctypes.CDLL(name))
    except OSError:
        return False


def import_lenders() -> None:
    """A wheel's bundled libraries find each other only when its own extension loads them."""
    from contextlib import suppress
    from importlib import import_module

    for name in LENDERS:
        with suppress(ImportError):
            import_module(name)


def load(library: str) -> object:
    """Whoever asks for a library by name later gets the copy that is loaded."""
    import ctypes
    import os

    for folder in sys.path:
        path = os.path.join(os.path.abspath(folder), *library.split("/"))
        if os.path.exists(path):
            try:
                return ctypes.CDLL(path)
            except OSError:
                break  # The package itself will say what it lacks, if it comes to need it.
    return None


if LIBRARIES or BORROWED:
    sys.meta_path.insert(0, Loader(PACKAGES))
if RENAMED:
    sys.meta_path.append(OldNames())  # type: ignore[arg-type]  # ModuleSpec is slow to import.
