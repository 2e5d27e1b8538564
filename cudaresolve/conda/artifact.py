"""One conda package file, as a channel, an environment or conda itself describes it.

The plugin imports this on every solve, so it imports next to nothing.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, NamedTuple

from cudaresolve import data

SUBDIRS = {
    "linux-x86_64": "linux-64",
    "linux-aarch64": "linux-aarch64",
    "windows-x86_64": "win-64",
    "macos-arm64": "osx-arm64",
    "macos-x86_64": "osx-64",
}
EXTENSIONS = (".conda", ".tar.bz2")

_NAME = re.compile(r"[^\s=<>!~\[]*")
_LOWEST = re.compile(r"[\s>=]*(\d+)(?:\.(\d+))?")


def table() -> dict[str, Any]:
    """The curated facts of index_data/conda.toml."""
    return data.table("conda")


@cache
def row_for(name: str) -> Mapping[str, Any]:
    """The curated row for a package, which is empty where it has none."""
    return next((row for row in table()["package"] if name in row["names"]), {})


def name_in(spec: str) -> str:
    """The package that a dependency, such as ``cudnn >=9``, is on."""
    found = _NAME.match(spec)
    return found[0] if found else ""


def marking(specs: Iterable[str]) -> list[str]:
    """The dependencies that tie a package to CUDA."""
    return [spec for spec in specs if name_in(spec) in table()["names"]["markers"]]


class Artifact(NamedTuple):
    """One conda package file."""

    name: str
    version: str
    build: str
    subdir: str
    filename: str
    url: str = ""
    sha256: str | None = None
    md5: str | None = None
    size: int | None = None
    depends: tuple[str, ...] = ()
    constrains: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, row: Mapping[str, Any]) -> Artifact:
        """From a row of repodata, a file in conda-meta, or a package's index.json."""
        name, version, build = str(row["name"]), str(row["version"]), str(row["build"])
        return cls(
            name,
            version,
            build,
            row.get("subdir") or "",
            row.get("fn") or f"{name}-{version}-{build}.conda",
            row.get("url") or "",
            row.get("sha256"),
            row.get("md5"),
            row.get("size"),
            tuple(map(str, row.get("depends") or ())),
            tuple(map(str, row.get("constrains") or ())),
        )

    @classmethod
    def at(cls, url: str) -> Artifact | None:
        """What a package's address alone says of it."""
        from urllib.parse import unquote

        *_, subdir, filename = ["", *map(unquote, url.split("/"))]
        parts = re.fullmatch(r"(.+)-([^-]+)-([^-]+)\.(?:conda|tar\.bz2)", filename)
        return cls(parts[1], parts[2], parts[3], subdir, filename, url) if parts else None

    def __str__(self) -> str:
        return f"{self.name} {self.version} ({self.build})"

    def needs(self, name: str) -> bool:
        """Whether it depends directly on this package."""
        return name in map(name_in, self.depends)

    @property
    def cuda_ties(self) -> list[str]:
        """Many packages merely constrain CUDA, so that counts only for those that are curated."""
        own = [f"{self.name} {self.version}"]
        return marking([*own, *self.depends, *(self.constrains if row_for(self.name) else ())])

    @property
    def cuda(self) -> tuple[int, int] | None:
        """The CUDA release that it is published for. Its minor may be 0 for "any of that major"."""
        if found := re.search(table()["names"]["cuda_build"], self.build):
            return int(found[1]), int(found[2])
        bounds = (_LOWEST.match(spec, len(name_in(spec))) for spec in self.cuda_ties)
        return max(((int(b[1]), int(b[2] or 0)) for b in bounds if b), default=None)

    @property
    def is_cuda_build(self) -> bool:
        """Whether its name, build string or dependencies tie it to CUDA."""
        library = row_for(self.name).get("like", "").startswith(table()["names"]["vendor_prefix"])
        return bool(library or self.cuda_ties or self.cuda)

    @property
    def has_no_code(self) -> bool:
        """Whether it holds nothing that a program loads, and so need not be read."""
        return any(fnmatchcase(self.name, pattern) for pattern in table()["names"]["no_code"])

    @property
    def holder(self) -> str | None:
        """The package that holds its kernels, where that is another."""
        name: str | None = row_for(self.name).get("kernels_in")
        return name if name and any(name_in(d).startswith(name) for d in self.depends) else None

    @property
    def release(self) -> tuple[object, ...]:
        """Builds that share this are compiled for the same GPUs."""
        return self.name, self.version, self.subdir, self.cuda
