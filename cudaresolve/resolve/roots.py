"""What stands for each of the user's lines in a search."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from packaging.requirements import Requirement

from cudaresolve.compat import rules
from cudaresolve.names import normalize
from cudaresolve.resolve import needs
from cudaresolve.resolve.pool import Pool
from cudaresolve.resolve.request import Line, Request
from cudaresolve.target import cuda
from cudaresolve.target.model import Target


class Root(NamedTuple):
    """One of the user's lines, and what stands for it in the search."""

    line: Line
    requirement: Requirement

    @property
    def name(self) -> str:
        """The project that is locked for the line."""
        return normalize(self.requirement.name)


def readings(line: Line, pool: Pool) -> list[Root]:
    """A line as it stands or, for a framework named bare, as each GPU build of it."""
    stand_in = pool.request.tactics.stand_ins.get(line.name)
    if stand_in:
        return [Root(line._replace(hashes=frozenset()), Requirement(stand_in))]
    builds = _gpu_builds(line, pool)
    if not builds:
        return [Root(line, line.requirement)]
    roots = []
    for build in [build for build in builds if _could_run(build, pool.target)] or builds[-1:]:
        requirement = Requirement(build)
        requirement.specifier = line.requirement.specifier
        requirement.extras |= line.requirement.extras
        roots.append(Root(line, requirement))
    return roots


def _gpu_builds(line: Line, pool: Pool) -> Sequence[str]:
    if not rules.has_gpu_builds(line.name) or not pool.wants_gpu(line.name):
        return ()
    if _names_a_build(line.name, pool.request):
        return ()
    best = next(pool.eligible(line.name, needs.written(line.requirement, line)), None)
    return rules.rules_for(line.name, best.version if best else None, pool.host.platform).gpu_builds


def _names_a_build(name: str, request: Request) -> bool:
    """Whether the user has chosen a framework's build: by an extra, a URL or a part's label."""
    for line in request.requirements:
        requirement = line.requirement
        has_gpu_extra = any(map(rules.is_gpu_extra, requirement.extras))
        if line.name == name and (requirement.url or has_gpu_extra):
            return True
        if line.name.startswith(name) and "+cu" in str(requirement.specifier):
            return True
    return False


def _could_run(build: str, target: Target) -> bool:
    major = rules.cuda_in_name(build)
    if not major:
        return True
    for gpu in target.gpus:
        known = cuda.architectures().get(gpu.arch)
        if known and known.last and major > known.last[0]:
            return False
    return target.driver.cuda[0] >= major
