"""Where a run gets its packages from, and what it may fetch."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

from cudaresolve.index.pip_config import PipConfig, read_pip_config
from cudaresolve.index.settings import IndexOptions
from cudaresolve.index.vendors.rows import Row
from cudaresolve.net.budget import DEFAULT_BUDGET
from cudaresolve.text import is_true


def _vendors_allowed() -> bool:
    """The variable speaks for a whole machine, so it binds callers of the API too."""
    return not is_true(os.environ.get("CUDARESOLVE_NO_VENDOR_INDEXES", ""))


@dataclass(frozen=True)
class Settings:
    """Where packages come from, and what a run may fetch."""

    index: IndexOptions = field(default_factory=IndexOptions)
    offline: bool = False
    cache_dir: Path | None = None
    max_download: int = DEFAULT_BUDGET
    """How many bytes may be downloaded in order to judge packages or to build them."""
    vendor_indexes: bool = field(default_factory=_vendors_allowed)
    mirrors: tuple[tuple[str, str], ...] = ()
    """Pairs of a vendor source's name and the URL to use for it. ``all`` names every source."""
    sources: tuple[Row, ...] = ()
    """The user's own vendor sources."""
    third_parties: tuple[str, ...] = ()
    """The indexes of others' rebuilds that may be used, by name."""
    prefix: Path | None = None
    """The environment whose own pip.conf counts. None stands for the active one."""
    python: Path | None = None
    """The interpreter that is being installed for. It runs the builds that tell requirements."""

    def pip(self) -> PipConfig:
        """What pip's configuration says in that environment."""
        return read_pip_config(self.prefix)
