"""What a lock says of the GPU packages that have to be built once the rest is installed."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING, NamedTuple

from cudaresolve.errors import CudaResolveError
from cudaresolve.locks.places import as_words
from cudaresolve.resolve.result import Lock, Pin

if TYPE_CHECKING:
    from cudaresolve.build.toolchain.plan import BuildPlan


class BuildStep(NamedTuple):
    """One package to compile, with the toolkit and the variables that it needs."""

    pin: Pin
    toolkit: str | None
    """The CUDA toolkits that will do, in words. None for a target with no GPU."""
    variables: dict[str, str]

    @property
    def arguments(self) -> list[str]:
        """For `pip install`. A wheel in pip's cache may have been built for another GPU."""
        return ["--no-deps", "--no-build-isolation", "--no-cache-dir", *as_words(self.pin)]

    def describe(self) -> list[str]:
        """Return the lines that give this build's toolkit, variables and pip command."""
        variables = " ".join(f"{k}={shlex.quote(v)}" for k, v in self.variables.items())
        lines = [f"toolkit: CUDA {self.toolkit}"] if self.toolkit else []
        if variables:
            lines.append(f"variables: {variables}")
        return [*lines, f"then: pip install {shlex.join(self.arguments)}"]


def build_steps(lock: Lock) -> list[BuildStep]:
    """Each after those that it requires. Raises `IncompatibleError` where no toolkit will do."""
    pins = _in_order([pin for pin in lock.pins if pin.to_build])
    if not (pins and lock.target.gpus):
        return [BuildStep(pin, None, {}) for pin in pins]
    from cudaresolve.build.toolchain.plan import build_plan, span

    plans = ((pin, build_plan(lock.target, pin.name, lock.torch_cuda)) for pin in pins)
    return [BuildStep(pin, span(plan.first, plan.last), plan.variables) for pin, plan in plans]


def toolkit_remarks(lock: Lock) -> list[str]:
    """What compiles at run time, and the hash of each toolkit that `install` may fetch.

    Raises `IncompatibleError` where a package depends on nvcc and no toolkit builds for the target.
    """
    if not (lock.target.gpus and any(p.to_build or p.package.compiles for p in lock.pins)):
        return []
    from cudaresolve.build.toolchain.offers import offer_for
    from cudaresolve.build.toolchain.plan import build_plan

    plans = [build_plan(lock.target, p.name, lock.torch_cuda) for p in lock.pins if p.to_build]
    lines, at_run_time = _compiling_at_run_time(lock)
    offers = [offer_for(lock.target, plan) for plan in plans + at_run_time]
    for offer in dict.fromkeys(offers):
        if offer:
            lines.append(f"fetch: {offer}, if no toolkit fits; sha256:{offer.sha256}")
    return lines


def _compiling_at_run_time(lock: Lock) -> tuple[list[str], list[BuildPlan]]:
    """A line for each package that calls nvcc as it runs, and a plan where a toolkit suits."""
    from cudaresolve.build.toolchain import hook
    from cudaresolve.build.toolchain.plan import build_plan, span

    lines, plans = [], []
    for pin in lock.pins:
        package = pin.package
        if pin.to_build or not hook.calls_nvcc(package):
            continue
        try:
            plan = build_plan(lock.target, None, lock.torch_cuda)
        except CudaResolveError as error:
            text = f"{package} compiles at run time, but {error.message}"
            if hook.depends_on_nvcc(package):
                hint = f"allow a newer torch, or accept it as it is with --cpu-ok {package.name}"
                raise type(error)(text, details=error.details, hints=[hint]) from error
            lines.append(text)
        else:
            plans.append(plan)
            lines.append(f"{package} compiles at run time, with CUDA {span(plan.first, plan.last)}")
    return lines, plans


def _in_order(waiting: list[Pin]) -> list[Pin]:
    ordered = []
    while waiting:
        ready = (p for p in waiting if not any(p.name in other.via for other in waiting))
        ordered.append(next(ready, waiting[0]))
        waiting.remove(ordered[-1])
    return ordered
