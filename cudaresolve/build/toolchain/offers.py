"""The toolkits that can be fetched. They are pinned by hash, so choosing needs no network."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from functools import cache
from typing import NamedTuple

from cudaresolve import data
from cudaresolve.build.toolchain.plan import BuildPlan
from cudaresolve.target.model import Target
from cudaresolve.versions import MajorMinor, dotted, major_minor

PINS = data.ROOT / "toolkits.txt"
COMPILER = "gcc"


class PinnedFile(NamedTuple):
    """One conda package, by its path within the channel."""

    path: str
    size: int
    sha256: str


class Offer(NamedTuple):
    """One whole toolkit, and a host compiler for machines whose own it does not accept."""

    release: MajorMinor
    toolkit: tuple[PinnedFile, ...]
    compiler: tuple[PinnedFile, ...]

    def __str__(self) -> str:
        return f"CUDA {dotted(self.release)} from {channel()}"

    @property
    def sha256(self) -> str:
        """The digest of all of its files."""
        return digest((*self.toolkit, *self.compiler))


def channel() -> str:
    """The name of the conda channel that holds the files."""
    return str(data.table("toolchain")["fetched"]["channel"])


def digest(files: tuple[PinnedFile, ...]) -> str:
    """One hash that stands for the hashes of some files."""
    return hashlib.sha256(" ".join(sorted(file.sha256 for file in files)).encode()).hexdigest()


@cache
def pinned() -> dict[tuple[str, str], tuple[PinnedFile, ...]]:
    """Each set of files, by its platform and its CUDA release or `COMPILER`."""
    sets = defaultdict(list)
    for line in PINS.read_text("utf-8").splitlines():
        if not line.startswith("#"):
            platform, name, path, size, sha256 = line.split()
            sets[platform, name].append(PinnedFile(path, int(size), sha256))
    return {key: tuple(files) for key, files in sets.items()}


def releases(platform: str) -> list[MajorMinor]:
    """The CUDA releases that can be fetched for a platform, oldest first."""
    return sorted(major_minor(name) for on, name in pinned() if on == platform and name != COMPILER)


def offer_for(target: Target, plan: BuildPlan) -> Offer | None:
    """The toolkit nearest to the one that a plan wants, if any suits it."""
    platform = target.host.platform
    suitable = [release for release in releases(platform) if plan.first <= release <= plan.last]
    if not suitable:
        return None
    best = max((release for release in suitable if release <= plan.wanted), default=suitable[0])
    return Offer(best, pinned()[platform, dotted(best)], pinned()[platform, COMPILER])
