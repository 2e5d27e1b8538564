"""The verdict on one package by itself. `assess` adds what depends on its neighbours."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product

from cudaresolve.binaries.facts import Binary
from cudaresolve.compat import kernels, loading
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
    problems, jit = _gpu_problems(package, target)
    lost, fatal = _optional_parts(package, target)
    problems += fatal
    warnings = loading.warnings(package, target.host)
    for reason, is_most in _left_out(package, target):
        if is_most:
            problems.append(reason)
        else:
            warnings.append(reason)

    # --cpu-ok waives what concerns the GPU. The package still has to load.
    waived: list[Reason] = []
    if package.cpu_ok:
        problems, waived = [], problems
    if package.fault:
        problems.insert(0, package.fault)
    # A GPU package's import often carries on without a library, so every one of them must load.
    natives = package.required_natives if package.uses_gpu else package.main_natives
    problems += loading.problems(package, natives, target.host)
    problems += _without_a_wheel(package, target)
    return Verdict(
        problems=distinct(problems),
        doubt=_doubt(package, target),
        warnings=() if problems else tuple(warnings),
        lost=tuple(lost.items()),
        waived=tuple(waived),
        jit=jit,
    )


def _gpu_problems(package: Package, target: Target) -> tuple[list[Reason], bool]:
    """What keeps its required code off the GPUs, and whether the driver must compile PTX."""
    problems = [*_rule_problems(package, target), *_compiler_problems(package, target)]
    jit = False
    for binary in package.required:
        for gpu in target.gpus:
            fit = kernels.fit(package, binary, gpu, target)
            if fit.problem:
                problems.append(fit.problem)
            jit = jit or fit.jit
        problems += _function_problems(binary, target)
    choices = [binary_problems(package, b, target) for b in package.alternatives.values()]
    if choices and all(choices):
        problems += choices[-1]
    if package.cuda and target.gpus:
        problems = _with_the_runtimes(problems, list(_runtime_problems(package.cuda, target)))
    return problems, jit


def _with_the_runtimes(problems: list[Reason], runtime: list[Reason]) -> list[Reason]:
    """A driver too old for the whole build makes the lesser demands of its parts moot."""
    floors = [reason.floor for reason in runtime if reason.floor]
    if floors:
        problems = [one for one in problems if not one.floor or one.floor > floors[0]]
    return problems + runtime


def _optional_parts(package: Package, target: Target) -> tuple[dict[str, Reason], list[Reason]]:
    """The features that will not work, and any faults in them that stop the whole package."""
    lost: dict[str, Reason] = {}
    fatal = []
    for binary, feature in package.optional.items():
        reasons = binary_problems(package, binary, target)
        # A program leaves out a library that lacks the GPU, but walks into PTX that is too new.
        if reasons and all(reason.kind is Kind.PTX for reason in reasons):
            fatal += reasons
        elif reasons:
            lost[feature] = reasons[0]
    for binary, gpu in product(package.required, target.gpus):
        for linked_feature, reason in kernels.linked_in_problems(binary, gpu, target):
            if linked_feature:
                lost.setdefault(linked_feature, reason)
    return lost, fatal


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
    if package.rules.curated:
        return
    for gpu in target.gpus:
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
    problems += _function_problems(binary, target)
    natives = [native for native in package.natives if native.path == binary.path]
    problems += loading.problems(package, natives, target.host)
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
    if not target.gpus:
        return
    if text := _as_cpu_build(package):
        yield Reason(Kind.CPU_BUILD, text)
    for gpu in target.gpus:
        yield from _gpu_rules(package, gpu, target)


def _as_cpu_build(package: Package) -> str | None:
    """What to say of a release that should hold kernels, and does not."""
    rules, contents = package.rules, package.contents
    if rules.must_hold and package.labelled_for_cpu:
        others = "" if package.is_managed else ", or one for another maker's GPUs"
        return f"is a CPU build{others}"
    if rules.placeholder or (rules.must_hold and not any(package.version.release)):
        return _CPU_BUILD
    if contents and package.built_for_gpu and not contents.has_kernels:
        return "came out with no CUDA kernels"
    if not (contents and rules.must_hold):
        return None
    if rules.must_hold == "kernels":
        binaries = [*package.required, *package.alternatives.values()]
        return None if any(binary.kernels for binary in binaries) else _CPU_BUILD
    return None if package.uses_gpu else _CPU_BUILD


def _gpu_rules(package: Package, gpu: Gpu, target: Target) -> Iterator[Reason]:
    rules = package.rules
    if gpu.arch < rules.min_arch:
        text = f"needs sm_{rules.min_arch} or newer, so it does not run on {gpu}"
        yield Reason(Kind.GPU_RULE, text, gpu=gpu)
    if rules.max_arch and gpu.arch > rules.max_arch:
        text = f"supports nothing newer than sm_{rules.max_arch}, so it does not run on {gpu}"
        yield Reason(Kind.GPU_RULE, text, gpu=gpu)
    if not package.contents:  # These rows only spare a download. Once it is read, its bytes tell.
        for first, isa in rules.quirks.ptx_only.items():
            floor = cuda.isa_floor(major_minor(isa))
            is_met = target.driver_for(gpu).meets(floor, target.host.is_windows)
            if gpu.arch >= int(first.removeprefix("sm_")) and not is_met:
                detail = f"for this GPU, part of it is only PTX of ISA {isa} or newer (declared)"
                yield kernels.ptx_reason(floor, gpu, target, detail)
    if fault := rules.quirks.faults.get(f"sm_{gpu.arch}"):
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
