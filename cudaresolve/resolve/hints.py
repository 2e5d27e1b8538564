"""The nearest changes that turn a refusal into a lock. Each is tried before it is offered."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from packaging.requirements import Requirement

from cudaresolve.binaries.facts import dotted
from cudaresolve.compat import rules
from cudaresolve.compat.reasons import Kind
from cudaresolve.errors import CudaResolveError
from cudaresolve.resolve.explain import Explanation, against
from cudaresolve.resolve.model import Build
from cudaresolve.resolve.next_steps import asked_version, by_distance, next_steps, source_to_admit
from cudaresolve.resolve.pool import UNLISTED
from cudaresolve.resolve.request import Line, Request
from cudaresolve.resolve.search import ImpossibleError
from cudaresolve.resolve.solver import Solution, Solver
from cudaresolve.target.cuda import Driver
from cudaresolve.target.model import Target, check_possible
from cudaresolve.vendors.registry import variant_of
from cudaresolve.vendors.tags import unlabelled, variant_name

_MAX_HINTS = 3
_MAX_LINES = 3


def hints(solver: Solver, explanation: Explanation) -> list[str]:
    for finding in explanation.findings[:1]:
        hashed = [line for line in explanation.lines if line.hashes and line.name == finding.name]
        if hashed and finding.reason is UNLISTED:
            # A trial without the hashes could run the build of the very file that they rule out.
            return [f"check the hashes at {line.origin} against its files" for line in hashed]
    tried = list(islice(_Hints(solver, explanation).all(), _MAX_HINTS))
    return tried or list(islice(next_steps(solver.pool, explanation), _MAX_HINTS))


class _Hints:
    def __init__(self, solver: Solver, explanation: Explanation):
        self.solver = solver
        self.request, self.target = solver.request, solver.target
        self.findings = explanation.findings
        self.reasons = [finding.reason for finding in explanation.findings]
        self.lines = explanation.lines
        self.source = source_to_admit(solver.pool, explanation)

    def _try(
        self, request: Request, target: Target, oldest_first: str | None = None
    ) -> Solution | None:
        try:
            check_possible(target)
            workspace = self.solver.workspace
            return Solver(
                request, target, workspace, frugal=True, oldest_first=oldest_first
            ).solve()
        except (ImpossibleError, CudaResolveError):
            return None

    def all(self) -> Iterator[str]:
        changes = [
            *self._twins(),
            *(list(self._variant()) or self._releases()),
            *self._driver(),
            *self._host(),
            *self._fleet(),
            *self._build(),
        ]
        changes = changes or list(islice(self._all_pins(), 1))
        yield from changes
        yield from self._waiver(last_resort=not changes)

    def _with(self, line: Line, specifier: str) -> Request:
        """The request with one line's range changed, and that line decided first."""
        requirement = Requirement(line.name + specifier)
        requirement.extras = line.requirement.extras
        changed = line._replace(requirement=requirement, hashes=frozenset())
        request = self.request
        if any(other is line for other in request.constraints):
            kept = (other for other in request.constraints if other is not line)
            return replace(request, constraints=(changed, *kept))
        rest = (other for other in request.requirements if other is not line)
        return replace(request, requirements=(changed, *rest), preferred={})

    def _build(self) -> Iterator[str]:
        if name := self.source:
            request = replace(self.request, allow_build=self.request.allow_build | {name})
            if self._try(request, self.target):
                yield f"--allow-build {name} locks its source, which needs nvcc to install"

    def _variant(self) -> Iterator[str]:
        """Where the user named a variant, another variant of the same releases."""
        request, vendors = self.request, self.solver.pool.vendors
        labelled = [line for line in request.requirements if "+" in str(line.requirement.specifier)]
        if vendors.sole:
            yield from self._other_index()
        elif any(line is other for line in labelled for other in self.lines):
            freed = {
                id(line): self._with(line, unlabelled(line.requirement.specifier)).requirements[0]
                for line in labelled
            }
            lines = tuple(freed.get(id(line), line) for line in request.requirements)
            if solution := self._try(replace(request, requirements=lines), self.target):
                builds = [solution.pins[x.name].build for x in labelled if x.name in solution.pins]
                cuda = variant_of(builds[0].release) or builds[0].package.toolkit
                which = f"the {variant_name(cuda)} variant" if cuda else "another variant"
                pins = " ".join(f"{build.name}=={build.version}" for build in builds)
                yield f"{which} runs here: {pins}"

    def _other_index(self) -> Iterator[str]:
        """The main index is one variant's, so another variant cannot be searched with it."""
        pool, name = self.solver.pool, rules.framework()
        if not any(finding.name == name for finding in self.findings):
            return
        sources = [vendor for vendor in pool.vendors.sources if vendor.row.lists(name)]
        found = filter(pool.is_asked, pool.vendors.releases(sources, name))
        for release in sorted(found, key=lambda release: release.version, reverse=True):
            option = against(pool, release)
            if isinstance(option, Build) and option.facts:
                yield f"{option} has kernels that run here; its index is {release.source.url}"
                return

    def _releases(self) -> Iterator[str]:
        for line in [line for line in self.lines if line.requirement.specifier][:_MAX_LINES]:
            if line.name in self.request.direct:
                continue
            known = {release.version for release in self.solver.pool.releases(line.name)}
            asked = asked_version(line, known)
            found = []
            for specifier, oldest in ((f">{asked.public}", line.name), (f"<={asked.public}", None)):
                solution = self._try(self._with(line, specifier), self.target, oldest)
                if solution and line.name in solution.pins:
                    found.append(solution.pins[line.name].build.version)
            for nearest in by_distance(found, asked, known)[:1]:
                yield f"{line.name} {nearest} is the nearest release that runs here"

    def _all_pins(self) -> Iterator[str]:
        """Where no single line is to blame, free every line that is involved."""
        ranged = [line for line in self.request.requirements if line.requirement.specifier]
        involved = [line for line in ranged if any(line is other for other in self.lines)]
        for lines in (involved, ranged):
            freed = {id(line): self._with(line, "").requirements[0] for line in lines}
            requirements = tuple(freed.get(id(line), line) for line in self.request.requirements)
            request = replace(self.request, requirements=requirements)
            if len(lines) > 1 and (solution := self._try(request, self.target)):
                builds = [(line, solution.pins.get(line.name)) for line in lines]
                moved = (
                    f"{line.name}=={pin.build.version}"
                    for line, pin in builds
                    if pin and pin.build.version not in line.requirement.specifier
                )
                yield f"these run here together: {' '.join(moved)}"

    def _driver(self) -> Iterator[str]:
        windows = self.target.host.is_windows
        for floor in sorted({reason.floor for reason in self.reasons if reason.floor})[:3]:
            version = floor.version(windows)
            if not version[0].isdigit():
                continue
            if self._try(self.request, replace(self.target, driver=Driver.parse(version))):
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

    def _fleet(self) -> Iterator[str]:
        gpus = self.target.gpus
        if len(gpus) > 1 and any(reason.gpu for reason in self.reasons):
            alone = (replace(self.target, gpus=(gpu,)) for gpu in gpus)
            if all(self._try(self.request, target) for target in alone):
                yield "each of these GPUs can have a lock of its own: run once for each --gpu"

    def _twins(self) -> Iterator[str]:
        for finding in self.findings[:1]:
            if finding.reason.kind is not Kind.TWIN:
                return
            # Leave out the one that lacks the GPU, or else the one that the user did not name.
            named = {line.name for line in self.request.requirements}
            pair = [finding.name, finding.reason.other or ""]
            pair.sort(key=lambda name: (self.solver.pool.is_gpu_project(name), name in named))
            request = replace(self.request, without=self.request.without | {pair[0]})
            if self._try(request, self.target):
                yield f"--without {pair[0]} leaves that one out, so that {pair[1]} stands in for it"

    def _waiver(self, last_resort: bool) -> Iterator[str]:
        faults = (f for f in self.findings if f.reason.kind not in (Kind.FILE, Kind.REQUIREMENT))
        for fault in islice(faults, 1):
            name, kind = fault.name, fault.reason.kind
            needs_kernels = rules.rules_for(name, None, self.target.host.platform).must_hold
            if needs_kernels and kind is Kind.GPU_RULE:
                return  # No build of it is meant for this GPU, so it would only fail later.
            # The CPU build of what the user named may be wanted. That of a helper is a shell.
            named = any(line.name == name for line in self.lines)
            cpu_build = self.reasons[0].kind is Kind.CPU_BUILD and (named or not needs_kernels)
            request = replace(self.request, cpu_ok=self.request.cpu_ok | {name})
            if (last_resort or cpu_build) and self._try(request, self.target):
                yield f"--cpu-ok {name} accepts it without working kernels"
