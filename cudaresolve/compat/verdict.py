"""The verdict on one package by itself. `assess` adds what depends on its neighbours."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import islice

from cudaresolve import data
from cudaresolve.binaries.facts import Binary
from cudaresolve.compat import kernels
from cudaresolve.compat.links import Link, Route, calls_into, links
from cudaresolve.compat.package import Package, matching
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.compat.report import Verdict
from cudaresolve.target import cuda
from cudaresolve.target.gpus import Gpu
from cudaresolve.target.model import Target
from cudaresolve.text import some
from cudaresolve.versions import MajorMinor, dotted, major_minor

_CPU_BUILD = "is a CPU build or an empty placeholder: it holds no CUDA kernels"
UNREAD = ("has not been read",)


@lru_cache(maxsize=4096)
def judge(package: Package, target: Target) -> Verdict:
    """Judge a package alone. One that is unread can fail on cheap evidence, but never passes."""
    if not package.has_version:
        return Verdict(doubt=_doubt(package, target))
    problems = [*_rule_problems(package, target), *_compiler_problems(package, target)]
    jit = False
    for binary in package.required:
        for gpu in target.gpus:
            fit = kernels.fit(package, binary, gpu, target)
            problems += [fit.problem] if fit.problem else []
            jit = jit or fit.jit
        problems += _function_problems(binary, target)
    choices = [binary_problems(package, b, target) for b in package.alternatives.values()]
    if choices and all(choices):
        problems += choices[-1]
    if package.cuda and target.gpus:
        runtime = list(_runtime_problems(package.cuda, target))
        # A driver too old for the whole build makes the lesser demands of its parts moot.
        floors = [reason.floor for reason in runtime if reason.floor]
        problems = [p for p in problems if not (floors and p.floor and p.floor <= floors[0])]
        problems += runtime
    lost = {}
    for binary, feature in package.optional.items():
        reasons = binary_problems(package, binary, target)
        # A program leaves out a library that lacks the GPU, but walks into PTX that is too new.
        if reasons and all(reason.kind is Kind.PTX for reason in reasons):
            problems += reasons
        elif reasons:
            lost[feature] = reasons[0]
    warnings: list[Reason] = []
    for reason, is_most in _left_out(package, target):
        (problems if is_most else warnings).append(reason)
    waived: list[Reason] = []
    if package.cpu_ok:
        problems, waived = waived, problems
    problems[:0] = filter(None, [package.fault])
    problems += _system_problems(package, package.required, target)
    problems += _without_a_wheel(package, target)
    return Verdict(
        distinct(problems),
        _doubt(package, target),
        () if problems else tuple(warnings),
        tuple(lost.items()),
        tuple(waived),
        jit,
    )


def as_dependency(package: Package, verdict: Verdict) -> Verdict:
    """The verdict where nothing relies on a package: an optional one then only loses a feature."""
    if not (package.rules.feature and verdict.problems) or package.fault:
        return verdict
    lost = (*verdict.lost, (package.rules.feature, verdict.problems[0]))
    return replace(verdict, problems=(), lost=lost)


def distinct(problems: Iterable[Reason]) -> tuple[Reason, ...]:
    """One reason of each kind for each GPU, since a package's libraries mostly fail alike."""
    first: dict[object, Reason] = {}
    for reason in problems:
        first.setdefault((reason.kind, reason.gpu, reason.other, reason.wheel), reason)
    return tuple(first.values())


def _doubt(package: Package, target: Target) -> tuple[str, ...]:
    if package.doubt or not package.contents:
        return package.doubt or UNREAD
    unknown = [
        p for p in package.contents.unjudged if not matching(Binary(p), package.rules.unused)
    ]
    if unknown and target.gpus and not (package.cpu_ok or package.rules.curated):
        return ("holds GPU code whose architectures cannot be read", f"that is in {some(unknown)}")
    return ()


def _left_out(package: Package, target: Target) -> Iterator[tuple[Reason, bool]]:
    """The modules that leave a GPU out, and whether they are most. Nobody has said what they do."""
    for gpu in target.gpus if not package.rules.curated else ():
        served, most = kernels.coverage(package, gpu, target)
        if served < most:
            text = f"has no kernels for {gpu} in {most - served} of its {most} modules"
            detail = "nothing is known of which ones it needs"
            yield Reason(Kind.KERNELS, text, (detail,), gpu), 2 * served < most


def _function_problems(binary: Binary, target: Target) -> Iterator[Reason]:
    """A library does not load where the driver lacks a function that it imports."""
    floors = ((cuda.function_floor(name), name) for name in calls_into(binary, "driver"))
    floor, name = max(((floor, name) for floor, name in floors if floor), default=(None, ""))
    windows = target.host.is_windows
    if floor and target.gpus and not target.driver.meets(floor, windows):
        details = (
            f"{binary.name} imports {name}, which came with CUDA {dotted(floor.cuda)}",
            f"the target has {target.driver}",
        )
        text = f"needs driver {floor.version(windows)} or newer"
        yield Reason(Kind.DRIVER, text, details, floor=floor)


def _system_problems(package: Package, binaries: list[Binary], target: Target) -> Iterator[Reason]:
    """A wheel's tags need not say which glibc and libstdc++ its libraries were linked against."""
    host = target.host
    if not host.glibc or package.is_managed:
        return
    table = data.table("cuda")["libstdcxx"]["by_glibc"]
    needs = [(b.glibc, b.name, f"GLIBC_{dotted(b.glibc)}") for b in binaries if b.glibc]
    for binary in (b for b in binaries if b.glibcxx and not host.has_own_libstdcxx):
        shipping = (major_minor(glibc) for glibc, n in table.items() if n >= (binary.glibcxx or 0))
        needs += [
            (first, binary.name, f"GLIBCXX_3.4.{binary.glibcxx}") for first in islice(shipping, 1)
        ]
    if needs and max(needs)[0] > host.glibc:
        glibc, name, version = max(needs)
        text = f"needs glibc {dotted(glibc)}, but the target has {dotted(host.glibc)}"
        yield Reason(
            Kind.GLIBC, text, (f"{name} needs {version}",), host=replace(host, glibc=glibc)
        )


