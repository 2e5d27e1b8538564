"""The names of projects."""

from __future__ import annotations

import re
from functools import cache


@cache
def normalize(name: str) -> str:
    """A project's name as PEP 503 spells it."""
    return re.sub(r"[-_.]+", "-", name).lower()
