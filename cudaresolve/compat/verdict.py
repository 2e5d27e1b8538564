"""The verdict on one package by itself. `together` adds what depends on its neighbours."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum

from cudaresolve.binaries.facts import Binary, Release, dotted, parse_release
from cudaresolve.compat import kernels, links
from cudaresolve.compat.package import Package, matching
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.compat.rules import other_hardware
from cudaresolve.target import cuda
from cudaresolve.target.gpus import Gpu
from cudaresolve.target.model import Target

_CPU_BUILD = "is a CPU build or an empty placeholder: it holds no CUDA kernels"


class Status(str, Enum):
    RUNS = "runs"
    FAILS = "fails"
    UNCHECKED = "unchecked"


@dataclass(frozen=True)
class Verdict:
    status: Status
    problems: tuple[Reason, ...] = ()
    lost: tuple[tuple[str, Reason], ...] = ()
    """The optional features that will not work, each with its reason."""
    waived: tuple[Reason, ...] = ()
    """The problems that the user has accepted."""
    jit: bool = False


def judge(package: Package, target: Target) -> Verdict:
    """A package whose contents are unknown can fail on cheap evidence, but never passes."""
    problems = [*_rule_problems(package, target), *_compiler_problems(package, target)]
    jit = False
    for binary in package.required:
        for gpu in target.gpus:
            fit = kernels.fit(package, binary, gpu, target)
            problems += [fit.problem] if fit.problem else []
            jit = jit or fit.jit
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
    waived: list[Reason] = []
    if package.cpu_ok:
        problems, waived = waived, problems
    problems += links.unreachable(package, target)
    # One reason of each kind for each GPU: a package's libraries mostly fail alike.
    distinct = {(reason.kind, reason.gpu): reason for reason in reversed(problems)}
    problems = [reason for reason in problems if distinct[reason.kind, reason.gpu] is reason]
    status = Status.FAILS if problems else Status.RUNS if package.contents else Status.UNCHECKED
    return Verdict(status, tuple(problems), tuple(lost.items()), tuple(waived), jit)


def binary_problems(package: Package, binary: Binary, target: Target) -> list[Reason]:
    """The problems of one optional or alternative binary."""
    fits = (kernels.fit(package, binary, gpu, target) for gpu in target.gpus)
    problems = [fit.problem for fit in fits if fit.problem]
    if binary.kernels and binary.toolkit and target.gpus and not package.rules.promised:
        problems += _runtime_problems(binary.toolkit, target)
    return problems


def _runtime_problems(release: Release, target: Target) -> Iterator[Reason]:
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
    if rules.must_hold and other_hardware(package.version.local or ""):
        yield Reason(Kind.CPU_BUILD, "is a CPU build, or one for another maker's GPUs")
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
            floor = cuda.isa_floor(parse_release(isa))
            if gpu.arch >= int(first[3:]) and not target.driver.meets(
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
            for reason in _runtime_problems(release, target):
                yield replace(reason, details=(detail, *reason.details))


def _compiles_for(release: Release, gpu: Gpu) -> bool:
    known = cuda.architectures().get(gpu.arch)
    return bool(known and known.first <= release <= (known.last or release))
