"""The verdict on each pin of a lock, beside the others."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

from cudaresolve.checking.graph import Graph
from cudaresolve.checking.locating import Located, Locator
from cudaresolve.compat import rules
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.compat.together import judge_together
from cudaresolve.compat.verdict import Status, Verdict
from cudaresolve.errors import InputError
from cudaresolve.formats.locked import LockedPin, LockFile
from cudaresolve.index.dependencies import allows_python
from cudaresolve.index.files import normalize
from cudaresolve.resolve.request import Request
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace

_THREADS = 8


class Checked(NamedTuple):
    located: Located
    verdict: Verdict
    doubt: tuple[str, ...]
    """For an unchecked pin: the rest of a sentence about it, and then any details."""

    def __str__(self) -> str:
        located = self.located
        return str(located.package) if located.pin.version or located.build else located.pin.name


@dataclass(frozen=True)
class Report:
    target: Target
    pins: tuple[Checked, ...]
    roots: dict[str, str]
    """The projects that the rest are there for, each with the requirement that brings it in."""
    notes: tuple[str, ...]

    @property
    def status(self) -> Status:
        return worst(pin.verdict.status for pin in self.pins)

    def having(self, status: Status) -> list[Checked]:
        return [pin for pin in self.pins if pin.verdict.status is status]


def worst(statuses: Iterable[Status]) -> Status:
    order = [Status.RUNS, Status.UNCHECKED, Status.FAILS]
    return max(statuses, key=order.index, default=Status.RUNS)


def check(lock: LockFile, target: Target, workspace: Workspace, policy: Request) -> Report:
    """`lock` holds the pins for the target alone. `policy` has the user's waivers."""
    pins = [pin for pin in _one_each(lock.pins) if pin.name not in policy.without]
    # A cut-off date limits what a fix may take, and not what the lock already has.
    locator = Locator(replace(policy, exclude_newer=None), target, workspace)
    with ThreadPoolExecutor(_THREADS) as threads:
        found = list(threads.map(locator.locate, pins))
    return _Judge(lock, {item.pin.name: item for item in found}, target, policy).report()


def _one_each(pins: Iterable[LockedPin]) -> list[LockedPin]:
    chosen: dict[str, LockedPin] = {}
    for pin in sorted(pins, key=lambda pin: (pin.name, not (pin.version or pin.url))):
        first = chosen.setdefault(pin.name, pin)
        if first.version and pin.version and first.version != pin.version:
            raise InputError(
                f"the lock pins {pin.name} to both {first.version} and {pin.version} on the target"
            )
    return list(chosen.values())


class _Judge:
    def __init__(
        self, lock: LockFile, located: dict[str, Located], target: Target, policy: Request
    ):
        self.lock = lock
        self.located = located
        self.target = target
        self.policy = policy
        self.graph = Graph(located, target, policy.without)
        self.roots = self.graph.roots(lock.roots)
        self.notes: list[str] = []
        # pip reads the metadata again, and without hashes it adds what a file leaves out.
        self.enforced = lock.tool == "requirements" and not lock.no_deps
        self.open = self.enforced and not any(pin.hashes for pin in lock.pins)

    def report(self) -> Report:
        supplied = set(self.policy.without)
        if self.open:
            supplied.update(name for pin in self.located for name in self.graph.missing(pin))
        packages = [item.package for item in self.located.values()]
        verdicts = judge_together(packages, self.target, self.lock.roots, supplied)
        pins = tuple(self._checked(item, verdicts[name]) for name, item in self.located.items())
        extras = self.graph.gpu_extras
        roots = {name: f"{name}[{extras[name]}]" if extras[name] else name for name in self.roots}
        return Report(self.target, pins, roots, tuple(self.notes))

    def _checked(self, item: Located, verdict: Verdict) -> Checked:
        name, doubt = item.pin.name, item.doubt
        problems = [*filter(None, [item.fault]), *verdict.problems]
        if not (item.pin.version or item.build):
            problems = []  # They would be about a version that it does not have.
        problems += [*self._python(item), *self._ranges(item), *self._cpu_only(item)]
        if missing := self.graph.missing(name):
            more = f" and {len(missing) - 3} more" * (len(missing) > 3)
            text = f"requires {', '.join(missing[:3])}{more}, which the lock does not pin"
            if not self.enforced or all(map(rules.need_not_be_read, missing)):
                self.notes.append(f"{item.package} {text}")
            elif self.open:
                doubt = doubt or (text, "the installer picks those, so they cannot be judged")
            else:
                problems.insert(0, Reason(Kind.REQUIREMENT, text))
        status = Status.FAILS if problems else Status.UNCHECKED if doubt else Status.RUNS
        return Checked(item, replace(verdict, status=status, problems=tuple(problems)), doubt)

    def _python(self, item: Located) -> Iterator[Reason]:
        python = self.target.host.markers["python_full_version"]
        if item.metadata and not allows_python(item.metadata.requires_python, python, caps=False):
            text = f"needs Python {item.metadata.requires_python}, but the target has {python}"
            yield Reason(Kind.FILE, text)

    def _ranges(self, item: Located) -> Iterator[Reason]:
        for requirement in filter(self.graph.breaks, self.graph.requires[item.pin.name]):
            other = self.located[normalize(requirement.name)].package
            text = f"requires {other.name}{requirement.specifier}, but the lock has {other.version}"
            if self.enforced:
                yield Reason(Kind.REQUIREMENT, text, other=other.name)
            else:
                self.notes.append(f"{item.package} {text}")

    def _cpu_only(self, item: Located) -> Iterator[Reason]:
        """A framework whose GPU code is in other packages, none of which is pinned."""
        package = item.package
        on_gpu = package.uses_gpu or self.graph.gpu_extras[package.name] or package.cpu_ok
        if (
            self.target.gpus
            and package.rules.gpu_builds
            and item.metadata
            and not (on_gpu or item.doubt)
        ):
            text = "is here without a GPU build"
            if package.name in self.roots:
                builds = " or ".join(package.rules.gpu_builds)
                yield Reason(Kind.CPU_BUILD, text, (f"that takes {builds}",))
            else:
                self.notes.append(f"{package} {text}")
