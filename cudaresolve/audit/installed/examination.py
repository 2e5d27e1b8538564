"""An installed environment as a `PackageSet`, with what its files and its machine add to that."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from cudaresolve.audit.installed.distributions import Distribution, Listing
from cudaresolve.audit.installed.environment import Environment
from cudaresolve.audit.installed.receipt import Waivers
from cudaresolve.audit.installed.survey import Installed, Survey
from cudaresolve.audit.installed.system import Shadow, SystemLibraries, with_borrowed
from cudaresolve.compat.assess import PackageSet, assess
from cudaresolve.compat.graph import Graph
from cudaresolve.compat.links import Link, links
from cudaresolve.compat.package import Package
from cudaresolve.compat.report import Report
from cudaresolve.compat.rules import framework
from cudaresolve.compat.torch import sum_of
from cudaresolve.conda import installed as conda_meta
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace


@dataclass(eq=False)
class Examination:
    """All that has been read of one environment."""

    environment: Environment
    target: Target
    distributions: dict[str, Distribution]
    hidden: list[Distribution]
    installed: dict[str, Installed]
    """Those that conda did not install."""
    conda: list[Package]
    """conda's own packages that bear on the GPU."""
    waivers: Waivers = field(default_factory=Waivers)
    borrowed: dict[str, dict[Link, Path]] = field(default_factory=dict)
    """For each project, the CUDA libraries that it takes from outside the wheels."""
    shadows: list[Shadow] = field(default_factory=list)

    @cached_property
    def involved(self) -> dict[str, Installed]:
        """Those that have anything to do with GPUs."""
        return {
            name: one
            for name, one in self.installed.items()
            if one.package.rules.curated
            or one.package.uses_gpu
            or one.package.compiles
            or one.links_gpu_code
            or (one.package.contents and one.package.contents.unjudged)
        }

    @cached_property
    def from_conda(self) -> set[str]:
        """The Python projects that conda installed."""
        return self.distributions.keys() - self.installed.keys()

    @cached_property
    def graph(self) -> Graph:
        """Who requires whom, among the distributions of every installer."""
        platform = self.target.host.platform
        packages = {
            name: self.installed[name].package
            if name in self.installed
            else Package(name, one.version, platform, metadata=one.metadata)
            for name, one in self.distributions.items()
        }
        return Graph(packages, self.target)

    @cached_property
    def tops(self) -> set[str]:
        """The projects that nothing else requires."""
        return self.graph.roots()

    @cached_property
    def torch(self) -> Package | None:
        """The torch that is installed, whichever installer put it there."""
        if framework() in self.installed:
            return self.installed[framework()].package
        return sum_of([package for package in self.conda if package.project == framework()])

    def judge(self, restored: bool = False) -> Report:
        """With `restored`, as if each damaged wheel that the database knows were whole again."""
        packages = [package for package in self.conda if package.name not in self.installed]
        for name, one in self.installed.items():
            whole = restored and one.published
            package = replace(one.package, contents=one.published) if whole else one.package
            packages.append(with_borrowed(package, self.borrowed.get(name, {})))
        members = PackageSet(
            packages,
            supplied=self.from_conda | self.waivers.without,
            overridden=self.waivers.overridden,
            newest=self.waivers.newest,
        )
        return assess(members, self.target)

    @cached_property
    def report(self) -> Report:
        """The verdict on the environment as it is."""
        return self.judge()

    @cached_property
    def to_restore(self) -> list[Installed]:
        """The damaged wheels, where installing those again is all that the environment needs."""
        damaged = [one for one in self.involved.values() if one.is_damaged]
        if not damaged or any(not one.published or one.distribution.is_own for one in damaged):
            return []
        mended = self.judge(restored=True).verdicts
        left = (
            name for name in self.involved if mended[name].problems and not self.is_unused(name)
        )
        return [] if any(left) else damaged

    def is_unused(self, name: str) -> bool:
        """Whether this is one of NVIDIA's libraries that nothing requires or links."""
        spare = self.tops - self.requested
        contents = self.installed[name].package.contents
        if name not in spare or not contents:
            return False
        users = (one.package for other, one in self.involved.items() if other not in spare)
        return not any(k.file in contents.provides for p in users for k in links(p, self.target))

    @cached_property
    def requested(self) -> set[str]:
        """What the user must have asked for. NVIDIA's libraries are often just left behind."""
        libraries = {name for name, one in self.involved.items() if one.package.rules.promised}
        return self.tops - libraries if self.involved.keys() - libraries else self.tops


def examine(
    environment: Environment,
    listing: Listing,
    target: Target,
    workspace: Workspace,
    *,
    strict: bool = False,
    waivers: Waivers,
) -> Examination:
    """Read an environment's files. None of its packages' code is run."""
    target = replace(target, host=replace(target.host, has_own_libstdcxx=environment.is_conda))
    conda: list[Package] = []
    own, cpu_ok = listing.distributions, waivers.cpu_ok
    if environment.is_conda:
        conda += conda_meta.packages_in(environment.prefix, target, workspace, cpu_ok)
        own = _not_from_conda(environment.prefix, own)
    survey = Survey(workspace, target.host.platform, strict)
    with workspace.progress.doing("reading the installed files"):
        installed = {d.name: survey.read(d, d.name in cpu_ok) for d in own}
    by_name = {distribution.name: distribution for distribution in listing.distributions}
    result = Examination(environment, target, by_name, listing.hidden, installed, conda, waivers)
    system = SystemLibraries(environment, list(result.involved.values()), target)
    result.borrowed = {name: system.borrowed(one) for name, one in result.involved.items()}
    result.shadows = list(system.shadows())
    return result


def _not_from_conda(prefix: Path, distributions: list[Distribution]) -> list[Distribution]:
    listed = {path for _, files in conda_meta.installed(prefix) for path in files}

    def is_condas(distribution: Distribution) -> bool:
        if distribution.installer:
            return distribution.installer == "conda"
        info = distribution.info
        places = [info, info / "PKG-INFO", info / "METADATA"] if info else []
        places += (file.location for file in distribution.files.values())
        inside = (place for place in places if place.is_relative_to(prefix))
        return any(place.relative_to(prefix).as_posix() in listed for place in inside)

    return [distribution for distribution in distributions if not is_condas(distribution)]
