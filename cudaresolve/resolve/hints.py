"""The nearest changes that turn a refusal into a lock. Each is tried before it is offered.

The trials share a few seconds, and read no file that is not tiny.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from itertools import islice

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from cudaresolve import data
from cudaresolve.compat import rules
from cudaresolve.compat.labels import unlabelled, variant_name
from cudaresolve.compat.reasons import Kind
from cudaresolve.errors import CudaResolveError
from cudaresolve.resolve.adjusting import Relaxer, spare_twin
from cudaresolve.resolve.explain import Explanation
from cudaresolve.resolve.model import Build
from cudaresolve.resolve.next_steps import next_steps, source_to_admit
from cudaresolve.resolve.pool import UNLISTED, Pool
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.result import Change
from cudaresolve.resolve.search import ImpossibleError
from cudaresolve.resolve.solution import Solution
from cudaresolve.resolve.solver import solve
from cudaresolve.target.cuda import Driver
from cudaresolve.target.model import Target, check_possible
from cudaresolve.versions import dotted, major_minor
from cudaresolve.workspace import Workspace

SECONDS = 6
_MAX_HINTS = 3


def hints(
    request: Request, explanation: Explanation, pool: Pool, workspace: Workspace
) -> list[str]:
    """What would give a lock or, where no trial finds that out, what to try next."""
    for found in explanation.objections[:1]:
        hashed = [line for line in explanation.lines if line.hashes and line.name == found.name]
        if hashed and found.reason is UNLISTED:
            return [f"check the hashes at {line.origin} against its files" for line in hashed]
    tried = list(islice(_Trials(request, explanation, pool, workspace).hints(), _MAX_HINTS))
    return tried or list(islice(next_steps(pool, explanation), _MAX_HINTS))


class _Trials:
    """The searches that try changes to a refused request, under one shared deadline."""

    def __init__(
        self, request: Request, explanation: Explanation, pool: Pool, workspace: Workspace
    ):
        self.request = request.with_tactics(is_trial=True, deadline=time.monotonic() + SECONDS)
        self.explanation = explanation
        self.pool = pool
        self.target = pool.target
        self.workspace = workspace
        self.reasons = [found.reason for found in explanation.objections]

    def _relaxed(
        self, request: Request, target: Target
    ) -> tuple[Solution, tuple[Change, ...]] | None:
        try:
            check_possible(target)
            if request.policy.relax:
                return Relaxer(request, target, self.workspace).solve()
            return solve(request, target, self.workspace), ()
        except (ImpossibleError, CudaResolveError):
            return None

    def _try(self, request: Request, target: Target | None = None) -> Solution | None:
        found = self._relaxed(request, target or self.target)
        return found[0] if found else None

    def hints(self) -> Iterator[str]:
        changes = [
            *(list(self._twins()) or list(self._variant()) or self._releases()),
            *self._driver(),
            *self._host(),
            *self._fleet(),
            *self._build(),
        ]
        changes = changes or list(self._python())
        yield from changes
        yield from self._waiver(last_resort=not changes)

    def _build(self) -> Iterator[str]:
        name, allowed = source_to_admit(self.pool, self.explanation), self.pool.policy.allow_build
        if name and self._try(self.request.with_policy(allow_build=allowed | {name})):
            yield f"--allow-build {name} locks its source, which `cudaresolve install` compiles"

    def _variant(self) -> Iterator[str]:
        """Where the user named a variant, another variant of the same releases."""

        def without_label(line: Line) -> Line:
            requirement = copy(line.requirement)
            requirement.specifier = SpecifierSet(unlabelled(requirement.specifier))
            return line._replace(requirement=requirement, hashes=frozenset())

        lines = self.request.requirements
        labelled = [line for line in lines if "+" in str(line.requirement.specifier)]
        if self.pool.vendors.sole:
            yield from self._other_index()
        elif any(line in labelled for line in self.explanation.lines):
            freed = tuple(without_label(line) if line in labelled else line for line in lines)
            if solution := self._try(replace(self.request, requirements=freed)):
                builds = [solution.builds[x.name] for x in labelled if x.name in solution.builds]
                cuda = builds[0].package.label.cuda or builds[0].package.toolkit
                which = f"the {variant_name(cuda)} variant" if cuda else "another variant"
                pins = " ".join(f"{build.name}=={build.version}" for build in builds)
                yield f"{which} runs here: {pins}"

    def _other_index(self) -> Iterator[str]:
        """The main index is one variant's, so another variant cannot be searched with it."""
        pool, name = self.pool, rules.framework()
        if not any(found.name == name for found in self.explanation.objections):
            return
        sources = [vendor for vendor in pool.vendors.sources if vendor.row.lists(name)]
        found = filter(pool.is_asked, pool.vendors.releases(sources, name))
        for release in sorted(found, key=lambda release: release.version, reverse=True):
            option = pool.against(release)
            if isinstance(option, Build) and option.facts:
                yield f"{option} has kernels that run here; its index is {release.source.url}"
                return

    def _releases(self) -> Iterator[str]:
        """The same small change that `--relax` would make."""
        if self.request.policy.relax:
            return
        found = self._relaxed(self.request.with_policy(relax=True), self.target)
        if not found or not found[1]:
            return
        solution, changes = found
        moved = [solution.builds[change.name] for change in changes if change.new]
        dropped = "".join(f", without {change.name}" for change in changes if not change.new)
        if len(changes) == len(moved) == 1:
            yield f"{moved[0]} is the nearest release that runs here; --relax takes it"
        elif moved:
            pins = " ".join(dict.fromkeys(f"{build.name}=={build.version}" for build in moved))
            yield f"these run here together: {pins}{dropped}; --relax takes them"

    def _driver(self) -> Iterator[str]:
        windows = self.target.host.is_windows
        for floor in sorted({reason.floor for reason in self.reasons if reason.floor})[:3]:
            version = floor.version(windows)
            if not version[0].isdigit():
                continue
            if self._try(self.request, self.target.with_driver(Driver.parse(version))):
                yield f"it runs on driver {version} (CUDA {dotted(floor.cuda)}) or newer"
                return

    def _host(self) -> Iterator[str]:
        host = next((reason.host for reason in self.reasons if reason.host), None)
        if host and self._try(self.request, replace(self.target, host=host)):
            if host.glibc and host.glibc != self.target.host.glibc:
                yield f"it runs on a system with glibc {dotted(host.glibc)} or newer"
            else:
                yield f"it runs on Python {host.python_label}"
        major = next((reason.system_cuda for reason in self.reasons if reason.system_cuda), None)
        if major and self._try(self.request, replace(self.target, system_cuda=major)):
            yield (
                f"if the system has the CUDA {major} libraries, as NVIDIA's base images do,"
                f" pass --system-cuda {major}"
            )

    def _python(self) -> Iterator[str]:
        """Releases that run may exist only for a newer Python. Name the oldest that has them."""
        host = self.target.host
        blamed = (objection.name for objection in self.explanation.objections)
        gpu_packages = (n for n in blamed if self.pool.is_gpu_project(n) or rules.has_gpu_builds(n))
        if not (name := next(gpu_packages, None)):
            return
        # That package alone is quick to try, so it gets its own time.
        asked = [line.name for line in self.explanation.lines if rules.is_curated(line.name)]
        successor = rules.rules_for(name, None, host.platform).successor
        instead = f", in the place of {name}" if successor else ""
        projects = [successor] if successor else dict.fromkeys(asked or [name])
        lines = tuple(Line(Requirement(project)) for project in projects)
        tactics = replace(self.request.tactics, deadline=time.monotonic() + SECONDS)
        alone = Request(lines, policy=self.request.policy, tactics=tactics)
        if self._try(alone):
            return
        known = map(major_minor, data.table("eras")["python"]["released"])
        for python in (python for python in known if python > host.python[:2]):
            target = replace(self.target, host=replace(host, python=python))
            if solution := self._try(alone, target):
                how = "" if self.request.policy.relax else " with --relax"
                if self._try(
                    replace(self.request, tactics=tactics).with_policy(relax=True), target
                ):
                    yield f"it runs on Python {dotted(python)}{how}"
                else:
                    build = solution.builds.get(name) or solution.builds[solution.roots[0].name]
                    oldest = f"Python {dotted(python)} is the oldest"
                    yield f"{oldest} for which {build.name} runs here{instead}"
                return

    def _fleet(self) -> Iterator[str]:
        gpus = self.target.gpus
        is_one_gpus_fault = len(gpus) > 1 and any(reason.gpu for reason in self.reasons)
        if is_one_gpus_fault and all(self._try(self.request, self.target.alone(g)) for g in gpus):
            yield "each of these GPUs can have a lock of its own: run once for each --gpu"

    def _twins(self) -> Iterator[str]:
        if twins := spare_twin(self.explanation, self.pool):
            spare, kept = twins
            if self._try(self.request.with_policy(without=self.pool.policy.without | {spare})):
                yield f"--without {spare} leaves that one out, so that {kept} stands in for it"

    def _waiver(self, last_resort: bool) -> Iterator[str]:
        others = (Kind.FILE, Kind.REQUIREMENT)
        for fault in islice(
            (o for o in self.explanation.objections if o.reason.kind not in others), 1
        ):
            name, stated = fault.name, rules.rules_for(fault.name, None, self.target.host.platform)
            if stated.placeholder or (stated.must_hold and fault.reason.kind is Kind.GPU_RULE):
                return  # No build of it is meant for this GPU, so it would only fail later.
            # The CPU build of what the user named may be wanted. That of a helper is a shell.
            named = any(line.name == name for line in self.explanation.lines)
            cpu_build = self.reasons[0].kind is Kind.CPU_BUILD and (named or not stated.must_hold)
            if not (last_resort or cpu_build):
                return
            solution = self._try(self.request.with_policy(cpu_ok=self.pool.policy.cpu_ok | {name}))
            if solution and (
                name not in solution.builds or any(solution.builds[name].version.release)
            ):
                yield f"--cpu-ok {name} accepts it without working kernels"
