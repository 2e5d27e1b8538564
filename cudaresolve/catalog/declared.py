"""What a build on PyTorch's index holds, by index_data/declared.toml and without a download."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from packaging.version import Version

from cudaresolve import data
from cudaresolve.binaries.facts import Binary, Code, Contents, Exports, Modules
from cudaresolve.binaries.linkage import TORCH_LIBRARY
from cudaresolve.catalog.database import Database
from cudaresolve.compat.labels import Layout, layout, variant_cuda
from cudaresolve.compat.links import libraries, library_for
from cudaresolve.compat.package import Package, main_binary
from cudaresolve.target import cuda
from cudaresolve.target.host import platform_of
from cudaresolve.versions import MajorMinor, dotted


def table() -> dict[str, Any]:
    """Return the contents of index_data/declared.toml."""
    return data.table("declared")


def row_for(version: Version, variant: str, platform: str) -> Mapping[str, Any] | None:
    """Return the row that declares this build of torch, or None if there is none."""
    names = () if version.is_prerelease else (version.public, dotted(version.release[:2]))
    for row in table()["builds"]:
        if row["torch"] in names and (row["variant"], row["platform"]) == (variant, platform):
            return dict(row)
    return None


def public_build(database: Database, version: Version, platform: str) -> Package | None:
    """The default index's wheel of the same release, as the database measured it."""
    project = table()["project"]
    for row in database.hashes(project).values():
        is_plain = row.filename.startswith(f"{project}-{version.public}-")
        record = is_plain and database.get(project, row.sha256)
        if record and platform_of(record.filename.removesuffix(".whl")) == platform:
            return Package(project, Version(version.public), platform, record.contents)
    return None


class _CpuExports(Exports):
    """Those of a CPU build, which say nothing about the symbols of the CUDA libraries."""

    def missing(self, symbols: Iterable[str]) -> list[str]:
        return super().missing(symbol for symbol in symbols if "cuda" not in symbol.lower())


def contents(database: Database, version: Version, variant: str, platform: str) -> Contents | None:
    """The libraries that it loads appear as its own: its requirements decide where they are."""
    row, toolkit = row_for(version, variant, platform), variant_cuda(variant)
    if not (row and toolkit):
        return None
    plan, other = layout(version, toolkit, platform), public_build(database, version, platform)
    main, *rest = plan.torch
    stem, _, suffix = main.partition(".")
    rest += [f"{stem}{part}.{suffix}" for part in plan.split]
    rest += _cuda_files(plan, other, toolkit[0], windows=suffix == "dll")
    modules = _modules(row, toolkit)
    if other and other.toolkit == toolkit:
        # The same build under another name, so what its bytes ask of the driver holds here too.
        measured = main_binary(b for b in other.required if TORCH_LIBRARY.match(b.name))
        modules = measured.modules if measured else modules
    binaries = [Binary(f"torch/lib/{main}", modules, toolkit=toolkit)]
    binaries += [Binary(f"torch/lib/{name}") for name in rest]
    return Contents(tuple(binaries), _exports(plan, other))


def _modules(row: Mapping[str, Any], toolkit: MajorMinor) -> tuple[Modules, ...]:
    isa = next(release.isa for release in cuda.releases() if release.cuda >= toolkit)
    codes = [Code(int(arch)) for arch in row["sass"].split()]
    codes += [Code(int(arch), isa=isa) for arch in row.get("ptx", "").split()]
    return (Modules(1, tuple(codes)),)


def _cuda_files(plan: Layout, other: Package | None, major: int, *, windows: bool) -> list[str]:
    """The usual libraries, and the counterparts of any that the public build loads."""
    names = set(plan.cuda)
    same: set[str] = set()
    if other and other.contents and other.toolkit:
        files = other.contents.provides.union(*(binary.needs for binary in other.required))
        loaded = {file: row for file in files if (row := library_for(file, other.toolkit[0]))}
        names.update(row.name for row in loaded.values())
        same = set(loaded) if other.toolkit[0] == major else same
    rows = (row for row in libraries() if row.cuda == major and row.name in names)
    return sorted(same.union(f for row in rows for f in row.files if f.endswith(".dll") == windows))


def _exports(plan: Layout, other: Package | None) -> Exports | None:
    exports = other.contents.exports if other and other.contents else None
    if not (other and exports):
        return None
    if layout(other.version, other.toolkit, other.platform).cxx11_abi != plan.cxx11_abi:
        return None
    return exports if other.toolkit else _CpuExports(lambda: exports.checksums)
