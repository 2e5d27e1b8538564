"""A package's facts in a few words."""

from __future__ import annotations

from cudaresolve.binaries.facts import Binary
from cudaresolve.compat.kernels import general_modules
from cudaresolve.compat.package import Package, main_binary
from cudaresolve.compat.reasons import holdings
from cudaresolve.versions import dotted


def built_for(package: Package, alternative: Binary | None = None) -> str:
    """Such as "CUDA 12.8", or "CUDA 12" where its bytes tell no more. Empty if they tell none."""
    release = (alternative and alternative.toolkit) or package.cuda
    if not release:
        return ""
    is_precise = release[1] or release == package.toolkit
    return f"CUDA {dotted(release) if is_precise else release[0]}"


def describe_kernels(package: Package, alternative: Binary | None = None) -> str:
    """What the general modules of its main binary hold, and for which CUDA."""
    main = alternative or main_binary(package.required)
    if not main:
        compiles = package.rules.compiler or package.rules.compilers or package.compiles
        held = "compiles kernels at run time" if compiles else "no kernels of its own"
    else:
        held = holdings(general_modules(package, main)[0].entries)
    return "; ".join(filter(None, [held, built_for(package, alternative)]))
