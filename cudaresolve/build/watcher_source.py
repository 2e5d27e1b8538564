"""Calls a function just before a module is first imported.

This file is copied into the module of each wheel that cudaresolve makes. Those run at the start of
every Python from 3.6 on, so until that import they must do nothing but wait.
"""

import sys


class Watcher:
    """A finder that finds nothing. It only watches the names that are imported."""

    def __init__(self, modules: "tuple[str, ...]") -> None:
        self.prefixes = tuple(module + "." for module in modules)
        self.has_acted = False

    def act(self) -> None:
        """What is done, once, as one of the modules or anything inside it is imported."""
        raise NotImplementedError

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """Programs also ask whether a package is there, and that must cost them nothing."""
        if self.has_acted or not (name + ".").startswith(self.prefixes):
            return
        if "." in name or sys._getframe(2).f_globals.get("__name__") != "importlib.util":
            self.has_acted = True
            self.act()

    def invalidate_caches(self) -> None:
        """It keeps none."""
