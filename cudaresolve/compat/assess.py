"""The verdict on a set of packages. Every command gets its answer from `assess`."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property

from packaging.requirements import Requirement

from cudaresolve.binaries.facts import Binary
from cudaresolve.compat.graph import Graph
from cudaresolve.compat.links import Link, Route, holders, links, loader_name
from cudaresolve.compat.neighbours import bounds, broken_bound, missing_functions, overwrites
from cudaresolve.compat.package import Package
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.compat.report import Report, Verdict
from cudaresolve.compat.rules import Bound, framework, is_gpu_extra
from cudaresolve.compat.summary import describe_kernels
from cudaresolve.compat.torch import (
    chosen_alternative,
    loaded_by,
    needs_torch,
    sum_of,
    symbol_misfit,
    toolkit_misfit,
    torch_misfit,
)
from cudaresolve.compat.verdict import as_dependency, distinct, from_the_system, judge
from cudaresolve.dependencies import allows_python, parse_requirement
from cudaresolve.names import normalize
from cudaresolve.target.model import Target
from cudaresolve.text import some


class Closure(Enum):
    """What becomes of a requirement that the set does not meet."""

    AS_IS = "as is"
    """Nothing. The set is installed already, or its installer follows no requirements."""
    CHECKED = "checked"
    """The installer refuses the set, as pip does a hashed lock."""
    COMPLETED = "completed"
    """The installer adds what is missing, as pip does for plain pins."""
    PARTIAL = "partial"
    """It is not known, because the set is only a part of what is installed, as in a log."""


@dataclass(frozen=True)
class PackageSet:
    """Packages that are, or would be, installed together."""

    packages: Sequence[Package]
    requested: Collection[str] = ()
    """The projects that the user is known to have asked for. The graph shows the others."""
    supplied: Collection[str] = ()
    """The projects that are provided in some other way, and are taken to be fine."""
    closure: Closure = Closure.AS_IS
    plain: Collection[str] = ()
    """Projects that are known to have no GPU code, so that it does not matter which is added."""
    overridden: Collection[str] = ()
    """The projects whose versions the user has settled, whatever other packages ask."""
    newest: bool = False
    """Whether the user chose the newest versions over those that are known to work together."""
    adds_loaders: bool = False
    """Whether each package that needs a loader is about to be given one."""


def assess(packages: PackageSet, target: Target) -> Report:
    """Judge each package on the target, alone and beside the others."""
    return _Assessment(packages, target).report()


def _suppliers(packages: Sequence[Package]) -> dict[str, Package]:
    """The wheel that holds each CUDA library for others to use. NVIDIA's own come last, and win."""
    suppliers = {}
    for package in sorted(packages, key=lambda package: package.rules.promised):
        if package.is_managed or not package.contents:
            continue
        for file in package.contents.provides:
            if package.rules.promised or any(k.project == package.name for k in holders(file)):
                suppliers[file] = package
    return suppliers


