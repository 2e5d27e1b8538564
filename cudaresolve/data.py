"""Access to index_data/: the curated rules and the measurements that ship with the package."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent
# A wheel holds the folder inside the package; a checkout holds it beside the package.
ROOT = (_PACKAGE if (_PACKAGE / "index_data").is_dir() else _PACKAGE.parent) / "index_data"


def parse_toml(text: str) -> dict[str, Any]:
    """Parse TOML, or raise ValueError."""
    import tomllib

    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


@cache
def table(name: str) -> dict[str, Any]:
    """The contents of index_data/NAME.toml."""
    return parse_toml((ROOT / f"{name}.toml").read_text("utf-8"))
