"""What is known about packages that their bytes do not show: index_data/packages.toml."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cudaresolve import data


@dataclass(frozen=True)
class Rules:
    """Every row that applies to one release, merged. docs/database.md explains each key."""

    curated: bool = False
    must_hold: str | None = None
    cpu_below: int = 0
    feature: str | None = None
    optional: Mapping[str, str] = field(default_factory=dict)
    unused: tuple[str, ...] = ()
    unread: bool = False
    lazy: tuple[str, ...] = ()
    alternatives: str | None = None
    alternatives_fall_back: bool = False
    per_gpu: tuple[str, ...] = ()
    min_arch: int = 0
    max_arch: int | None = None
    ptx_only: Mapping[str, str] = field(default_factory=dict)
    faults: Mapping[str, str] = field(default_factory=dict)
    promised: bool = False
    cuda: int | str | None = None
    compiler: bool = False
    compilers: Mapping[str, int] = field(default_factory=dict)
    loads: tuple[str, ...] = ()
    finds_wheels: bool = False
    relies_on: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    same_cuda_minor: bool = False
    twin: str | None = None
    ancient: bool = False
    gpu_builds: tuple[str, ...] = ()
    note: str | None = None


def _table() -> dict[str, Any]:
    return data.table("packages")


def framework() -> str:
    """The project that supplies the libraries that torch extensions link."""
    return str(_table()["framework"])


@cache
def _rows(project: str) -> list[dict[str, Any]]:
    def covers(pattern: str) -> bool:
        return fnmatchcase(project, pattern) if "*" in pattern else project == pattern

    return [row for row in _table()["rule"] if any(map(covers, row["projects"]))]


def is_curated(project: str) -> bool:
    return bool(_rows(project))


@cache
def _specifier(text: str) -> SpecifierSet:
    return SpecifierSet(text, prereleases=True)


@cache
def rules_for(project: str, version: Version | None, platform: str) -> Rules:
    """With no version, only the rows that hold for every version apply."""
    merged: dict[str, Any] = {"curated": is_curated(project)}
    for row in _rows(project):
        if "versions" in row and not (version and version in _specifier(row["versions"])):
            continue
        if platform not in row.get("platforms", [platform]):
            continue
        for key in row.keys() - {"projects", "versions", "platforms", "source"}:
            value = row[key]
            if isinstance(value, list):
                value = (*merged.get(key, ()), *value)
            elif isinstance(value, dict):
                value = {**merged.get(key, {}), **value}
            merged[key] = value
    return Rules(**merged)


@cache
def plain_projects() -> frozenset[str]:
    text = (data.ROOT / "no-gpu.txt").read_text("utf-8")
    return frozenset(re.sub("#.*", "", text).split())


def need_not_be_read(project: str) -> bool:
    """Whether its files hold no GPU code, or none that could fail a lock."""
    return project in plain_projects() or any(row.get("unread") for row in _rows(project))


def cuda_in_name(name: str) -> int | None:
    """The CUDA major that a project, extra or local version names, as `cupy-cuda12x` does."""
    found = re.search(_table()["names"]["cuda"], name)
    return int(found[1]) if found else None


def other_hardware(local_version: str) -> bool:
    """Whether a local version such as `cpu` or `rocm6.2` marks a build without CUDA."""
    return bool(re.fullmatch(_table()["names"]["not_cuda"], local_version))


def is_gpu_extra(extra: str) -> bool:
    return bool(re.search(_table()["names"]["gpu_extra"], extra))
