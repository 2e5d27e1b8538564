"""What a lock says of the GPU packages that have to be built once the rest is installed."""

from __future__ import annotations

import shlex
from typing import NamedTuple

from cudaresolve.compat import rules
from cudaresolve.formats.places import as_words
from cudaresolve.resolve.result import Lock, Pin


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

    torch = next((pin.package for pin in lock.pins if pin.name == rules.framework()), None)
    torch_cuda = (torch.toolkit or torch.cuda) if torch else None
    plans = ((pin, build_plan(lock.target, pin.name, torch_cuda)) for pin in pins)
    return [BuildStep(pin, span(plan.first, plan.last), plan.variables) for pin, plan in plans]


def _in_order(waiting: list[Pin]) -> list[Pin]:
    ordered = []
    while waiting:
        ready = (p for p in waiting if not any(p.name in other.via for other in waiting))
        ordered.append(next(ready, waiting[0]))
        waiting.remove(ordered[-1])
    return ordered
