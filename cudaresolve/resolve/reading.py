"""Reading the files that an answer still rests on, with as few downloads as possible."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from cudaresolve.net.workers import in_parallel
from cudaresolve.resolve.model import Build
from cudaresolve.resolve.pool import TINY, Pool
from cudaresolve.resolve.solution import Solution
from cudaresolve.resolve.variants import unsettled

SMALL_WHEEL = 40_000_000


def examined(solution: Solution) -> Solution | None:
    """Read small files together, and large ones singly while the answer still stands.

    Returns the solution with what was read, or None where that calls for another search.
    """
    pool, is_trial = solution.pool, solution.request.tactics.is_trial
    unread = [b for b in solution.builds.values() if b.pending or unsettled(b, solution)]
    if not is_trial and _read_a_neighbour(unread, solution):
        return None
    strict = pool.policy.strict
    sizes = in_parallel(lambda build: pool.catalog.download_size(build.file, strict), unread, 16)
    limit = TINY if is_trial else SMALL_WHEEL
    small = [build for build, size in zip(unread, sizes, strict=True) if size <= limit]
    large = [] if is_trial else [build for build in unread if build not in small]
    # A GPU package is the likeliest to fail, and it decides which of NVIDIA's libraries are needed.
    large.sort(key=lambda b: (not b.package.rules.curated, b.package.rules.promised))
    read = in_parallel(partial(_read, pool), small, 8)
    if not all(map(partial(_is_harmless, pool), small, read, strict=False)):
        return None
    for build in large:
        read.append(_read(pool, build))
        if not _is_harmless(pool, build, read[-1]):
            return None
    return replace(solution, builds=solution.builds | {build.name: build for build in read})


def _read_a_neighbour(unread: list[Build], solution: Solution) -> bool:
    """Where release after release has failed, read one further on in the place of the next."""
    for build in unread:
        needs = [demand.need for demand in solution.demands(build.name)]
        further = solution.pool.runs.worth_reading_first(build, needs)
        if further:
            _read(solution.pool, further)
            return True
    return False


def _read(pool: Pool, build: Build) -> Build:
    pool.catalog.examine(build.name, build.file, pool.policy.strict)
    return pool.fresh_build(build.release, build.file)


def _is_harmless(pool: Pool, assumed: Build, read: Build) -> bool:
    """Whether a file proves to ask as little as the search took it to."""
    contents = read.package.contents
    has_needs = contents and (contents.binaries or contents.numpy_1 or read.package.label.torch)
    has_new_hash = read.sha256 != assumed.sha256 and pool.has_hashes(read.name)
    return not (has_needs or has_new_hash or read.verdict.problems or pool.escapes(read))
