"""Verdicts in words and as JSON. Every command, for wheels and for conda, shows them this way."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from cudaresolve.catalog.catalog import Evidence
from cudaresolve.cli.printing import table
from cudaresolve.compat.package import Package
from cudaresolve.compat.report import Status, Verdict

_MAX_SHOWN = 3


class Entry(NamedTuple):
    """One package, with its verdict and how its contents are known."""

    package: Package
    verdict: Verdict
    evidence: Evidence | None = None

    @property
    def is_support(self) -> bool:
        """NVIDIA's libraries and tools are many, and mostly fail along with what requires them."""
        package = self.package
        is_tool = package.is_managed and not (
            package.rules.curated or package.in_words or package.required
        )
        return is_tool or (package.rules.promised and not package.in_words)


def gpu_table(entries: Iterable[Entry], of_interest: Collection[str] = ()) -> list[str]:
    """The GPU packages. Those in `of_interest` are listed even if they are NVIDIA's libraries."""
    on_gpu = sorted(
        (entry for entry in entries if entry.verdict.kernels), key=lambda e: e.package.name
    )
    shown = [e for e in on_gpu if not e.is_support or e.package.name in of_interest]
    has_builds = any(entry.package.spelling[1] for entry in shown)
    lines = table(
        (
            entry.package.name,
            *entry.package.spelling[: 2 if has_builds else 1],
            entry.evidence.value if entry.evidence else "",
            entry.verdict.kernels or "",
        )
        for entry in shown
    )
    if more := len(on_gpu) - len(shown):
        lines.append(f"and {more} of NVIDIA's libraries, each checked")
    return lines


def problems(entries: Iterable[Entry]) -> Iterator[str]:
    """Why packages fail, with the frameworks first."""
    failed = [entry for entry in entries if entry.verdict.problems]
    failed.sort(key=lambda entry: (not entry.package.rules.must_hold, entry.package.name))
    support = [entry for entry in failed if entry.is_support]
    for entry in [*(entry for entry in failed if not entry.is_support), *support[:_MAX_SHOWN]]:
        for reason in entry.verdict.problems[:_MAX_SHOWN]:
            yield f"{entry.package} {reason.text}"
            yield from (f"  {detail}" for detail in reason.details)
    if more := support[_MAX_SHOWN:]:
        yield f"and {len(more)} more of NVIDIA's libraries, which --json lists"


def doubts(entries: Iterable[Entry]) -> Iterator[str]:
    """Why packages could not be checked."""
    for package, verdict, _ in entries:
        if verdict.status is Status.UNCHECKED:
            yield f"{package} {verdict.doubt[0]}"
            yield from (f"  {detail}" for detail in verdict.doubt[1:])


def caveats(entries: Sequence[Entry]) -> dict[str, list[str]]:
    """What to know about packages that run, under the title of each section."""
    return {
        "Optional features that will not work": [
            f"{feature}: {entry.package} {reason.text}"
            for entry in entries
            for feature, reason in entry.verdict.lost
        ],
        "Slow to start the first time, as the driver compiles their PTX": [
            str(entry.package) for entry in entries if entry.verdict.jit and not entry.is_support
        ],
    }


def identity(package: Package) -> dict[str, Any]:
    """The keys by which JSON names a package."""
    version, build = package.spelling
    return {
        "name": package.name,
        "version": version if package.has_version else None,
        "manager": "conda" if package.is_managed else "pip",
        "build_string": build or None,
    }


def gpu_facts(entry: Entry) -> dict[str, Any]:
    """The keys by which JSON tells what a package holds."""
    verdict = entry.verdict
    return {
        "evidence": entry.evidence if verdict.kernels else None,
        "kernels": verdict.kernels,
        "jit": verdict.jit,
        "lost_features": {feature: reason.text for feature, reason in verdict.lost},
    }
