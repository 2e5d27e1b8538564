"""Search, read the files that the answer still rests on, and search again until none is left.

Each search starts afresh from a request. A file is downloaded only once it is part of an answer
that holds on all cheaper evidence.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from cudaresolve.build.backend import BuildError
from cudaresolve.compat import rules
from cudaresolve.index.files import File, Release
from cudaresolve.index.vendors.network import OutageError
from cudaresolve.net.workers import in_parallel
from cudaresolve.resolve import needs, tools, widening
from cudaresolve.resolve.causes import demands_in
from cudaresolve.resolve.explain import explain
from cudaresolve.resolve.model import Build, Need
from cudaresolve.resolve.pool import TINY, Pool
from cudaresolve.resolve.provider import Provider, wish_key
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.search import ImpossibleError, search
from cudaresolve.resolve.solution import Root, Solution
from cudaresolve.resolve.variants import unsettled
from cudaresolve.target import cuda
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace

SMALL_WHEEL = 40_000_000


def provider_for(request: Request, target: Target, workspace: Workspace) -> Provider:
    """A new provider, which knows what the workspace has learned so far."""
    return Provider(Pool(request, target, workspace), partial(lock_tools, request, workspace))


def solve(request: Request, target: Target, workspace: Workspace) -> Solution:
    """The best solution. Raises `ImpossibleError` only where it is established that there is none.

    That is, on the sources that answered: `workspace.vendors` knows which did not.
    """
    request = request.with_tactics(lost=workspace.vendors.lost())
    while True:
        try:
            with workspace.progress.doing("resolving"):
                solution = _widest(request, target, workspace)
            request = solution.request
            if settled := _examined(solution):
                wanted = _wheels_wanted(settled) - request.tactics.wheels_for
                if not wanted:
                    return settled
                request = request.with_tactics(wheels_for=request.tactics.wheels_for | wanted)
        except OutageError:
            if (lost := workspace.vendors.lost()) == request.tactics.lost:
                raise
            request = request.with_tactics(lost=lost)
        except ImpossibleError as error:
            if not (in_the_way := _wishes_behind(error) - request.tactics.dropped):
                raise
            request = request.with_tactics(dropped=request.tactics.dropped | in_the_way)


def _wishes_behind(error: ImpossibleError) -> set[str]:
    """The wishes that a failure may rest on. Its cause does not list the request's own."""
    demands = list(demands_in(error.cause))
    own = (need for d in demands for need in error.provider.constraints(d.need.name))
    keys = {wish_key(need, None) for need in own if need.is_wish}
    return keys | {wish_key(d.need, d.parent) for d in demands if d.need.is_wish}


def _wheels_wanted(solution: Solution) -> set[tuple[str, str]]:
    """The requirements that only a whole answer shows to be needed, each with who needs it."""
    return {
        (name, reason.wheel)
        for name, verdict in solution.report.verdicts.items()
        for reason in (*verdict.problems, *verdict.warnings)
        if reason.wheel
    }


def _widest(request: Request, target: Target, workspace: Workspace) -> Solution:
    """The user's own sources first, and the vendors' where those fall short."""
    provider = provider_for(request.with_tactics(favoured=None), target, workspace)
    if not provider.pool.is_open:
        try:
            solution = _best(provider)
            if not widening.falls_short(solution):
                return solution
        except ImpossibleError as error:
            if not widening.could_mend([error.cause], provider.pool):
                raise
        provider = provider_for(request.with_tactics(vendors_open=True), target, workspace)
    return _best_variant(_best(provider), workspace)


def _best_variant(best: Solution, workspace: Workspace) -> Solution:
    """Another variant of the same torch may allow newer releases of later lines."""
    request, target, name = best.request, best.pool.target, rules.framework()
    torch, setbacks = best.builds.get(name), best.answer.setbacks
    if not (torch and setbacks) or name in request.preferred:
        return best
    same = Need(name, SpecifierSet(f"=={torch.version.public}"))
    asked = [same, *(demand.need for demand in best.demands(name) if demand.need.line)]
    record, favoured = best.versions(), None
    for other in list(best.provider.matches(asked)):
        if other.build is torch or other in setbacks:
            continue
        held = request.with_tactics(held=other.build.release)
        try:
            versions = _best(provider_for(held, target, workspace)).versions()
        except ImpossibleError:
            continue
        if versions > record:
            record, favoured = versions, other.build.release
    if not favoured:
        return best
    # Search once more with every release on offer, so that each one passed over has a reason.
    return _best(provider_for(request.with_tactics(favoured=favoured), target, workspace))


