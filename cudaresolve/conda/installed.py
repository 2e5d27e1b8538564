"""The conda packages of an installed environment. This needs neither conda nor py-rattler."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from cudaresolve.binaries.contents import read_folder
from cudaresolve.catalog.catalog import Evidence, Facts
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.conda.artifact import Artifact, name_in
from cudaresolve.conda.judging import CondaPackage, Judge, involved
from cudaresolve.conda.store import Store, may_hide_kernels
from cudaresolve.errors import ArchiveError, InputError
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace


def installed(prefix: Path) -> Iterator[tuple[Artifact, list[str]]]:
    """Each package with its files, which are relative to `prefix`."""
    for path in sorted((prefix / "conda-meta").glob("*.json")):
        try:
            row = json.loads(path.read_bytes())
            yield Artifact.from_json(row), list(map(str, row.get("files") or ()))
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is not a record of a conda package: {error!r}") from error


def packages_in(
    prefix: Path, target: Target, workspace: Workspace, cpu_ok: Iterable[str] = ()
) -> list[CondaPackage]:
    """Each CUDA build, and each CPU build of a GPU package. Nothing is downloaded."""
    store, judge = Store(workspace, strict=True), Judge(target, cpu_ok=frozenset(cpu_ok))
    packages = []
    listed = list(installed(prefix))
    needed = {name_in(text) for artifact, _ in listed for text in artifact.depends}
    for artifact, files in listed:
        is_known = involved(artifact, target.host.platform)
        facts = None
        if artifact.is_cuda_build or (may_hide_kernels(artifact) and artifact.name not in needed):
            facts = store.lookup(artifact) or _read(prefix, files, workspace)
        package = judge(artifact, facts).package
        if not (is_known or package.uses_gpu):
            continue
        if gone := _first_missing(prefix, files, package, facts):
            package = replace(package, fault=Reason(Kind.FILE, f"is damaged: {gone} is missing"))
        packages.append(package)
    return packages


def _first_missing(
    prefix: Path, files: list[str], package: CondaPackage, facts: Facts | None
) -> str | None:
    """Another installer may have removed what conda-meta still lists."""
    wanted = {binary.name for binary in package.required}
    for path in files:
        matters = path.rpartition("/")[2] in wanted or _is_library(path, facts)
        if matters and not (prefix / path).exists():
            return path
    return None


def _is_library(path: str, facts: Facts | None) -> bool:
    """For a package that was read in place, where a missing file leaves no other trace."""
    in_place = facts and not facts.record and facts.evidence is Evidence.MEASURED
    return bool(in_place) and (".so." in path or path.endswith((".so", ".dll", ".pyd")))


def _read(prefix: Path, files: list[str], workspace: Workspace) -> Facts | None:
    try:
        return Facts(read_folder(prefix, files), Evidence.MEASURED) if files else None
    except ArchiveError as error:
        workspace.progress.warn(f"cannot read {error.message}")
        return None
