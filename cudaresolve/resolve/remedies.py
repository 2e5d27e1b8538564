"""The changes that turn a refusal into a lock. Each is proved by a search before it is offered."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from packaging.version import Version

from cudaresolve.compat import rules
from cudaresolve.compat.labels import variant_name
from cudaresolve.compat.reasons import Kind
from cudaresolve.errors import CudaResolveError
from cudaresolve.resolve import dates, trials
from cudaresolve.resolve.adjusting import RELAXING, Adjusted, Adjuster, Move
from cudaresolve.resolve.effort import ALL_HINTS, Effort
from cudaresolve.resolve.explain import Explanation, explain
from cudaresolve.resolve.request import Request
from cudaresolve.resolve.result import Change
from cudaresolve.resolve.search import ImpossibleError
from cudaresolve.target.cuda import Driver
from cudaresolve.target.host import Host
from cudaresolve.target.model import Target, check_possible
from cudaresolve.versions import MajorMinor, dotted
from cudaresolve.workspace import Workspace

_FEW = 3


@dataclass(frozen=True, kw_only=True)
class Remedy:
    """A change with which a lock exists. All of its fields apply together."""

    text: str
    cost: int
    relax: bool = False
    changes: tuple[Change, ...] = ()
    """What `relax` would change."""
    allow_build: frozenset[str] = frozenset()
    cpu_ok: frozenset[str] = frozenset()
    without: frozenset[str] = frozenset()
    python: MajorMinor | None = None
    is_a_flag: bool = True
    """False for one that takes another machine, such as a newer driver."""


def remedies(
    request: Request, explanation: Explanation, target: Target, workspace: Workspace
) -> list[Remedy]:
    """Those that the trials have the time and the evidence to prove, cheapest first."""
    return _Trials(request, explanation, target, workspace).remedies()


class _Trials:
    def __init__(
        self, request: Request, explanation: Explanation, target: Target, workspace: Workspace
    ):
        self._effort = Effort(ALL_HINTS)
        self._request = request.with_tactics(is_trial=True, is_hint=True)
        self._explanation = explanation
        self._reasons = [found.reason for found in explanation.objections]
        self._target = target
        self._workspace = workspace
        self._granted = RELAXING if request.policy.relax else ()
        self._after_relaxing: ImpossibleError | None = None

    def remedies(self) -> list[Remedy]:
        found = [*self._by_flags(), *self._another_python(), *self._another_machine()]
        found = found or list(self._python_and_flags())
        found += self._without_kernels(cheapest=min((one.cost for one in found), default=None))
        return sorted(found, key=lambda remedy: remedy.cost)

    def _try(
        self, target: Target, moves: Collection[Move] = (), request: Request | None = None
    ) -> Adjusted | None:
        # No one trial may take all the time.
        effort = self._effort.part(ALL_HINTS // 2 if Move.FREE in moves else ALL_HINTS // 6)
        request = (request or self._request).with_tactics(effort=effort)
        try:
            check_possible(target)
            return Adjuster(request, target, self._workspace, {*moves, *self._granted}).solve()
        except ImpossibleError as error:
            if Move.FREE in moves and target == self._target:
                self._after_relaxing = error
        except CudaResolveError:
            pass
        return None

    def _by_flags(self) -> Iterator[Remedy]:
        """One flag if that will do, and otherwise those that it takes together."""
        alone = [self._try(self._target, [Move.BUILD, Move.LEAVE_OUT])]
        if not self._granted and not (alone[0] and alone[0].names(Move.LEAVE_OUT)):
            alone.append(self._try(self._target, RELAXING))
        if not self._granted and not any(alone):
            alone.append(self._try(self._target, [*RELAXING, Move.BUILD]))
        for adjusted in alone:
            if adjusted and adjusted.steps:
                yield self._as_remedy(adjusted)

    def _as_remedy(self, adjusted: Adjusted) -> Remedy:
        sources, spares = adjusted.names(Move.BUILD), adjusted.names(Move.LEAVE_OUT)
        relax = bool(adjusted.names(Move.FREE)) and not self._granted
        without = frozenset() if relax or self._granted else spares
        parts = [_in_words(adjusted)] if relax else []
        for name in sorted(without):
            parts.append(
                f"--without {name} leaves that one out, so that the other stands in for it"
            )
        if sources:
            flags = " ".join(f"--allow-build {name}" for name in sorted(sources))
            whose = "its" if len(sources) == 1 else "their"
            parts.append(f"{flags} locks {whose} source, which `cudaresolve install` compiles")
        return Remedy(
            text=", and ".join(parts),
            cost=adjusted.cost,
            relax=relax,
            changes=adjusted.changes if relax else (),
            allow_build=sources,
            without=without,
        )

    def _hosts(self, explanation: Explanation) -> list[Host]:
        """The other Pythons for which a release that was turned down has a file, nearest first."""
        own = self._target.host.python
        hosts = dict.fromkeys(found.reason.host for found in explanation.objections)
        others = [host for host in hosts if host and host.python[:2] != own[:2]]
        return sorted(others, key=lambda host: abs(host.python[1] - own[1]))[:_FEW]

    def _another_python(self) -> Iterator[Remedy]:
        for host in self._hosts(self._explanation):
            if self._try(replace(self._target, host=host)):
                text, python = f"it runs on Python {host.python_label}", host.python
                yield Remedy(text=text, cost=trials.ANOTHER_PYTHON, python=(python[0], python[1]))
                return

    def _python_and_flags(self) -> Iterator[Remedy]:
        """The releases that run may exist only for another Python."""
        error = self._after_relaxing
        explanation = explain(error.cause, error.provider) if error else self._explanation
        for host in self._hosts(explanation):
            adjusted = self._try(replace(self._target, host=host), [*RELAXING, Move.BUILD])
            if adjusted:
                remedy = self._as_remedy(adjusted)
                yield replace(
                    remedy,
                    text=f"on Python {host.python_label}, {remedy.text or 'it runs'}",
                    cost=remedy.cost + trials.ANOTHER_PYTHON,
                    python=(host.python[0], host.python[1]),
                )
                return

    def _another_machine(self) -> Iterator[Remedy]:
        for text in (*self._driver(), *self._system(), *self._fleet()):
            yield Remedy(text=text, cost=trials.ANOTHER_MACHINE, is_a_flag=False)

    def _driver(self) -> Iterator[str]:
        for floor in sorted({reason.floor for reason in self._reasons if reason.floor})[:_FEW]:
            version = floor.version(self._target.host.is_windows)
            if version[0].isdigit() and self._try(self._target.with_driver(Driver.parse(version))):
                yield f"it runs on driver {version} (CUDA {dotted(floor.cuda)}) or newer"
                return

    def _system(self) -> Iterator[str]:
        target = self._target
        hosts = (reason.host for reason in self._reasons if reason.host)
        host = next((host for host in hosts if host.glibc != target.host.glibc), None)
        if host and host.glibc and self._try(replace(target, host=host)):
            yield f"it runs on a system with glibc {dotted(host.glibc)} or newer"
        major = next((reason.system_cuda for reason in self._reasons if reason.system_cuda), None)
        if major and self._try(replace(target, system_cuda=major)):
            yield (
                f"if the system has the CUDA {major} libraries, as NVIDIA's base images do,"
                f" pass --system-cuda {major}"
            )

    def _fleet(self) -> Iterator[str]:
        gpus = self._target.gpus
        is_one_gpus_fault = len(gpus) > 1 and any(reason.gpu for reason in self._reasons)
        if is_one_gpus_fault and all(self._try(self._target.alone(gpu)) for gpu in gpus):
            yield "each of these GPUs can have a lock of its own: run once for each --gpu"

    def _without_kernels(self, cheapest: int | None) -> Iterator[Remedy]:
        """`--cpu-ok`, where nothing cheaper helps or a CPU build may be just what was meant."""
        explanation, others = self._explanation, (Kind.FILE, Kind.REQUIREMENT, Kind.NEIGHBOUR)
        fault = next((one for one in explanation.objections if one.reason.kind not in others), None)
        if not fault:
            return
        name, stated = fault.name, rules.rules_for(fault.name, None, self._target.host.platform)
        if stated.placeholder or (stated.must_hold and fault.reason.kind is Kind.GPU_RULE):
            return  # No build of it is meant for this GPU, so it would only fail later.
        cost = trials.WITHOUT_KERNELS
        if cheapest is not None:
            if dates.is_framework(name):
                cost = max(cost, cheapest + 1)  # Without its kernels, nothing would use the GPU.
            if cheapest < cost and not self._cpu_build_may_be_meant(name, stated):
                return
        if self._locks_with_a_waiver(name):
            text = f"--cpu-ok {name} accepts it without working kernels"
            yield Remedy(text=text, cost=cost, cpu_ok=frozenset([name]))

    def _cpu_build_may_be_meant(self, name: str, stated: rules.Rules) -> bool:
        """The CPU build of what the user named may be wanted. That of a helper is a shell."""
        if self._reasons[0].kind is not Kind.CPU_BUILD:
            return False
        return not stated.must_hold or any(line.name == name for line in self._explanation.lines)

    def _locks_with_a_waiver(self, name: str) -> bool:
        request = self._request.with_policy(cpu_ok=self._request.policy.cpu_ok | {name})
        adjusted = self._try(self._target, request=request)
        if not adjusted:
            return False
        build = adjusted.solution.builds.get(name)
        is_placeholder = build and not any(build.version.release)
        return not is_placeholder


def _in_words(adjusted: Adjusted) -> str:
    """What `--relax` would do."""
    changes, request = adjusted.changes, adjusted.solution.request
    moved = [adjusted.solution.builds[change.name] for change in changes if change.new]
    pins = " ".join(dict.fromkeys(f"{build.name}=={build.version}" for build in moved))
    dropped = "".join(f", without {change.name}" for change in changes if not change.new)
    if dropped and not moved:
        return f"it runs here{dropped[1:]}; --relax leaves that out"
    if not moved:
        return "--relax takes other files of the same releases"
    is_same_release = all(
        Version(build.version.public) == Version(request.nearest[build.name].public)
        for build in moved
    )
    cuda = moved[0].package.label.cuda or moved[0].package.toolkit
    if is_same_release and cuda and not dropped:
        return f"the {variant_name(cuda)} variant runs here: {pins}; --relax takes it"
    if len(changes) == 1:
        return f"{moved[0]} is the nearest release that runs here; --relax takes it"
    return f"these run here together: {pins}{dropped}; --relax takes them"
