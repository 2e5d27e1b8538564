"""What packages' bytes do not show, from packages.toml and neighbours.toml."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cudaresolve import data

_ROW_KEYS = {"projects", "versions", "platforms", "source", "why", "requires", "limits", "beside"}
_REMARKS = {"borrows", "builds_without_cuda", "compiles", "cpu_builds_work", "note", "torch_family"}
_NOT_ABOUT_KERNELS = _ROW_KEYS | _REMARKS


class Bound(NamedTuple):
    """A requirement that a package's metadata leaves out."""

    text: str
    why: str = ""
    adds: bool = False
    """Whether it brings the other project in. Otherwise it binds only one that is there anyway."""
    optional: bool = False
    """Whether `--resolution newest` does without it."""
    beside: str | None = None
    """If set, it holds only where some third project is there in this range."""
    imports: str | None = None
    """The renamed module that the bound is for. A loader can supply that in the bound's place."""


@dataclass(frozen=True)
class Rules:
    """Every row that applies to one release, merged. docs/data.md explains each key."""

    curated: bool = False
    must_hold: str | None = None
    cpu_below: int = 0
    cpu_builds_work: bool = False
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
    bounds: tuple[Bound, ...] = ()
    binding_extra: str | None = None
    same_version: tuple[str, ...] = ()
    same_cuda_minor: bool = False
    twin: str | None = None
    ancient: bool = False
    gpu_builds: tuple[str, ...] = ()
    lacks_extras: tuple[str, ...] = ()
    borrows: Mapping[str, Any] = field(default_factory=dict)
    renamed: Mapping[str, str] = field(default_factory=dict)
    note: str | None = None
    advice: str | None = None
    placeholder: bool = False
    torch_family: bool = False
    extension: bool = False
    opener: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    builds_without_cuda: bool = False
    compiles: bool | None = None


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


@cache
def _neighbour_rows() -> dict[str, list[dict[str, Any]]]:
    by_project: dict[str, list[dict[str, Any]]] = {}
    for row in data.table("neighbours")["rule"]:
        for project in row["projects"]:
            by_project.setdefault(project, []).append(row)
    return by_project


def is_curated(project: str) -> bool:
    """Whether someone has looked at what this project's GPU code is for."""
    return any(row.keys() - _NOT_ABOUT_KERNELS for row in _rows(project))


def holds_for(row: Mapping[str, Any], version: Version | None, platform: str) -> bool:
    """Whether a row is about this release. With no version, it must be about every release."""
    if "versions" in row and not (version and version in _specifier(row["versions"])):
        return False
    return platform in row.get("platforms", [platform])


def _bounds(row: Mapping[str, Any], optional: bool) -> list[Bound]:
    why, beside = row.get("why", ""), row.get("beside")
    added = [Bound(text, why, True, optional, beside) for text in row.get("requires", ())]
    limits, imports = row.get("limits", ()), row.get("imports")
    return added + [Bound(text, why, False, optional, imports=imports) for text in limits]


@cache
def _specifier(text: str) -> SpecifierSet:
    return SpecifierSet(text, prereleases=True)


@cache
def rules_for(project: str, version: Version | None, platform: str) -> Rules:
    """The rules for one release. With no version, only those that hold for every version."""
    merged: dict[str, Any] = {"curated": is_curated(project)}
    bounds = []
    for row in (row for row in _rows(project) if holds_for(row, version, platform)):
        bounds += _bounds(row, optional=False)
        for key in row.keys() - _ROW_KEYS:
            value = row[key]
            if isinstance(value, list):
                value = (*merged.get(key, ()), *value)
            elif isinstance(value, dict):
                value = {**merged.get(key, {}), **value}
            merged[key] = value
    for row in _neighbour_rows().get(project, ()) if version else ():
        if holds_for(row, version, platform):
            bounds += _bounds(row, optional=True)
    return Rules(**merged, bounds=tuple(bounds))


def is_unread(project: str) -> bool:
    """Whether a rule says that nothing in its published files could fail a lock."""
    return any(row.get("unread") for row in _rows(project))


def has_gpu_builds(project: str) -> bool:
    """Whether some release of it gets its GPU code only from an extra, or under another name."""
    return any("gpu_builds" in row for row in _rows(project))


def cuda_in_name(name: str) -> int | None:
    """The CUDA major that a project, extra or local version names, as `cupy-cuda12x` does."""
    found = re.search(_table()["names"]["cuda"], name)
    return int(found[1]) if found else None


def other_hardware(local_version: str) -> bool:
    """Whether a local version such as `cpu` or `rocm6.2` marks a build without CUDA."""
    return bool(re.fullmatch(_table()["names"]["not_cuda"], local_version))


def is_gpu_extra(extra: str) -> bool:
    """Whether an extra's name says that it brings GPU support."""
    return bool(re.search(_table()["names"]["gpu_extra"], extra))
