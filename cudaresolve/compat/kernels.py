"""Whether one binary's GPU code loads on one GPU and driver."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from cudaresolve import data
from cudaresolve.binaries.facts import Binary, Code, Modules
from cudaresolve.binaries.linked_in import linkable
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
    count as one. Those of a library that is linked in are judged apart.
    """

    def weight(group: Modules) -> int:
        return group.count * _generations(group) ** 3

    own = [group for group in binary.kernels if not group.library] or binary.kernels
    if not own:
        return []
    top = max(own, key=weight)
    per_gpu = matching(binary, package.rules.per_gpu)
    if per_gpu or _generations(top) == 1:
        peers = [group for group in own if per_gpu or 4 * weight(group) >= weight(top)]
        return [Modules(top.count, tuple(code for group in peers for code in group.entries))]
    return [top] + [
        group
        for group in own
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
    target = target.alone(gpu)
    jit = False
    for group in general:
        usable = _usable(group, binary, gpu, target)
        if not usable:
            held = f"{binary.name} holds {holdings(group.entries)}"
            return Fit(Reason(Kind.KERNELS, f"has no kernels for {gpu}", (held,), gpu))
        if problem := _needs_newer_driver(usable, binary, gpu, target, promised=promised):
            return Fit(problem)
        jit = jit or bool(usable[0].isa)
    if promised:
        return Fit(jit=jit)

    for group in binary.kernels:
        usable = [] if group.library else _usable(group, binary, gpu, target)
        if problem := _needs_newer_driver(usable, binary, gpu, target):
            return Fit(problem)
    for feature, problem in linked_in_problems(binary, gpu, target):
        if not feature:
            return Fit(problem)
    return Fit(jit=jit)


def linked_in_problems(binary: Binary, gpu: Gpu, target: Target) -> list[tuple[str | None, Reason]]:
    """The faults of NVIDIA's libraries inside a binary, each with the feature that it costs.

    Such a library has a set of modules for each generation of GPU, so those count as one.
    """
    found = []
    for library in linkable():
        groups = [group for group in binary.kernels if group.library == library.name]
        if not groups:
            continue
        whole = Modules(1, tuple(code for group in groups for code in group.entries))
        if usable := _usable(whole, binary, gpu, target):
            problem = _needs_newer_driver(usable, binary, gpu, target.alone(gpu))
        else:
            text = f"has {library.title} linked in, with no kernels for {gpu}"
            held = f"the {library.title} in {binary.name} holds {holdings(whole.entries)}"
            problem = Reason(Kind.KERNELS, text, (held,), gpu)
        if problem:
            found.append((library.feature, problem))
    return found


def _usable(group: Modules, binary: Binary, gpu: Gpu, target: Target) -> list[Code]:
    """The entries that the driver would choose among for this GPU."""
    driver = target.driver_for(gpu).cuda
    usable = [code for code in group.entries if targets(code, gpu.arch, binary.toolkit, driver)]
    # The driver takes machine code where there is any, and does not fall back to PTX.
    return [code for code in usable if not code.isa] or usable


def _needs_newer_driver(
    usable: list[Code], binary: Binary, gpu: Gpu, target: Target, *, promised: bool = False
) -> Reason | None:
    """The reason, where the driver can load none of these. It names the nearest that could."""
    unmet = []
    for code in usable:
        floor = max(_floors(code, promised), default=None)
        if not floor or target.driver.meets(floor, target.host.is_windows):
            return None
        unmet.append((floor, code))
    if not unmet:
        return None
    floor, code = min(unmet, key=lambda pair: pair[0])
    return _driver_reason(binary, code, floor, gpu, target)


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
    groups = [(binary, group) for binary, group in groups if not group.library]

    def serving(arch: int) -> int:
        return sum(
            group.count
            for binary, group in groups
            if any(targets(code, arch, binary.toolkit, driver) for code in group.entries)
        )

    built = {code.arch for _, group in groups for code in group.entries}
    return serving(gpu.arch), max(map(serving, built), default=0)
