"""What to do about a refusal that no trial could mend. These steps promise no lock."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from packaging.version import Version

from cudaresolve.compat.reasons import Kind
from cudaresolve.errors import CudaResolveError
from cudaresolve.resolve.explain import Explanation, against
from cudaresolve.resolve.model import Build
from cudaresolve.resolve.pool import Pool
from cudaresolve.resolve.request import Line


def next_steps(pool: Pool, explanation: Explanation) -> Iterator[str]:
    if not explanation.findings:
        need = explanation.demands[0].need
        if not pool.releases(need.name):
            elsewhere = f"pass --extra-index-url if {need.name} is on another index"
            if need.line:
                yield f"check the name at {need.line.origin}, or {elsewhere}"
                return
            yield elsewhere
    if name := source_to_admit(pool, explanation):
        yield f"--allow-build {name} admits its source, which needs nvcc to install"
    blamed = {finding.name for finding in explanation.findings[:1]}
    for line in sorted(explanation.lines, key=lambda line: line.name not in blamed):
        if not line.requirement.specifier:
            yield f"remove {line.name} from {line.origin}"
            continue
        step = f"relax or remove {line.name}{line.requirement.specifier} at {line.origin}"
        other = _nearest_listed(pool, line)
        yield f"{step}; the nearest listed release to try is {other}" if other else step


def source_to_admit(pool: Pool, explanation: Explanation) -> str | None:
    """The project that the refusal is about, where nothing but its being source is against it."""
    for finding in explanation.findings[:1]:
        if finding.reason.kind is Kind.FILE and finding.name in pool.unadmitted:
            return finding.name
    return None


def _nearest_listed(pool: Pool, line: Line) -> Version | None:
    """Outside the line's range, and with nothing known against it."""
    releases = {r.version: r for r in pool.releases(line.name) if not r.version.is_prerelease}
    others = [v for v in releases if not line.requirement.specifier.contains(v)]
    with suppress(CudaResolveError):
        for version in by_distance(others, asked_version(line, releases), releases):
            if isinstance(against(pool, releases[version]), Build):
                return version
    return None


def asked_version(line: Line, known: Iterable[Version]) -> Version:
    """The newest in the line's range, or the one that it names where no release is in it."""
    if newest := max(line.requirement.specifier.filter(known), default=None):
        return newest
    text = next(iter(line.requirement.specifier)).version.removesuffix(".*")
    try:
        return Version(text)
    except ValueError:
        return Version("0")


def by_distance(
    versions: Collection[Version], start: Version, known: Iterable[Version]
) -> list[Version]:
    """By the number of releases between each and `start`, and the newer of two first."""
    order = sorted({v for v in known if not v.is_prerelease} | {start, *versions})
    place = {version: index for index, version in enumerate(order)}
    return sorted(sorted(versions, reverse=True), key=lambda v: abs(place[v] - place[start]))
