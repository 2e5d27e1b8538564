"""What packages' bytes do not show, from packages.toml and neighbours.toml."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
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
class Quirks:
    """Ways of behaving that one project each is known for. Any other has the defaults."""

    alternatives: str | None = None
    """bitsandbytes has a library for each CUDA release, and loads that of torch's."""
    alternatives_fall_back: bool = False
    same_cuda_minor: bool = False
    """torchaudio refuses a torch of another minor CUDA version."""
    faults: Mapping[str, str] = field(default_factory=dict)
    """xformers picks the wrong kernels on some GPUs."""
    ptx_only: Mapping[str, str] = field(default_factory=dict)
    """vLLM's wheels are large, so a driver that they are known to refuse saves reading them."""
    binding_extra: str | None = None
    """JAX's plugin checks the versions in an extra, whether or not that was asked for."""
    lacks_extras: tuple[str, ...] = ()
    """Old releases of JAX have no extra for CUDA."""
    opener: str | None = None
    """TensorFlow opens CUDA's libraries by the search path of one of its own."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Old releases of TensorFlow take libdevice's folder from a variable alone."""
    cpu_builds_work: bool = False
    """torchcodec's CPU builds are meant for use beside a GPU."""
    borrows: Mapping[str, Any] = field(default_factory=dict)
    """torchcodec can use the FFmpeg in PyAV's wheel."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """torchvision renamed a module that others still import."""


@dataclass(frozen=True)
class Rules:
    """Every row that applies to one release, merged. index_data/README.md explains each key."""

    curated: bool = False

    # Which of its code counts.
    must_hold: str | None = None
    cpu_below: int = 0
    placeholder: bool = False
    feature: str | None = None
    optional: Mapping[str, str] = field(default_factory=dict)
    unused: tuple[str, ...] = ()
    per_gpu: tuple[str, ...] = ()
    builds_without_cuda: bool = False
    compiles: bool | None = None

    # GPUs and drivers.
    min_arch: int = 0
    max_arch: int | None = None
    promised: bool = False
    cuda: int | str | None = None
    compiler: bool = False
    compilers: Mapping[str, int] = field(default_factory=dict)

    # CUDA's libraries, and other packages.
    loads: tuple[str, ...] = ()
    finds_wheels: bool = False
    relies_on: tuple[str, ...] = ()
    bounds: tuple[Bound, ...] = ()
    provides: str | None = None
    torch_family: bool = False
    extension: bool = False

    # Choosing and telling.
    ancient: bool = False
    gpu_builds: tuple[str, ...] = ()
    note: str | None = None
    advice: str | None = None

    quirks: Quirks = Quirks()


_QUIRKS = {quirk.name for quirk in fields(Quirks)}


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
    values: dict[str, Any] = {}
    bounds = []
    for row in _rows(project):
        if holds_for(row, version, platform):
            bounds += _bounds(row, optional=False)
            _merge(row, values)
    if version:
        for row in _neighbour_rows().get(project, ()):
            if holds_for(row, version, platform):
                bounds += _bounds(row, optional=True)
    for name in values.pop("same_version", ()):
        if version:
            bounds.append(
                Bound(f"{name}=={version.public}", "it checks that the two have one version")
            )
    values.pop("unread", None)  # That is about the project as a whole.
    quirks = Quirks(**{key: values.pop(key) for key in _QUIRKS & values.keys()})
    return Rules(**values, curated=is_curated(project), bounds=tuple(bounds), quirks=quirks)


def _merge(row: Mapping[str, Any], values: dict[str, Any]) -> None:
    """Lists and tables add up, and any other value replaces an earlier row's."""
    for key in row.keys() - _ROW_KEYS:
        if isinstance(row[key], list):
            values[key] = (*values.get(key, ()), *row[key])
        elif isinstance(row[key], dict):
            values[key] = {**values.get(key, {}), **row[key]}
        else:
            values[key] = row[key]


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
