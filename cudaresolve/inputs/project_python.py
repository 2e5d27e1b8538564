"""The Pythons that a project allows, and the one that its .python-version names."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cudaresolve.dependencies import allows_python
from cudaresolve.errors import InputError
from cudaresolve.files import read_text
from cudaresolve.target import machine
from cudaresolve.target.host import Host
from cudaresolve.versions import dotted

_PINNED = re.compile(r"(?:c?python[@-]?)?(3\.\d+(?:\.\d+)?)(t|\+freethreaded)?(?:-[\w-]+)?")
_MINORS = range(6, 30)
_PATCHES = range(40)


class ProjectPython(NamedTuple):
    """What a project says of its Python. By default it says nothing."""

    ranges: tuple[str, ...] = ()
    """The project allows a version that is in any of these."""
    file: str = ""
    folders: Sequence[Path] = ()
    """Where its .python-version may be, nearest first."""

    def _allows(self, version: str) -> bool:
        """A series is allowed where any of its releases is."""
        every = [version] if version.count(".") > 1 else [f"{version}.{n}" for n in _PATCHES]
        return any(allows_python(one, v) for one in self.ranges or ("",) for v in every)

    def minors(self) -> list[int]:
        """The minor numbers of the series that it allows."""
        return [minor for minor in _MINORS if self._allows(f"3.{minor}")]

    def pinned(self) -> str | None:
        """The version that its .python-version names."""
        paths = (folder / ".python-version" for folder in self.folders)
        if not (path := next((path for path in paths if path.is_file()), None)):
            return None
        words = re.sub("#.*", "", read_text(path)).split()
        if not words or words[0] == "system":
            return None
        if not (found := _PINNED.fullmatch(words[0])):
            raise InputError(
                f"{path} names {words[0][:40]!r}, which is not a version of CPython",
                hints=["pass --python-version, such as 3.12"],
            )
        return found[1] + ("t" if found[2] else "")

    def default(self) -> str | None:
        """The Python to lock for where none is declared. None stands for the active one."""
        if (pinned := self.pinned()) or not self.ranges:
            return pinned
        active = machine.python_version(machine.active_python()).rstrip("t")
        if self._allows(active):
            return None
        allowed = self.minors()
        own = int(active.split(".")[1])
        return f"3.{min(allowed, key=lambda minor: abs(minor - own))}" if allowed else None

    def check(self, host: Host) -> None:
        """Refuse a host whose Python the project does not allow."""
        if not self._allows(dotted(host.python)):
            raise InputError(
                f"{self.file} requires Python {' or '.join(self.ranges)},"
                f" but the target has {host.python_label}",
                hints=["choose a Python that it allows, or widen that range"],
            )
