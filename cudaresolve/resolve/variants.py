"""Builds that belong together, told from their names and folders before any download."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cudaresolve import data
from cudaresolve.binaries.facts import dotted
from cudaresolve.catalog.catalog import Evidence
from cudaresolve.compat import rules
from cudaresolve.compat.links import extends_torch
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.index.dependencies import applicable
from cudaresolve.index.files import normalize
from cudaresolve.index.metadata import Metadata
from cudaresolve.resolve.model import Build, Candidate, Need
from cudaresolve.resolve.pool import Pool
from cudaresolve.resolve.provider import Provider
from cudaresolve.vendors.declared import layout
from cudaresolve.vendors.registry import variant_of
from cudaresolve.vendors.tags import Tag, read_tag, variant_name

_WHY = "it is built for one build of torch"


@dataclass(frozen=True, eq=False)
class _Tie(Need):
    series: Need | None = None
    """The range that its test implies. It spares the search, and stays out of explanations."""


def ties(build: Build, pool: Pool) -> Iterator[Need]:
    """What an extension's label demands of torch."""
    vendors, name, torch = pool.vendors, build.name, rules.framework()
    if name == torch or torch in pool.request.without or not build.file.is_wheel:
        return
    tag = read_tag(build.version.local)._replace(cuda=variant_of(build.release))
    in_family = vendors.torch_row.lists(name) and name not in vendors.torch_row.shared
    test: Callable[[Build], Reason | None]
    if tag.torch or (tag.cuda and (in_family or vendors.extends_torch(name))):
        test = partial(_misfit, tag._replace(exact=tag.exact or in_family))
    elif in_family and pool.is_open and build.package.toolkit and not pool.is_pinned(name):
        test = partial(_stray, Tag(build.package.toolkit, exact=True), pool)
    else:
        return
    series = Need(torch, SpecifierSet(f"=={dotted(tag.torch)}.*")) if tag.torch else None
    yield _Tie(torch, test=test, why=_WHY, series=series)


def _stray(tag: Tag, pool: Pool, torch: Build) -> Reason | None:
    """A build from the user's own index goes with a vendor's torch only in the same variant."""
    return _misfit(tag, torch) if pool.repository.is_vendor(torch.release.source) else None


def _misfit(tag: Tag, torch: Build) -> Reason | None:
    if tag.torch and tag.torch != torch.version.release[:2]:
        return Reason(Kind.TORCH, f"is built for {torch.name} {dotted(tag.torch)}, not for {torch}")
    theirs = variant_of(torch.release) or torch.package.toolkit or ()
    width = min(len(tag.cuda), len(theirs), 2 if tag.exact else 1)
    if tag.cuda[:width] != theirs[:width]:
        ours, other = (variant_name(cuda[:width]) for cuda in (tag.cuda, theirs))
        return Reason(Kind.TORCH, f"is a {ours} build, but {torch} is a {other} build")
    if tag.cxx11_abi is not None and theirs:
        abi = layout(torch.version, theirs, torch.package.platform).cxx11_abi
        if abi not in (None, tag.cxx11_abi):
            return Reason(Kind.TORCH, f"is built for another C++ ABI than {torch}")
    return None


class VariantProvider(Provider):
    def __init__(self, pool: Pool, oldest_first: str | None = None):
        super().__init__(pool, oldest_first)
        self._ties: dict[Build, list[Need]] = {}
        self.held: Build | None = None
        """While it is set, the only build on offer for its project."""

    def matches(self, needs: Sequence[Need]) -> Iterator[Candidate]:
        added = [need.series for need in needs if isinstance(need, _Tie) and need.series]
        if (held := self.held) and held.name == needs[0].name:
            added.append(Need(held.name, only=held))
        return super().matches([*needs, *added])

    def metadata(self, build: Build) -> Metadata:
        """A vendor has hundreds of builds of an extension, and their labels rule out nearly all.

        One that is chosen gets read, and the search then runs again with its real metadata.
        """
        if build.pending and build.file.is_wheel and read_tag(build.version.local).torch:
            return Metadata(build.name, str(build.version), None, (), ())
        return super().metadata(build)

    def defect(self, candidate: Candidate) -> Reason | None:
        build = candidate.build
        if (reason := super().defect(candidate)) or not build.file.is_wheel:
            return reason
        inside = Version(self.metadata(build).version)
        if inside.local and build.version.local and inside != build.version:
            return Reason(Kind.FILE, f"calls itself {build.name} {inside} inside")
        return None

    def get_dependencies(self, candidate: Candidate) -> list[Need]:
        found = super().get_dependencies(candidate)
        if candidate.build not in self._ties:
            self._ties[candidate.build] = list(ties(candidate.build, self.pool))
        return found if candidate.extra else found + self._ties[candidate.build]


def unsettled(build: Build, others: list[Build], provider: Provider, *, hashed: bool) -> bool:
    """Whether a declared build must be read after all. With `hashed`, the lock needs its hash."""
    if not (build.facts and build.facts.evidence is Evidence.DECLARED):
        return False
    # The libraries that it bundles need not have PTX where its own kernels do.
    if build.verdict.jit or (hashed and not build.file.sha256):
        return True
    package, markers = build.package, provider.pool.target.host.markers
    if not layout(build.version, package.toolkit, package.platform).bundles:
        required = applicable(provider.metadata(build), markers)
        if not any(_supplies_cuda(normalize(requirement.name)) for requirement in required):
            return True  # It holds NVIDIA's libraries, or has lost its pins on them.
    if build.facts.contents.exports:
        return False
    return any(extends_torch(o.package) and not _made_for(o, build, provider) for o in others)


def _supplies_cuda(project: str) -> bool:
    libraries = data.table("coverage")["libraries"]
    return project.startswith(libraries["prefix"]) or project in libraries["metapackages"]


def _made_for(extension: Build, torch: Build, provider: Provider) -> bool:
    """Whether its maker names this torch, so that no symbols need be compared."""
    if read_tag(extension.version.local).torch:
        return True
    needs = provider.get_dependencies(Candidate(extension))
    same_variant = variant_of(extension.release) == variant_of(torch.release)
    return same_variant and any(need.name == torch.name and need.exact for need in needs)