def _best(provider: Provider) -> Solution:
    """The best solution over each way of reading the user's lines."""
    best: Solution | None = None
    failures: list[ImpossibleError] = []
    request = provider.pool.request
    applying = filter(provider.applies, request.requirements)
    lines = [line for line in applying if line.name not in request.policy.without]
    for roots in product(*(list(_readings(line, provider.pool)) for line in lines)):
        wanted = [need for root in roots for need in needs.written(root.requirement, root.line)]
        try:
            answer = search(provider, wanted)
        except ImpossibleError as error:
            failures.append(error)
            continue
        builds = {pin.build.name: pin.build for pin in answer.pins.values()}
        solution = Solution(roots, builds, answer, provider)
        if not best or solution.versions() > best.versions():
            best = solution
        if not best.answer.setbacks:
            break
    if not best:
        raise failures[-1]
    return best


def _readings(line: Line, pool: Pool) -> Iterator[Root]:
    """A line as it stands or, for a framework named bare, as each GPU build of it."""
    builds: Sequence[str] = ()
    is_open = rules.has_gpu_builds(line.name) and not _names_a_build(line.name, pool.request)
    if is_open and pool.wants_gpu(line.name):
        newest = next(pool.eligible(line.name, needs.written(line.requirement, line)), None)
        version = newest.version if newest else None
        builds = rules.rules_for(line.name, version, pool.host.platform).gpu_builds
    if not builds:
        yield Root(line, line.requirement)
    for build in [build for build in builds if _could_run(build, pool.target)] or builds[-1:]:
        requirement = Requirement(build)
        requirement.specifier = line.requirement.specifier
        requirement.extras |= line.requirement.extras
        yield Root(line, requirement)


def _names_a_build(name: str, request: Request) -> bool:
    """Whether the user has chosen a framework's build: by an extra, a URL or a part's label."""
    own = (line.requirement for line in request.requirements if line.name == name)
    parts = (line.requirement for line in request.requirements if line.name.startswith(name))
    has_extra = any(r.url or any(map(rules.is_gpu_extra, r.extras)) for r in own)
    return has_extra or any("+cu" in str(part.specifier) for part in parts)


def _could_run(build: str, target: Target) -> bool:
    major = rules.cuda_in_name(build)
    if not major:
        return True
    known = (cuda.architectures().get(gpu.arch) for gpu in target.gpus)
    in_range = all(not a or major <= (a.last or (major,))[0] for a in known)
    return in_range and target.driver.cuda[0] >= major


def _examined(solution: Solution) -> Solution | None:
    """Read small files together, and large ones singly while the answer still stands.

    Returns the solution with what was read, or None where that calls for another search.
    """
    pool, tactics = solution.pool, solution.request.tactics
    unread = [b for b in solution.builds.values() if b.pending or unsettled(b, solution)]
    strict = pool.policy.strict
    sizes = in_parallel(lambda build: pool.catalog.download_size(build.file, strict), unread, 16)
    limit = TINY if tactics.is_trial else SMALL_WHEEL
    small = [build for build, size in zip(unread, sizes, strict=True) if size <= limit]
    large = [build for build in unread if build not in small and not tactics.is_trial]
    # A GPU package is the likeliest to fail, and it decides which of NVIDIA's libraries are needed.
    large.sort(key=lambda b: (not b.package.rules.curated, b.package.rules.promised))
    read = in_parallel(partial(_read, pool), small, 8)
    if not all(map(partial(_is_harmless, pool), small, read)):
        return None
    for build in large:
        read.append(_read(pool, build))
        if not _is_harmless(pool, build, read[-1]):
            return None
    return replace(solution, builds=solution.builds | {build.name: build for build in read})


def _read(pool: Pool, build: Build) -> Build:
    pool.catalog.examine(build.name, build.file, pool.policy.strict)
    return pool.fresh_build(build.release, build.file)


def _is_harmless(pool: Pool, assumed: Build, read: Build) -> bool:
    """Whether a file proves to ask as little as the search took it to."""
    contents = read.package.contents
    has_needs = contents and (contents.binaries or contents.numpy_1 or read.package.label.torch)
    has_new_hash = read.sha256 != assumed.sha256 and pool.has_hashes(read.name)
    return not (has_needs or has_new_hash or read.verdict.problems or pool.escapes(read))


def lock_tools(
    request: Request, workspace: Workspace, source: Release, wanted: Collection[str], python: str
) -> Sequence[File]:
    """The files of the tools that build a source, under the same rules as the lock itself."""
    inner, target = tools.request_for(request, source, wanted, python)
    try:
        solution = _best(provider_for(inner, target, workspace))
    except ImpossibleError as error:
        explanation = explain(error.cause, error.provider)
        raise BuildError(
            f"cannot learn what {source.files[-1].filename} requires: no build tools fit",
            details=[explanation.headline, *explanation.details],
        ) from None
    return [build.file for build in solution.builds.values()]