def _without_a_wheel(package: Package, target: Target) -> Iterator[Reason]:
    if missing := [link for link in links(package, target) if link.route is Route.NONE]:
        yield from_the_system(missing)


def from_the_system(missing: list[Link]) -> Reason:
    """The reason against a package that needs libraries of which there are no wheels."""
    return Reason(
        Kind.LIBRARY,
        f"needs {', '.join(link.file for link in missing)} from the system",
        (f"NVIDIA has published no wheels for CUDA {missing[0].library.cuda}",),
        system_cuda=missing[0].library.cuda,
    )


def binary_problems(package: Package, binary: Binary, target: Target) -> list[Reason]:
    """The problems of one optional or alternative binary."""
    fits = (kernels.fit(package, binary, gpu, target) for gpu in target.gpus)
    problems = [fit.problem for fit in fits if fit.problem]
    problems += [*_function_problems(binary, target), *_system_problems(package, [binary], target)]
    if binary.kernels and binary.toolkit and target.gpus and not package.rules.promised:
        problems += _runtime_problems(binary.toolkit, target)
    return problems


def _runtime_problems(release: MajorMinor, target: Target) -> Iterator[Reason]:
    floor, windows = cuda.runtime_floor(release), target.host.is_windows
    name = f"CUDA {release[0] if floor.cuda[1] == 0 else dotted(release)}"
    if not target.driver.meets(floor, windows):
        text = f"is built for {name}, which needs driver {floor.version(windows)} or newer"
        yield Reason(Kind.DRIVER, text, (f"the target has {target.driver}",), floor=floor)
    for gpu in target.gpus:
        known = cuda.architectures().get(gpu.arch)
        if known and known.last and release[0] > known.last[0]:
            text = f"is built for {name}, which does not support {gpu}"
            detail = f"CUDA {dotted(known.last)} is the last release for {known.family} GPUs"
            yield Reason(Kind.KERNELS, text, (detail,), gpu)


def _rule_problems(package: Package, target: Target) -> Iterator[Reason]:
    rules, contents = package.rules, package.contents
    if not target.gpus:
        return
    if rules.must_hold and package.labelled_for_cpu:
        other = "" if package.is_managed else ", or one for another maker's GPUs"
        yield Reason(Kind.CPU_BUILD, f"is a CPU build{other}")
    elif rules.placeholder or (rules.must_hold and not any(package.version.release)):
        yield Reason(Kind.CPU_BUILD, _CPU_BUILD)
    elif contents and package.built_for_gpu and not contents.has_kernels:
        yield Reason(Kind.CPU_BUILD, "came out with no CUDA kernels")
    elif contents and rules.must_hold:
        holds = any(b.kernels for b in [*package.required, *package.alternatives.values()])
        if not (holds if rules.must_hold == "kernels" else package.uses_gpu):
            yield Reason(Kind.CPU_BUILD, _CPU_BUILD)
    for gpu in target.gpus:
        if gpu.arch < rules.min_arch:
            text = f"needs sm_{rules.min_arch} or newer, so it does not run on {gpu}"
            yield Reason(Kind.GPU_RULE, text, gpu=gpu)
        if rules.max_arch and gpu.arch > rules.max_arch:
            text = f"supports nothing newer than sm_{rules.max_arch}, so it does not run on {gpu}"
            yield Reason(Kind.GPU_RULE, text, gpu=gpu)
        for first, isa in rules.ptx_only.items() if not contents else ():
            floor = cuda.isa_floor(major_minor(isa))
            if gpu.arch >= int(first[3:]) and not target.driver_for(gpu).meets(
                floor, target.host.is_windows
            ):
                detail = f"for this GPU, part of it is only PTX of ISA {isa} or newer (declared)"
                yield kernels.ptx_reason(floor, gpu, target, detail)
        if fault := rules.faults.get(f"sm_{gpu.arch}"):
            yield Reason(Kind.GPU_RULE, f"has a known fault on {gpu}", (fault,), gpu)


def _compiler_problems(package: Package, target: Target) -> Iterator[Reason]:
    """A compiler that runs with the program must know the GPU, and the driver its output."""
    rules = package.rules
    tools = [
        (rules.compilers[pattern], binary.toolkit, binary.name)
        for binary in package.required
        if binary.toolkit and (pattern := matching(binary, rules.compilers))
    ]
    if rules.compiler:
        tools.append((0, (package.version.major, package.version.minor), "its compiler"))
    for gpu in target.gpus:
        if chosen := max((tool for tool in tools if tool[0] <= gpu.arch), default=None):
            _, release, name = chosen
            detail = f"{name} is from CUDA {dotted(release)}"
            if not _compiles_for(release, gpu):
                yield Reason(Kind.COMPILER, f"cannot compile for {gpu}", (detail,), gpu)
            for reason in _runtime_problems(release, target.alone(gpu)):
                yield replace(reason, details=(detail, *reason.details))


def _compiles_for(release: MajorMinor, gpu: Gpu) -> bool:
    known = cuda.architectures().get(gpu.arch)
    return bool(known and known.first <= release <= (known.last or release))
