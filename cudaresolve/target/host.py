"""The Python and operating system that a lock is for: its wheel tags and marker values."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from cudaresolve.versions import MajorMinor, dotted

PLATFORMS = ("linux-x86_64", "linux-aarch64", "windows-x86_64")
"""The platforms that CUDA runs on."""
MACS = ("macos-arm64", "macos-x86_64")
DEFAULT_MACOS = (14, 0)
_SYSTEMS = {
    "linux": ("Linux", "linux"),
    "windows": ("Windows", "win32"),
    "macos": ("Darwin", "darwin"),
}
_LEGACY = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}
_LINUX_TAG = re.compile(r"(?:manylinux_(\d+)_(\d+)|(manylinux\d+)|linux)_(x86_64|aarch64)")


def platform_of(tag: str) -> str | None:
    """The platform that a wheel's tags are for: one of `PLATFORMS`, a Mac, ``any``, or None."""
    first = tag.rpartition("-")[2].partition(".")[0]
    if linux := _LINUX_TAG.fullmatch(first):
        return f"linux-{linux[4]}"
    if mac := re.fullmatch(r"macosx_\d+_\d+_(\w+)", first):
        return f"macos-{mac[1]}"
    return {"any": "any", "win_amd64": "windows-x86_64"}.get(first)


def glibc_of(tag: str) -> MajorMinor | None:
    """The oldest glibc that a wheel's tags allow."""
    found = filter(None, map(_LINUX_TAG.fullmatch, tag.rpartition("-")[2].split(".")))
    floors = ((int(m[1]), int(m[2])) if m[1] else _LEGACY.get(m[3]) for m in found)
    return min(filter(None, floors), default=None)


@dataclass(frozen=True)
class Host:
    """A Python on an operating system."""

    python: tuple[int, ...]
    """Two numbers or three. With two, the lock holds for the series from its first release."""
    platform: str
    glibc: MajorMinor | None = None
    free_threaded: bool = False
    macos: MajorMinor = DEFAULT_MACOS
    has_own_libstdcxx: bool = field(default=False, repr=False)
    """True in a conda environment, whose C++ library is newer than the system's."""

    def __str__(self) -> str:
        glibc = f", glibc {dotted(self.glibc)}" if self.glibc else ""
        return f"Python {self.python_label}, {self.platform}{glibc}"

    @property
    def python_label(self) -> str:
        """The version as `--python-version` takes it."""
        return dotted(self.python) + ("t" if self.free_threaded else "")

    @property
    def is_windows(self) -> bool:
        """Whether the system is Windows."""
        return self.platform.startswith("windows")

    @property
    def is_mac(self) -> bool:
        """Whether the system is macOS, which has no CUDA."""
        return self.platform in MACS

    @cached_property
    def markers(self) -> dict[str, str]:
        """The values against which requirements' markers are evaluated."""
        system, sys_platform = _SYSTEMS[self.platform.partition("-")[0]]
        full = dotted((*self.python, 0)[:3])
        windows = self.is_windows
        return {
            "implementation_name": "cpython",
            "implementation_version": full,
            "os_name": "nt" if windows else "posix",
            "platform_machine": "AMD64" if windows else self.platform.partition("-")[2],
            "platform_python_implementation": "CPython",
            "platform_release": "",
            "platform_system": system,
            "platform_version": "",
            "python_full_version": full,
            "python_version": dotted(self.python[:2]),
            "sys_platform": sys_platform,
        }

    def _platform_tags(self) -> Iterator[str]:
        from packaging import tags

        machine = self.platform.partition("-")[2]
        if not self.glibc:
            yield from tags.mac_platforms(self.macos, machine) if self.is_mac else ["win_amd64"]
            return
        for minor in range(self.glibc[1], 4, -1):
            yield f"manylinux_2_{minor}_{machine}"
            yield from (f"{name}_{machine}" for name, at in _LEGACY.items() if at == (2, minor))
        yield f"linux_{machine}"

    @cached_property
    def _ranks(self) -> dict[str, int]:
        from packaging import tags

        python, platforms = self.python[:2], list(self._platform_tags())
        name = f"cp{python[0]}{python[1]}"
        abi = name + ("t" if self.free_threaded else "m" if python < (3, 8) else "")
        ordered = [
            *tags.cpython_tags(python, [abi], platforms),
            *tags.compatible_tags(python, name, platforms),
        ]
        return {str(tag): rank for rank, tag in reversed(list(enumerate(ordered)))}

    @cached_property
    def _ranked(self) -> dict[str, int | None]:
        return {}

    def rank(self, tag: str) -> int | None:
        """Where pip would rank a wheel with these tags, lowest first. None if it does not fit."""
        if tag not in self._ranked:
            pythons, abis, platforms = (part.split(".") for part in tag.lower().split("-"))
            names = (f"{p}-{a}-{s}" for p in pythons for a in abis for s in platforms)
            ranks = (self._ranks[name] for name in names if name in self._ranks)
            self._ranked[tag] = min(ranks, default=None)
        return self._ranked[tag]
