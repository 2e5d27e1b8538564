"""What a local version, such as ``cu12torch2.8cxx11abitrue``, says about its build."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from cudaresolve import data
from cudaresolve.binaries.facts import Release

_VARIANT = re.compile(r"cu(\d{1,2})(\d)")


class Tag(NamedTuple):
    cuda: tuple[int, ...] = ()
    """A major version, with its minor where the tag has one."""
    exact: bool = False
    """Whether torch must have the same minor version of CUDA."""
    torch: Release | None = None
    cxx11_abi: bool | None = None


def variant_cuda(variant: str) -> Release | None:
    """The CUDA release of a variant such as ``cu126``. None for ``cpu`` and the like."""
    found = _VARIANT.fullmatch(variant)
    return (int(found[1]), int(found[2])) if found else None


def variant_name(cuda: tuple[int, ...]) -> str:
    return "cu" + "".join(map(str, cuda))


def unlabelled(specifier: object) -> str:
    """A range with its local versions taken out: ``==2.1.0+cu118`` becomes ``==2.1.0``."""
    return re.sub(r"\+[^,]*", "", str(specifier))


def _cuda(text: str) -> tuple[int, ...]:
    if "." in text or (len(text) == 2 and text.startswith("1")):
        return tuple(map(int, text.split(".")))
    return variant_cuda(f"cu{text}") or ()


@cache
def read_tag(local: str | None) -> Tag:
    for row in data.table("sources")["tag"] if local else ():
        if found := re.fullmatch(row["pattern"], local or ""):
            part = found.groupdict().get
            return Tag(
                _cuda(part("cuda") or ""),
                row.get("exact", False),
                (int(found["major"]), int(found["minor"])) if part("major") else None,
                part("abi") == "true" if part("abi") else None,
            )
    return Tag()
