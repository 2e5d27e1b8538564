"""Search, read the files that the answer still rests on, and search again until none is left.

A file is downloaded only once it is part of an answer that holds on all cheaper evidence.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version
from resolvelib import ResolutionTooDeep

from cudaresolve.compat import rules
from cudaresolve.errors import UnfinishedError
from cudaresolve.resolve import needs, widening
from cudaresolve.resolve.model import Build, Candidate, Need
from cudaresolve.resolve.pool import Pool
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.search import ImpossibleError, Search
from cudaresolve.resolve.variants import VariantProvider, unsettled
from cudaresolve.target import cuda
from cudaresolve.target.model import Target
from cudaresolve.vendors.network import OutageError
from cudaresolve.workspace import Workspace

SMALL_WHEEL = 40_000_000
MAX_ROUNDS = 200_000
FRUGAL_ROUNDS = 3_000


class Root(NamedTuple):
    """One of the user's lines, and what stands for it in the search."""

    line: Line
    requirement: Requirement


@dataclass(frozen=True)
class Solution:
    roots: Sequence[Root]
    pins: dict[str, Candidate]
    search: Search

    @property
    def builds(self) -> list[Build]:
        return [pin.build for pin in self.pins.values() if not pin.extra]

    def versions(self) -> list[Version]:
        """Of the user's lines, in order: the measure by which one solution beats another."""
        keys = (needs.written(root.requirement)[-1].key for root in self.roots)
        return [Version(self.pins[key].build.version.public) for key in keys]


class Solver:
    """A `frugal` solver, as for a hint, gives up sooner and passes over large unread files."""

    def __init__(
        self,
        request: Request,
        target: Target,
        workspace: Workspace,
        *,
        frugal: bool = False,
        oldest_first: str | None = None,
    ):
        self.request = request
        self.target = target
        self.workspace = workspace
        self.pool = Pool(request, target, workspace.repository, workspace.catalog)
        self.provider = VariantProvider(self.pool, oldest_first)
        self._oldest_first = oldest_first
        self._frugal = frugal

    def solve(self) -> Solution:
        """Raises `ImpossibleError` only where it is established that there is no solution.

        That is, on the sources that answered: `workspace.vendors` knows which did not.
        """
        while True:
            try:
                solution = self._widest()
                if not self._examine(self._unread(solution)):
                    return solution
            except OutageError:
                if not self.pool.drop_lost():
                    raise

    def _unread(self, solution: Solution) -> list[Build]:
        builds, hashed = solution.builds, not self._frugal
        return [
            b for b in builds if b.pending or unsettled(b, builds, self.provider, hashed=hashed)
        ]

    def _widest(self) -> Solution:
        """The user's own sources first, and the vendors' where those fall short."""
        if not self.pool.is_open:
            try:
                solution = self._best()
                if not widening.falls_short(solution.builds, solution.search):
                    return solution
            except ImpossibleError as error:
                if not widening.could_mend([error.cause], self.pool):
                    raise
            self.pool.is_open = True
            self.provider = VariantProvider(self.pool, self._oldest_first)
        self.pool.favoured = None
        return self._best_variant(self._best())

    def _best_variant(self, best: Solution) -> Solution:
        """Another variant of the same torch may allow newer releases of later lines."""
        pool, name = self.pool, rules.framework()
        pin = best.pins.get(name)
        if not (pin and best.search.setbacks) or name in self.request.preferred:
            return best
        same = Need(name, SpecifierSet(f"=={pin.build.version.public}"))
        asked = [same, *(d.need for d in best.search.demands(name) if d.need.line)]
        record = best.versions()
        for other in list(self.provider.matches(asked)):
            if other == pin or other in best.search.setbacks:
                continue
            self.provider.held = other.build
            try:
                if (versions := self._best().versions()) > record:
                    record, pool.favoured = versions, other.build.release
            except ImpossibleError:
                continue
            finally:
                self.provider.held = None
        # Search once more with every release on offer, so that each one passed over has a reason.
        return self._best() if pool.favoured else best

    def _best(self) -> Solution:
        best: Solution | None = None
        failure: ImpossibleError | None = None
        lines = [
            line
            for line in self.request.requirements
            if self.provider.applies(line) and line.name not in self.request.without
        ]
        for roots in product(*(list(self._readings(line)) for line in lines)):
            try:
                solution = self._search(roots)
            except ImpossibleError as error:
                failure = error
                continue
            if not best or solution.versions() > best.versions():
                best = solution
            if not best.search.setbacks:
                break
        if not best:
            assert failure
            raise failure
        return best

    def _readings(self, line: Line) -> Iterator[Root]:
        """A line as it stands or, for a framework named bare, as each GPU build of it."""
        asked, host = line.requirement, self.target.host
        builds = rules.rules_for(line.name, None, host.platform).gpu_builds
        same_project = (other for other in self.request.requirements if other.name == line.name)
        decided = any(other.requirement.extras or other.requirement.url for other in same_project)
        if not builds or decided or line.name in self.request.cpu_ok or not self.target.gpus:
            yield Root(line, asked)
            return
        for build in [build for build in builds if self._could_run(build)] or builds[-1:]:
            requirement = Requirement(build)
            requirement.specifier &= asked.specifier
            yield Root(line, requirement)

    def _could_run(self, build: str) -> bool:
        major = rules.cuda_in_name(build)
        if not major:
            return True
        known = (cuda.architectures().get(gpu.arch) for gpu in self.target.gpus)
        in_range = all(not a or major <= (a.last or (major,))[0] for a in known)
        return in_range and self.target.driver.cuda[0] >= major

    def _search(self, roots: Sequence[Root]) -> Solution:
        wanted = [need for root in roots for need in needs.written(root.requirement, root.line)]
        search = Search(self.provider, wanted)
        rounds = FRUGAL_ROUNDS if self._frugal else MAX_ROUNDS
        try:
            return Solution(roots, search.run(rounds), search)
        except ResolutionTooDeep:
            raise UnfinishedError(
                f"the search gave up after {rounds:,} steps; a lock may still exist",
                hints=[f"narrow the range of {search.most_troubled()}, which was tried most"],
            ) from None

    def _examine(self, pending: list[Build]) -> bool:
        """Read small files together, and large ones singly while the answer still stands.

        Returns whether anything was learned that calls for another search.
        """
        sizes = {build: self.pool.download_size(build) for build in pending}
        small = [build for build in pending if sizes[build] <= SMALL_WHEEL]
        with ThreadPoolExecutor(8) as threads:
            read = list(threads.map(self.pool.examine, small))
        if any(build.verdict.problems for build in read):
            return True
        large = [build for build in pending if sizes[build] > SMALL_WHEEL]
        for build in large:
            if self._frugal:
                self.pool.pass_over(build)
            elif self.pool.examine(build).package.uses_gpu:
                break
        return bool(large) or read != small
