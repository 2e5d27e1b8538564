"""The conda packages of an installed environment. This needs neither conda nor py-rattler."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from cudaresolve.binaries.archive import LocalArchive
from cudaresolve.binaries.contents import ContentsReader
from cudaresolve.catalog.catalog import Evidence, Facts
from cudaresolve.compat.package import Package
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.compat.verdict import Verdict
from cudaresolve.conda.artifact import Artifact
from cudaresolve.conda.judging import Judge, Judged, involved
from cudaresolve.conda.store import Store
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


def judge_prefix(
    prefix: Path, target: Target, workspace: Workspace, cpu_ok: Iterable[str] = ()
) -> list[tuple[Package, Verdict]]:
    """The verdict on each CUDA build, and on each CPU build of a GPU package. Downloads nothing.

    Each package is a `CondaPackage`. Those that have nothing to do with GPUs are left out.
    """
    return [(j.package, j.verdict) for j in judge_installed(prefix, target, workspace, cpu_ok)]


def judge_installed(
    prefix: Path, target: Target, workspace: Workspace, cpu_ok: Iterable[str] = ()
) -> list[Judged]:
    store, judge = Store(workspace, strict=True), Judge(target, cpu_ok=frozenset(cpu_ok))
    verdicts = []
    for artifact, files in installed(prefix):
        if not involved(artifact, target.host.platform):
            continue
        facts = store.lookup(artifact)
        if artifact.is_cuda_build and not (facts or (facts := _read(prefix, files, workspace))):
            verdicts.append(judge(artifact, None))
            continue
        judged = judge(artifact, facts)
        # Another installer may have removed what conda-meta still lists.
        wanted = {binary.name for binary in judged.package.required}
        paths = (p for p in files if p.rpartition("/")[2] in wanted or _is_library(p, facts))
        if gone := next((path for path in paths if not (prefix / path).exists()), None):
            judged = judged.failing(Reason(Kind.FILE, f"is damaged: {gone} is missing"))
        verdicts.append(judged)
    return verdicts


def _is_library(path: str, facts: Facts | None) -> bool:
    """For a package that was read in place, where a missing file leaves no other trace."""
    in_place = facts and not facts.record and facts.evidence is Evidence.MEASURED
    return bool(in_place) and (".so." in path or path.endswith((".so", ".dll", ".pyd")))


def _read(prefix: Path, files: list[str], workspace: Workspace) -> Facts | None:
    reader = ContentsReader()
    try:
        for name in files:
            if (path := prefix / name).is_file() and not path.is_symlink():
                chunks = partial(LocalArchive(path).chunks, 0)
                reader.add(name, chunks(), chunks)
    except ArchiveError as error:
        workspace.progress.warn(f"cannot read {error.message}")
        return None
    return Facts(reader.finish(), Evidence.MEASURED) if files else None
