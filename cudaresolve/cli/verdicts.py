"""Verdicts in words and as JSON. Every command, for wheels and for conda, shows them this way."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from cudaresolve.catalog.catalog import Evidence
from cudaresolve.cli.printing import table
from cudaresolve.compat.package import Package
from cudaresolve.compat.report import Status, Verdict
from cudaresolve.compat.summary import built_for
from cudaresolve.text import counted, some

_MAX_SHOWN = 3
_MAX_ROWS = 20
_LINE_WIDTH = 92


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

    @property
    def is_on_gpu(self) -> bool:
        """Whether it is a GPU package that people ask for, and not one of NVIDIA's libraries."""
        return bool(self.verdict.kernels) and not self.is_support


def overview(entries: Sequence[Entry], own: Collection[str]) -> list[str]:
    """The packages in `own` with their versions, and a count of the others."""
    shown = [entry for entry in entries if entry.package.name in own]
    others = [entry for entry in entries if entry.package.name not in own]
    if len(shown) <= _MAX_ROWS:
        lines = table(map(_row, shown))
    else:
        # A frozen environment has hundreds of lines, so only its GPU packages get a row each.
        rows = [entry for entry in shown if entry.is_on_gpu]
        rest = [str(entry.package) for entry in shown if not entry.is_on_gpu]
        lines = [*table(map(_row, rows)), *_in_lines(rest)]
    if others:
        lines.append(_count(others, follows=bool(shown)))
    return lines


def _row(entry: Entry) -> tuple[str, str, str]:
    package = entry.package
    return package.name, package.spelling[0] if package.has_version else "", _build(entry)


def _build(entry: Entry) -> str:
    if entry.verdict.waived:
        return "accepted by --cpu-ok"
    return cuda_of(entry.package) if entry.verdict.kernels else ""


def cuda_of(package: Package) -> str:
    """Which build of a GPU package it is. One that holds a library for each CUDA is no one's."""
    return "" if package.alternatives else built_for(package)


def _in_lines(items: Sequence[str]) -> list[str]:
    """A list with commas, in lines that never split an item."""
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + len(item) < _LINE_WIDTH:
            lines[-1] += f" {item},"
        else:
            lines.append(f"{item},")
    if lines:
        lines[-1] = lines[-1].removesuffix(",")
    return lines


def _count(others: Sequence[Entry], follows: bool) -> str:
    """A framework is named even where it was not asked for, as its version shapes the rest."""
    text = f"and {len(others)} more" if follows else counted(len(others), "package")
    frameworks = []
    for entry in others:
        if entry.package.rules.must_hold and entry.is_on_gpu:
            build = _build(entry)
            frameworks.append(f"{entry.package} ({build})" if build else str(entry.package))
    if frameworks:
        text += f", including {some(frameworks, _MAX_SHOWN)}"
    return text


def gpu_table(entries: Iterable[Entry]) -> list[str]:
    """For -v: the architectures that each GPU package holds, and how that is known."""
    rows = []
    for package, verdict, evidence in sorted(entries, key=lambda entry: entry.package.name):
        if verdict.kernels:
            held = f"{verdict.kernels} ({evidence.words})" if evidence else verdict.kernels
            rows.append((package.name, " ".join(package.spelling).strip(), held))
    return table(rows)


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
