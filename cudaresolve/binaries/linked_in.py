"""Telling the modules of a library of NVIDIA's that was linked in from a binary's own."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from cudaresolve import data


class Linkable(NamedTuple):
    """One row of the `linked_in` table of index_data/libraries.toml."""

    name: str
    title: str
    signs: list[bytes]
    """Texts of which its host code holds at least one."""
    kernels: re.Pattern[bytes]
    """Finds the name of one of its kernels in a cubin."""
    feature: str | None
    """What is lost without it, where its holder works all the same."""


@cache
def linkable() -> list[Linkable]:
    """The libraries that are looked for. A module belongs to the first whose kernels it has."""
    rows = []
    for row in data.table("libraries")["linked_in"]:
        kernels = re.compile(rf"\.text\.{row['kernels']}".encode())
        signs = [sign.encode() for sign in row["signs"]]
        rows.append(Linkable(row["name"], row["title"], signs, kernels, row.get("feature")))
    return rows


def maker_of(cubin: bytes, suspects: Collection[str]) -> str:
    """The one of these libraries that a cubin comes from, or else an empty name."""
    for library in linkable():
        if library.name in suspects and library.kernels.search(cubin):
            return library.name
    return ""
