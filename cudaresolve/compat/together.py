"""What packages that each run alone need in order to run side by side."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from cudaresolve.binaries.facts import Binary, Release, dotted
from cudaresolve.binaries.linkage import TORCH_LIBRARY
from cudaresolve.compat.links import Route, extends_torch, links
from cudaresolve.compat.package import Package, matching
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.compat.rules import framework
from cudaresolve.compat.verdict import Status, Verdict, binary_problems, judge
from cudaresolve.target.model import Target


def chosen_alternative(package: Package, cuda: Release | None) -> Binary | None:
    """The one that it loads beside a torch built with this CUDA release."""
    if not cuda or cuda in package.alternatives or not package.rules.alternatives_fall_back:
        return package.alternatives.get(cuda) if cuda else None
    same_major = sorted(release for release in package.alternatives if release[0] == cuda[0])
    nearest = [release for release in same_major if release < cuda][-1:] or same_major[:1]
    return package.alternatives[nearest[0]] if nearest else None


def torch_misfit(extension: Package, torch: Package, target: Target) -> Reason | None:
    """Why an extension does not load beside this torch. None too while torch is still unread."""
    if not (torch.contents and extension.contents):
        return None

    def misfit(text: str, *details: str) -> Reason:
        return Reason(Kind.TORCH, text, details)

    theirs = torch.toolkit
    built = f"CUDA {dotted(theirs)}" if theirs else "the CPU"
    chosen = chosen_alternative(extension, theirs)
    if extension.alternatives and target.gpus and not extension.cpu_ok:
        if not chosen:
            has = ", ".join(map(dotted, sorted(extension.alternatives)))
            return misfit(f"has no library for {torch}, built for {built}", f"it has CUDA {has}")
        for problem in binary_problems(extension, chosen, target):
            return replace(problem, details=(*problem.details, f"it loads that one beside {torch}"))
    if (own := extension.toolkit or extension.cuda) and theirs:
        width = 2 if extension.rules.same_cuda_minor and extension.toolkit else 1
        if own[:width] != theirs[:width]:
            return misfit(
                f"is built for CUDA {dotted(own[:width])}, but {torch} for CUDA"
                f" {dotted(theirs[:width])}"
            )
    eager = [binary for binary in torch.required if not matching(binary, torch.rules.lazy)]
    linked = {name for binary in eager for name in binary.needs}
    eager += [binary for binary in torch.optional if binary.name in linked]
    loaded = torch.contents.provides.union(*(binary.needs for binary in eager))
    needed = [link.file for link in links(extension, target, chosen) if link.route is Route.TORCH]
    for binary in extension.required:
        needed += [n for n in binary.needs if TORCH_LIBRARY.match(n)]
    if absent := sorted(set(needed) - loaded - extension.contents.provides):
        return misfit(f"needs {', '.join(absent)}, which {torch} does not load")
    for binary in extension.required if torch.contents.exports else ():
        if torch.contents.exports and (missing := torch.contents.exports.missing(binary.imports)):
            more = f" and {len(missing) - 1} more" * (len(missing) > 1)
            detail = f"{binary.name} needs the symbol {missing[0]}{more}"
            return misfit(f"was built for another version or C++ ABI than {torch}", detail)
    return None


def overwrites(package: Package, other: Package) -> Reason | None:
    """Why two different projects cannot be installed in one environment."""
    if package.name == other.name:
        return None
    if shared := package.paths & other.paths:
        detail = f"both hold {min(shared)}"
    elif package.rules.twin and package.rules.twin == other.rules.twin:
        detail = f"both provide {package.rules.twin}"
    else:
        return None
    return Reason(Kind.TWIN, f"and {other} overwrite each other", (detail,), other=other.name)


def _link_problems(
    package: Package, others: Sequence[Package], target: Target, supplied: Collection[str]
) -> Iterator[Reason]:
    torch = next((other for other in others if other.name == framework()), None)
    if extends_torch(package):
        if not torch and framework() not in supplied:
            yield Reason(Kind.TORCH, f"needs {framework()}, which is missing")
        elif torch and (reason := torch_misfit(package, torch, target)):
            yield reason
    for link in links(package, target):
        held = any(link.file in other.contents.provides for other in others if other.contents)
        unread = [other.name for other in others if not other.contents]
        if (
            link.route is Route.WHEEL
            and not held
            and link.library.project not in {*supplied, *unread}
        ):
            detail = f"{link.library.wheel} holds it"
            yield Reason(Kind.LIBRARY, f"needs {link.file}, which is missing", (detail,))


def relied_on(package: Package, others: Sequence[Package], target: Target) -> set[str]:
    """The projects that this package cannot work without, even if others can."""
    if package.cpu_ok:
        return set()
    called = {link.file for link in links(package, target) if link.called}
    holders = {
        other.name for other in others if other.contents and called & other.contents.provides
    }
    return holders | set(package.rules.relies_on)


def as_dependency(package: Package, verdict: Verdict) -> Verdict:
    """The verdict where nothing relies on a package: an optional one then only loses a feature."""
    if not (package.rules.feature and verdict.problems):
        return verdict
    lost = (*verdict.lost, (package.rules.feature, verdict.problems[0]))
    status = Status.RUNS if package.contents else Status.UNCHECKED
    return replace(verdict, status=status, problems=(), lost=lost)


def judge_together(
    packages: Sequence[Package],
    target: Target,
    requested: Collection[str] = (),
    supplied: Collection[str] = (),
) -> dict[str, Verdict]:
    """The verdict on each package of one environment.

    `requested` are the projects that the user named, and `supplied` those that the user
    provides in some other way.
    """
    involved = [p for p in packages if not p.contents or p.contents.binaries or p.rules.curated]
    essential = set(requested).union(*(relied_on(p, involved, target) for p in involved))
    extra = {p.name: list(_link_problems(p, involved, target, supplied)) for p in involved}
    for first, second in combinations(involved, 2):
        if reason := overwrites(second, first):
            extra[second.name].append(reason)
    verdicts = {}
    for package in packages:
        verdict = judge(package, target)
        if package.name not in essential:
            verdict = as_dependency(package, verdict)
        if problems := extra.get(package.name):
            verdict = replace(verdict, status=Status.FAILS, problems=(*verdict.problems, *problems))
        verdicts[package.name] = verdict
    return verdicts
