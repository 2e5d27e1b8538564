"""The short version numbers of CUDA, PTX and glibc."""

from __future__ import annotations

from collections.abc import Iterable

MajorMinor = tuple[int, int]
"""A major and a minor number: a CUDA release, a PTX ISA version or a glibc version."""


def dotted(numbers: Iterable[int]) -> str:
    """Join numbers with dots, as in ``12.4``."""
    return ".".join(map(str, numbers))


def major_minor(text: str) -> MajorMinor:
    """Read the first two numbers of a version. A missing second one is 0."""
    major, _, rest = text.partition(".")
    return int(major), int(rest.partition(".")[0] or 0)
