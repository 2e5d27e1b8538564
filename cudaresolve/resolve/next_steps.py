"""What to do about a refusal that no trial could mend. These steps promise no lock."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from packaging.version import Version

from cudaresolve.compat import rules
from cudaresolve.compat.reasons import Kind
from cudaresolve.errors import CudaResolveError
from cudaresolve.resolve.adjusting import asked_version
from cudaresolve.resolve.explain import Explanation
from cudaresolve.resolve.model import Build
from cudaresolve.resolve.ordering import nearest_first
from cudaresolve.resolve.pool import STUB, Pool
from cudaresolve.resolve.request import Line


def next_steps(pool: Pool, explanation: Explanation) -> Iterator[str]:
    """Yield what the user might try, the likeliest first."""
    if not explanation.objections:
        need = explanation.demands[0].need
        if not pool.releases(need.name):
            elsewhere = f"pass --extra-index-url if {need.name} is on another index"
            if need.line:
                yield f"check the name at {need.line.origin}, or {elsewhere}"
                return
            yield elsewhere
    blamed = [found.name for found in explanation.objections[:1]]
    if name := source_to_admit(pool, explanation):
        yield f"--allow-build {name} admits its source, which `cudaresolve install` compiles"
    for name in blamed:
        if advice := rules.rules_for(name, None, pool.host.platform).advice:
            yield advice
    for line in sorted(explanation.lines, key=lambda line: line.name not in blamed):
        if line.requirement.specifier:
            step = f"relax or remove {line.name}{line.requirement.specifier} at {line.origin}"
            other = _nearest_listed(pool, line)
            yield f"{step}; the nearest listed release to try is {other}" if other else step
        elif len(pool.request.requirements) > 1:
            yield f"remove {line.name} from {line.origin}"
        elif blamed and blamed != [line.name] and not pool.is_gpu_project(blamed[0]):
            yield f"--without {blamed[0]} leaves that out, if {line.name} can do without it"
        elif blamed and explanation.objections[0].reason.kind is Kind.GPU_RULE:
            yield f"{line.name} is not made for this GPU, so the program has to do without it"
        elif blamed:
            yield f"name a build of {blamed[0]} for this target with --find-links, or by its URL"


def source_to_admit(pool: Pool, explanation: Explanation) -> str | None:
    """The project that the refusal is about, where nothing but its being source is against it."""
    for found in explanation.objections[:1]:
        if found.reason.kind is Kind.FILE and found.reason is not STUB:
            for release in (
                r for r in pool.releases(found.name) if str(r.version) == found.version
            ):
                sources = (f for f in pool.selection(release).files if not f.is_wheel)
                if any(pool.needs_nvcc(pool.fresh_build(release, file)) for file in sources):
                    return found.name
    return None


def _nearest_listed(pool: Pool, line: Line) -> Version | None:
    """Outside the line's range, and with nothing known against it."""
    finals = [r for r in pool.releases(line.name) if not r.version.is_prerelease]
    others = [r for r in finals if not line.requirement.specifier.contains(r.version)]
    with suppress(CudaResolveError):
        for release in nearest_first(others, asked_version(line, [r.version for r in finals])):
            if isinstance(pool.against(release), Build):
                return release.version
    return None
