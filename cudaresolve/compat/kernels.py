"""Whether one binary's GPU code loads on one GPU and driver."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from cudaresolve import data
from cudaresolve.binaries.facts import Binary, Code, Modules
from cudaresolve.compat.package import Package, matching
from cudaresolve.compat.reasons import Kind, Reason, holdings
from cudaresolve.target import cuda
from cudaresolve.target.cuda import Floor
from cudaresolve.target.gpus import Gpu
from cudaresolve.target.model import Target
from cudaresolve.versions import MajorMinor, dotted, major_minor


def targets(code: Code, arch: int, toolkit: MajorMinor | None, driver: MajorMinor = (0, 0)) -> bool:
    """Whether a GPU of this architecture can use this code, given a new enough driver.

    `toolkit` compiled the code, and `driver` is the driver's CUDA. Both matter only on a Jetson.
    """
    if code.arch == arch:
        return True
    if (code.isa or code.lto) and not code.suffix:
        return code.arch < arch
    if cuda.is_tegra(arch) or cuda.is_tegra(code.arch):
        return not code.suffix and any(
            row["device"] == arch
            and code.arch in row["runs"]
            and (toolkit or (0, 0)) >= major_minor(row["since"])
            and driver >= major_minor(row.get("driver", "0"))
            for row in data.table("cuda")["tegra"]["rows"]
        )
    return code.suffix != "a" and code.arch // 10 == arch // 10 and code.arch < arch


def _generations(group: Modules) -> int:
    return len({code.arch // 10 for code in group.entries})


def general_modules(package: Package, binary: Binary) -> list[Modules]:
    """The modules built for the binary's whole list of GPUs, as against its fast paths.

    Fast paths are built for one or two generations, and can be the most numerous. So modules
    weigh by the cube of the generations that they span, and the general ones are the heaviest
    group, with any that comes within a third of it and spans as many. Where no group spans
    generations, or a rule says so, the binary has a set of modules for each, and those sets
    count as one.
    """

    def weight(group: Modules) -> int:
        return group.count * _generations(group) ** 3

    if not binary.kernels:
        return []
    top = max(binary.kernels, key=weight)
    per_gpu = matching(binary, package.rules.per_gpu)
    if per_gpu or _generations(top) == 1:
        peers = [group for group in binary.kernels if per_gpu or 4 * weight(group) >= weight(top)]
        return [Modules(top.count, tuple(code for group in peers for code in group.entries))]
    return [top] + [
        group
        for group in binary.kernels
        if group is not top
        and 3 * weight(group) >= weight(top)
        and _generations(group) >= max(_generations(top), 3)
    ]


class Fit(NamedTuple):
    """How one binary fares on one GPU."""

    problem: Reason | None = None
    jit: bool = False
    """Whether the driver must compile the general modules from PTX at start-up."""


def _floors(code: Code, promised: bool) -> Iterator[Floor]:
    if code.isa:
        yield cuda.isa_floor(code.isa)
    if not promised and (floor := cuda.compression_floor(code.compression)):
        yield floor


def fit(package: Package, binary: Binary, gpu: Gpu, target: Target) -> Fit:
    """Judge one binary on one GPU. Its general modules must load.

    Any other module may leave this GPU out, but one that covers it and needs a newer driver
    fails: the program will pick it, and the driver will refuse it. A library whose maker vouches
    for every driver of its CUDA major is taken at its word on those.
    """
    general, promised = general_modules(package, binary), package.rules.promised
    jit, target = False, target.alone(gpu)
    for group in general if promised else dict.fromkeys([*general, *binary.kernels]):
        usable = [
            c for c in group.entries if targets(c, gpu.arch, binary.toolkit, target.driver.cuda)
        ]
        if not usable:
            if group not in general:
                continue
            held = f"{binary.name} holds {holdings(group.entries)}"
            return Fit(Reason(Kind.KERNELS, f"has no kernels for {gpu}", (held,), gpu))
        # The driver takes machine code where there is any, and does not fall back to PTX.
        usable = [code for code in usable if not code.isa] or usable
        jit = jit or (group in general and bool(usable[0].isa))
        needs = [(max(_floors(code, promised), default=None), code) for code in usable]
        unmet = [
            (f, c) for f, c in needs if f and not target.driver.meets(f, target.host.is_windows)
        ]
        if len(unmet) == len(needs):
            floor, code = min(unmet, key=lambda pair: pair[0])
            return Fit(_driver_reason(binary, code, floor, gpu, target))
    return Fit(jit=jit)


def _driver_reason(binary: Binary, code: Code, floor: Floor, gpu: Gpu, target: Target) -> Reason:
    if code.isa and floor == cuda.isa_floor(code.isa):
        detail = f"for this GPU, part of {binary.name} is only PTX of ISA {dotted(code.isa)}"
        return ptx_reason(floor, gpu, target, detail)
    detail = f"{binary.name} holds {code} packed with {code.compression}"
    return _too_old(Kind.DRIVER, "unpack its kernels", floor, gpu, target, detail)


def ptx_reason(floor: Floor, gpu: Gpu, target: Target, detail: str) -> Reason:
    """The reason against PTX that only a newer driver can compile."""
    return _too_old(Kind.PTX, f"compile its PTX for {gpu}", floor, gpu, target, detail)


def _too_old(kind: Kind, job: str, floor: Floor, gpu: Gpu, target: Target, detail: str) -> Reason:
    text = f"needs driver {floor.version(target.host.is_windows)} or newer to {job}"
    return Reason(kind, text, (detail, f"the target has {target.driver_for(gpu)}"), gpu, floor)


def coverage(package: Package, gpu: Gpu, target: Target) -> tuple[int, int]:
    """How many of a package's modules serve this GPU, and how many serve its best-served one.

    The second is not the number of modules, since some packages have a set for each GPU.
    """
    driver = target.driver_for(gpu).cuda
    groups = [(binary, group) for binary in package.required for group in binary.kernels]

    def serving(arch: int) -> int:
        return sum(
            group.count
            for binary, group in groups
            if any(targets(code, arch, binary.toolkit, driver) for code in group.entries)
        )

    built = {code.arch for _, group in groups for code in group.entries}
    return serving(gpu.arch), max(map(serving, built), default=0)
