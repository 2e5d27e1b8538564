"""Why something does not run, in a form that reports and hints can both use."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from cudaresolve.binaries.facts import Code
from cudaresolve.target.cuda import Floor
from cudaresolve.target.gpus import Gpu
from cudaresolve.target.host import Host


class Kind(StrEnum):
    """What a reason is about."""

    KERNELS = "kernels"
    PTX = "ptx"
    DRIVER = "driver"
    CPU_BUILD = "cpu-build"
    GPU_RULE = "gpu-rule"
    COMPILER = "compiler"
    LIBRARY = "library"
    TORCH = "torch"
    OVERWRITES = "twin"
    """It and another package install the same files."""
    FILE = "file"
    """The release has no file that the target can use."""
    GLIBC = "glibc"
    SYMBOL = "symbol"
    """A CUDA library beside it lacks a function that it calls."""
    NEIGHBOUR = "neighbour"
    """It is known not to work with the version of another package."""
    REQUIREMENT = "requirement"


@dataclass(frozen=True)
class Reason:
    """One fact that counts against a package, with any change to the target that removes it."""

    kind: Kind
    text: str
    """Completes a sentence that starts with the package's name and version."""
    details: tuple[str, ...] = ()
    gpu: Gpu | None = None
    floor: Floor | None = None
    """A driver that would remove this reason."""
    host: Host | None = None
    """A Python or glibc that would remove it."""
    system_cuda: int | None = None
    """The system CUDA libraries that would remove it."""
    other: str | None = None
    """The second project, in a reason about two."""
    wheel: str | None = None
    """A requirement that would remove it."""


def holdings(codes: Iterable[Code]) -> str:
    """For example ``sm_75 sm_80 sm_90a and PTX for compute_80``."""
    ordered = sorted(codes, key=lambda code: (code.arch, code.suffix))
    sass = " ".join(dict.fromkeys(str(code) for code in ordered if not (code.isa or code.lto)))
    ptx = " ".join(dict.fromkeys(str(code) for code in ordered if code.isa))
    if not (sass or ptx):
        return "only LTO IR for " + " ".join(dict.fromkeys(map(str, ordered)))
    if not sass:
        return f"only PTX for {ptx}"
    return f"{sass} and {f'PTX for {ptx}' if ptx else 'no PTX'}"
