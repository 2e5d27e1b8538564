"""Verdicts on conda packages, in words and as JSON."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cudaresolve.cli.output import table
from cudaresolve.compat.verdict import Status
from cudaresolve.conda.artifact import Artifact, row_for
from cudaresolve.conda.judging import Judged

_PROBLEMS_SHOWN = 6


def status_of(verdicts: Sequence[Judged]) -> Status:
    found = {judged.verdict.status for judged in verdicts}
    return next((s for s in (Status.FAILS, Status.UNCHECKED) if s in found), Status.RUNS)


def problems(verdicts: Sequence[Judged]) -> Iterator[str]:
    """Frameworks come first: NVIDIA's libraries and tools mostly fail along with them."""

    def rank(judged: Judged) -> tuple[bool, bool, str]:
        return judged.artifact.has_no_code, _is_library(judged), judged.package.name

    failing = sorted((judged for judged in verdicts if judged.verdict.problems), key=rank)
    for judged in failing[:_PROBLEMS_SHOWN]:
        yield judged.headline
        yield from (f"  {detail}" for detail in judged.verdict.problems[0].details)
    if rest := failing[_PROBLEMS_SHOWN:]:
        yield f"and {len(rest)} more: {', '.join(j.package.name for j in rest)}"
    unread = (judged for judged in verdicts if judged.verdict.status is Status.UNCHECKED)
    yield from (f"{judged.package} could not be checked" for judged in unread)


def _is_library(judged: Judged) -> bool:
    return judged.package.rules.promised and "kernels_in" not in row_for(judged.package.name)


def lost_features(verdicts: Sequence[Judged]) -> list[str]:
    return [f"{name}: {j.package} {why.text}" for j in verdicts for name, why in j.verdict.lost]


def rows(verdicts: Sequence[Judged], requested: Sequence[str] = ()) -> Iterator[str]:
    """NVIDIA's libraries are many, and of interest only where one was asked for or is split."""

    def is_support(judged: Judged) -> bool:
        quiet = _is_library(judged) or judged.artifact.has_no_code
        return quiet and judged.package.name not in requested

    shown = [judged for judged in verdicts if not is_support(judged)]
    shown.sort(key=lambda judged: judged.package.name)
    cells = [(*j.artifact[:3], j.evidence.value if j.evidence else "", j.kernels) for j in shown]
    yield from table(cells, "  ")
    if more := len(verdicts) - len(shown):
        yield f"  and {more} of NVIDIA's libraries and tools"


def sections(named: Mapping[str, Sequence[str]]) -> Iterator[str]:
    for title, lines in named.items():
        if lines:
            yield from ["", f"{title}:", *(f"  {line}" for line in lines)]


def as_json(judged: Judged) -> dict[str, Any]:
    verdict = judged.verdict
    return {
        "status": verdict.status,
        "evidence": judged.evidence,
        "kernels": judged.kernels,
        "jit": verdict.jit,
        "problems": [
            {"kind": p.kind, "text": p.text, "details": p.details} for p in verdict.problems
        ],
        "lost_features": {feature: reason.text for feature, reason in verdict.lost},
    }


def packages_as_json(packages: Sequence[Artifact], verdicts: Sequence[Judged]) -> list[Any]:
    gpu = {judged.package.name: as_json(judged) for judged in verdicts}
    return [
        {
            "name": p.name,
            "version": p.version,
            "build": p.build,
            "sha256": p.sha256,
            "gpu": gpu.get(p.name),
        }
        for p in packages
    ]
