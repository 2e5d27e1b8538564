"""What a local version, such as ``cu12torch2.8cxx11abitrue``, says about its build."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cudaresolve import data
from cudaresolve.versions import MajorMinor

_VARIANT = re.compile(r"cu(\d{1,2})(\d)")


class Tag(NamedTuple):
    """The build of torch that a wheel's label ties it to."""

    cuda: tuple[int, ...] = ()
    """A major version, with its minor where the tag has one."""
    exact: bool = False
    """Whether torch must have the same minor version of CUDA."""
    torch: MajorMinor | None = None
    cxx11_abi: bool | None = None


def variant_cuda(variant: str) -> MajorMinor | None:
    """The CUDA release of a variant such as ``cu126``. None for ``cpu`` and the like."""
    found = _VARIANT.fullmatch(variant)
    return (int(found[1]), int(found[2])) if found else None


def variant_name(cuda: tuple[int, ...]) -> str:
    """The variant, such as ``cu126``, for a CUDA version."""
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
    """Read a local version by the patterns in index_data/sources.toml."""
    if not local:
        return Tag()
    for row in data.table("sources")["tag"]:
        if found := re.fullmatch(row["pattern"], local):
            part = found.groupdict().get
            return Tag(
                _cuda(part("cuda") or ""),
                row.get("exact", False),
                (int(found["major"]), int(found["minor"])) if part("major") else None,
                part("abi") == "true" if part("abi") else None,
            )
    return Tag()


class Layout(NamedTuple):
    """The files and the C++ ABI of a build of torch, from index_data/declared.toml."""

    torch: list[str]
    cuda: list[str]
    split: Iterable[str] = ()
    bundles: bool = False
    """Whether it is known to hold NVIDIA's libraries, and so requires no wheels of them."""
    cxx11_abi: bool | None = None


@cache
def layout(version: Version, toolkit: tuple[int, ...] | None, platform: str) -> Layout:
    """What is declared of the torch with this version and CUDA release."""
    merged: dict[str, Any] = {}
    variant = variant_name(toolkit or ())
    for row in data.table("declared")["layout"]:
        if (
            Version(version.base_version) in SpecifierSet(row.get("versions", ""))
            and platform in row.get("platforms", [platform])
            and variant in row.get("variants", [variant])
        ):
            merged.update({key: row[key] for key in row.keys() & set(Layout._fields)})
    return Layout(**merged)


@cache
def known_variants() -> list[str]:
    """The CUDA variants that torch has been published in."""
    return sorted({row["variant"] for row in data.table("declared")["builds"]})
