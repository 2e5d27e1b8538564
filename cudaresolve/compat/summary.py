"""A package's facts in a few words."""

from __future__ import annotations

from cudaresolve.binaries.facts import Binary
from cudaresolve.compat.kernels import general_modules
from cudaresolve.compat.package import Package, main_binary
from cudaresolve.compat.reasons import holdings
from cudaresolve.versions import dotted


def describe_kernels(package: Package, alternative: Binary | None = None) -> str:
    """What the general modules of its main binary hold, and for which CUDA."""
    main = alternative or main_binary(package.required)
    release = (alternative and alternative.toolkit) or package.cuda
    precise = release and (release[1] or release == package.toolkit)
    built = f"CUDA {dotted(release) if precise else release[0]}" if release else ""
    if not main:
        compiles = package.rules.compiler or package.rules.compilers or package.compiles
        held = "compiles kernels at run time" if compiles else "no kernels of its own"
    else:
        held = holdings(general_modules(package, main)[0].entries)
    return "; ".join(filter(None, [held, built]))
