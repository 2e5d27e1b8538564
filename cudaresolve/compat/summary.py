"""A package's facts in a few words, and the drivers on which it runs for each GPU."""

from __future__ import annotations

from typing import NamedTuple

from cudaresolve.binaries.facts import Binary
from cudaresolve.compat.kernels import general_modules
from cudaresolve.compat.package import Package, main_binary
from cudaresolve.compat.reasons import Kind, Reason, holdings
from cudaresolve.compat.verdict import judge
from cudaresolve.errors import InputError
from cudaresolve.target import cuda
from cudaresolve.target.cuda import Architecture, Driver
from cudaresolve.target.gpus import Gpu
from cudaresolve.target.host import Host
from cudaresolve.target.model import Target, check_drives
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


class Support(NamedTuple):
    """Whether a package runs on one architecture, and from which driver."""

    architecture: Architecture
    driver: str | None
    """The oldest driver on which it runs, if any."""
    jit: bool = False
    problem: Reason | None = None


def support(package: Package) -> list[Support]:
    """One row for each common architecture, by the verdict on the package alone."""
    windows = package.platform.startswith("windows")
    host = Host((3, 12), package.platform)
    floors = (cuda.release_floor(release.cuda) for release in cuda.releases())
    drivers = [Driver(floor.version(windows), floor.cuda) for floor in floors]
    rows = []
    for known in cuda.architectures().values():
        if not known.example or (known.tegra and package.platform != "linux-aarch64"):
            continue
        gpu = Gpu(known.arch)
        row = Support(known, None)
        for driver in drivers:
            try:
                check_drives(driver, gpu)
            except InputError:
                continue
            verdict = judge(package, Target((gpu,), driver, host))
            problems = [problem for problem in verdict.problems if problem.kind is not Kind.LIBRARY]
            if not problems:
                row = Support(known, driver.version, verdict.jit)
                break
            row = row._replace(problem=problems[0])
        rows.append(row)
    return rows