class _Assessment:
    """One run of `assess`, with what it has worked out about the set as a whole."""

    def __init__(self, members: PackageSet, target: Target):
        self.members = members
        self.target = target
        self.by_name = {package.name: package for package in members.packages}
        self.graph = Graph(self.by_name, target, members.supplied)
        self.roots = self.graph.roots(members.requested)
        self.requested = {*members.requested, *(self.roots - self._spare())}
        self.supplied = set(members.supplied)
        self.added: set[str] = set()
        if members.closure is Closure.COMPLETED:
            self.added = {name for owner in self.by_name for name in self.graph.missing(owner)}
        self.suppliers = _suppliers(members.packages)

    def _spare(self) -> set[str]:
        """The packages that are not the user's choice, even where nothing requires them."""
        managed = {package.name for package in self.members.packages if package.is_managed}
        # NVIDIA's libraries are often left behind, or were locked for a package that is gone.
        libraries = {name for name in self.roots if self.by_name[name].rules.promised}
        return managed if libraries == self.roots else managed | libraries

    def report(self) -> Report:
        """Judge every package of the set."""
        found = {name: self._links(package) for name, package in self.by_name.items()}
        essential = set(self.requested)
        for package in (p for p in self.members.packages if not p.cpu_ok):
            called = (self.suppliers.get(link.file) for link in found[package.name] if link.called)
            essential.update(package.rules.relies_on, (owner.name for owner in called if owner))
        verdicts = {
            name: self._verdict(package, found[name], name in essential)
            for name, package in self.by_name.items()
        }
        extras = {name: self.graph.gpu_extra(name) for name in sorted(self.roots)}
        roots = {name: f"{name}[{extra}]" if extra else name for name, extra in extras.items()}
        return Report(self.target, self.by_name, verdicts, roots)

    @cached_property
    def torch(self) -> Package | None:
        """The set's torch, if it has one."""
        return sum_of([p for p in self.members.packages if p.project == framework()])

    @cached_property
    def _loaded_by_torch(self) -> set[str]:
        return loaded_by(self.torch, self.suppliers) if self.torch else set()

    def _alternative(self, package: Package) -> Binary | None:
        return chosen_alternative(package, self.torch.toolkit if self.torch else None)

    def _links(self, package: Package) -> list[Link]:
        """A package's links, now that it is known which libraries torch really loads."""
        torch = self.torch
        is_read = torch and torch.contents and not torch.is_managed
        is_known = torch and is_read and not self._open_questions(torch.name)

        def settled(link: Link) -> Link:
            if link.route is not Route.TORCH or not is_known or link.file in self._loaded_by_torch:
                return link
            return link._replace(route=Route.LOADER if link.library.wheel else Route.NONE)

        return list(map(settled, links(package, self.target, self._alternative(package))))

    def _verdict(self, package: Package, found: list[Link], essential: bool) -> Verdict:
        verdict = judge(package, self.target)
        if not essential:
            verdict = as_dependency(package, verdict)
        problems, warnings = list(verdict.problems), list(verdict.warnings)
        beside_torch = list(self._torch_problems(package))
        problems += beside_torch or self._link_problems(package, found)
        problems += self._overwriting(package)
        for reason, is_fatal in self._requirements(package):
            (problems if is_fatal else warnings).append(reason)
        is_gpu_package = package.uses_gpu or package.compiles
        kernels = describe_kernels(package, self._alternative(package)) if is_gpu_package else None
        return replace(
            verdict,
            problems=distinct(problems) if package.has_version else (),
            doubt=verdict.doubt or self._doubt(package),
            warnings=tuple(warnings),
            lost=(*verdict.lost, *self._lost_beside_torch(package, verdict)),
            kernels=package.in_words or kernels,
            links=tuple(found),
        )

    def _is_accounted_for(self, project: str) -> bool:
        """Whether a project's absence from the set, or its being unread, shows nothing."""
        unread = project in self.by_name and not self.by_name[project].contents
        is_partial = self.members.closure is Closure.PARTIAL
        return unread or is_partial or project in self.supplied or project in self.added

    def _torch_problems(self, package: Package) -> Iterator[Reason]:
        if package.project == framework() or package.is_managed:
            return
        if self.torch and not package.cpu_ok:
            yield from filter(None, [toolkit_misfit(package, self.torch)])
        if not needs_torch(package):
            yield from self._beside_conda(package)
        elif not self.torch and not self._is_accounted_for(framework()):
            yield Reason(Kind.TORCH, f"needs {framework()}, which is missing")
        elif self.torch and self.torch.has_version:
            yield from filter(None, [torch_misfit(package, self.torch, self.target)])

    def _beside_conda(self, wheel: Package) -> Iterator[Reason]:
        """conda keeps its own packages on one CUDA major, and a wheel has to join them."""
        if not (wheel.cuda and wheel.uses_gpu) or wheel.rules.promised:
            return
        for other in self.members.packages:
            if (
                other.is_managed
                and other.metadata
                and other.cuda
                and other.cuda[0] != wheel.cuda[0]
            ):
                theirs = f"conda's {other} for CUDA {other.cuda[0]}"
                yield Reason(Kind.LIBRARY, f"is built for CUDA {wheel.cuda[0]}, but {theirs}")

    def _lost_beside_torch(self, package: Package, alone: Verdict) -> Iterator[tuple[str, Reason]]:
        told = {feature for feature, _ in alone.lost}
        if not self.torch or package.project == framework():
            return
        for binary, feature in package.optional.items():
            if feature not in told and (reason := symbol_misfit([binary], self.torch, package)):
                told.add(feature)
                yield feature, reason

    def _supplier(self, link: Link) -> Package | None:
        """A loader can also take the copy that torch bundles, so that the process has only one."""
        torch = self.torch
        bundled = torch and torch.contents and link.file in torch.contents.provides
        return self.suppliers.get(link.file) or (
            torch if bundled and link.route is Route.LOADER else None
        )

    def _link_problems(self, package: Package, found: list[Link]) -> list[Reason]:
        binaries = [*package.required, *filter(None, [self._alternative(package)])]
        problems: list[Reason] = []
        for link in found:
            if link.route in (Route.SYSTEM, Route.NONE):
                continue
            if supplier := self._supplier(link):
                problems += filter(None, [missing_functions(binaries, link, supplier)])
            elif not self._may_be_supplied(package, link):
                text, wheel = f"needs {link.file}, which is missing", link.library.wheel
                problems.append(Reason(Kind.LIBRARY, text, (f"{wheel} holds it",), wheel=wheel))
        if absent := [link for link in found if link.route is Route.NONE]:
            problems.append(from_the_system(absent))
        if unloaded := self._unloaded(package, found):
            text = f"does not find {', '.join(unloaded)} in NVIDIA's wheels"
            detail = "`cudaresolve lock` adds a small wheel that loads them for it"
            problems.append(Reason(Kind.LIBRARY, text, (detail,), other=loader_name(package.name)))
        return problems

    def _may_be_supplied(self, package: Package, link: Link) -> bool:
        """Whether a library that no package of the set is seen to hold could still be there."""
        if link.route is Route.TORCH or self._open_questions(package.name):
            return True
        return self._is_accounted_for(link.library.project)

    def _unloaded(self, package: Package, found: list[Link]) -> list[str]:
        """The libraries that are in the set, and that nothing would load for this package."""
        name = loader_name(package.name)
        if self.members.adds_loaders or self._is_accounted_for(name):
            return []
        wanted = [k.file for k in found if k.route is Route.LOADER and self._supplier(k)]
        loader = self.by_name.get(name)
        if not loader:
            return wanted
        if loader.preloads is None:
            return []
        # An installed loader may have been made for another release, or for another CUDA.
        loaded: set[str] = set()
        for other in self.members.packages:
            if not other.contents:
                continue
            for binary in other.contents.binaries:
                if binary.path in loader.preloads:
                    loaded |= {binary.name.lower(), binary.soname.lower()}
        return [file for file in wanted if file.lower() not in loaded]

    def _has_loader(self, package: Package) -> bool:
        return self.members.adds_loaders or loader_name(package.name) in self.by_name

    @cached_property
    def _may_overwrite(self) -> list[Package]:
        return [
            package for package in self.members.packages if package.paths or package.rules.provides
        ]

    def _overwriting(self, package: Package) -> Iterator[Reason]:
        """Each pair is told once, of the later of the two."""
        if package in self._may_overwrite:
            earlier = self._may_overwrite[: self._may_overwrite.index(package)]
            yield from filter(None, (overwrites(package, other) for other in earlier))

    def _requirements(self, package: Package) -> Iterator[tuple[Reason, bool]]:
        """What a package's metadata and rules ask of the others, and whether each lack is fatal."""
        if package.is_managed:
            return
        yield from self._stated_requirements(package)
        yield from self._known_bounds(package)
        if reason := self._without_gpu_build(package):
            yield reason, package.name in self.requested

    def _stated_requirements(self, package: Package) -> Iterator[tuple[Reason, bool]]:
        """What an installer would object to. That is fatal only where one is still to run."""
        members, name = self.members, package.name
        enforced = members.closure in (Closure.CHECKED, Closure.COMPLETED)
        python = self.target.host.markers["python_full_version"]
        needed = package.metadata.requires_python if package.metadata else None
        if not allows_python(needed, python, caps=False):
            yield Reason(Kind.FILE, f"needs Python {needed}, but the target has {python}"), enforced
        missing = self.graph.missing(name)
        if missing and members.closure is not Closure.PARTIAL and not self._open_questions(name):
            text = f"requires {some(missing, 3)}, which is missing"
            is_fatal = members.closure is Closure.CHECKED and not set(missing) <= set(members.plain)
            yield Reason(Kind.REQUIREMENT, text), is_fatal
        for requirement in dict.fromkeys(filter(self.graph.breaks, self.graph.requires[name])):
            other = self.graph.find(requirement)
            if other and other.name not in members.overridden:
                text = f"requires {other.name}{requirement.specifier}, and not {other.version}"
                yield Reason(Kind.REQUIREMENT, text, other=other.name), enforced

    def _known_bounds(self, package: Package) -> Iterator[tuple[Reason, bool]]:
        """What it needs of its neighbours and does not say."""
        for requirement, bound in bounds(package, package.metadata, self.target):
            neighbour = self.graph.find(requirement)
            if not neighbour and self._calls_for(bound, requirement):
                text = f"needs {requirement.name} beside {bound.beside}, and does not say so"
                yield Reason(Kind.NEIGHBOUR, text, (bound.why,), wheel=bound.text), False
            if not neighbour or neighbour.name in self.members.overridden:
                continue
            if bound.imports in neighbour.rules.quirks.renamed and self._has_loader(neighbour):
                continue
            if reason := broken_bound(requirement, bound, neighbour):
                yield reason, not (bound.optional and self.members.newest)

    def _calls_for(self, bound: Bound, requirement: Requirement) -> bool:
        """Whether the third package that makes a conditional requirement hold is there."""
        if not bound.beside or self._is_accounted_for(normalize(requirement.name)):
            return False
        condition = parse_requirement(bound.beside)
        return bool(self.graph.find(condition)) and not self.graph.breaks(condition)

    def _without_gpu_build(self, package: Package) -> Reason | None:
        """The reason against a framework whose GPU code is in other packages, none of them here."""
        builds, metadata = package.rules.gpu_builds, package.metadata
        if not (builds and metadata and self.target.gpus) or package.cpu_ok or package.doubt:
            return None
        if package.uses_gpu or self.graph.gpu_extra(package.name):
            return None
        added = set()
        for extra in filter(is_gpu_extra, metadata.extras):
            added |= {normalize(r.name) for r in self.graph.added_by(package.name, extra)}
        if added & self.supplied:
            return None
        for name in added & self.by_name.keys() - {package.name}:
            other = self.by_name[name]
            if other.uses_gpu or (other.rules.curated and not other.contents):
                return None
        detail = f"that takes {' or '.join(builds)}"
        return Reason(Kind.CPU_BUILD, "is here without a GPU build", (detail,))

    def _open_questions(self, name: str) -> list[str]:
        """What the installer would add for a package, where that might hold GPU code."""
        missing = self.graph.missing(name) if self.members.closure is Closure.COMPLETED else []
        return missing if not set(missing) <= set(self.members.plain) else []

    def _doubt(self, package: Package) -> tuple[str, ...]:
        if unpinned := self._open_questions(package.name):
            text = f"requires {some(unpinned, 3)}, which the lock does not pin"
            return text, "the installer picks those, so they cannot be judged"
        torch = self.torch
        is_read = torch and torch.contents and torch.contents.exports
        if torch and torch.is_managed and not is_read and needs_torch(package):
            return (f"extends {torch}, whose libraries conda installed and were not read",)
        return ()
