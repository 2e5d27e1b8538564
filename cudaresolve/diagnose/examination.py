"""An installed environment before the verdict that `lock` uses."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from cudaresolve.compat.links import Link, links
from cudaresolve.compat.package import Package
from cudaresolve.compat.rules import framework
from cudaresolve.compat.together import judge_together
from cudaresolve.compat.verdict import Verdict
from cudaresolve.diagnose.dependents import Graph
from cudaresolve.diagnose.distributions import Distribution, Listing
from cudaresolve.diagnose.environment import Environment
from cudaresolve.diagnose.loader import Loader, Shadow, with_borrowed
from cudaresolve.diagnose.survey import Installed, Survey
from cudaresolve.target.model import Target
from cudaresolve.workspace import Workspace


@dataclass(eq=False)
class Examination:
    environment: Environment
    target: Target
    graph: Graph
    hidden: list[Distribution]
    installed: dict[str, Installed]
    """Those that conda did not install."""
    conda: list[tuple[Package, Verdict]]
    borrowed: dict[str, dict[Link, Path]] = field(default_factory=dict)
    """For each project, the CUDA libraries that it takes from outside the wheels."""
    shadows: list[Shadow] = field(default_factory=list)

    @cached_property
    def involved(self) -> dict[str, Installed]:
        """Those that have anything to do with GPUs."""
        return {
            name: one
            for name, one in self.installed.items()
            if one.package.rules.curated or one.package.uses_gpu or one.links_gpu_code
        }

    @cached_property
    def from_conda(self) -> set[str]:
        return self.graph.installed.keys() - self.installed.keys()

    @cached_property
    def torch(self) -> Package | None:
        if framework() in self.installed:
            return self.installed[framework()].package
        if framework() not in self.from_conda:
            return None
        from cudaresolve.conda.judging import torch_contents

        whole = torch_contents(package for package, _ in self.conda)
        contents = whole if whole and whole.exports else None
        version = self.graph.installed[framework()].version
        return Package(framework(), version, self.target.host.platform, contents)

    def judge(self, restored: bool = False) -> dict[str, Verdict]:
        """With `restored`, as if each damaged wheel that the database knows were whole again."""
        packages = []
        for name, one in self.involved.items():
            whole = restored and one.published
            package = replace(one.package, contents=one.published) if whole else one.package
            packages.append(with_borrowed(package, self.borrowed.get(name, {})))
        if self.torch and framework() in self.from_conda:
            packages.append(self.torch)
        verdicts = judge_together(packages, self.target, self.requested, self.from_conda)
        return {name: verdicts[name] for name in self.involved}

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        return self.judge()

    @cached_property
    def to_restore(self) -> list[Installed]:
        """The damaged wheels, where installing those again is all that the environment needs."""
        damaged = [one for one in self.involved.values() if one.is_damaged]
        if not damaged or any(not one.published or one.distribution.is_own for one in damaged):
            return []
        mended = self.judge(restored=True)
        left = (n for n, verdict in mended.items() if verdict.problems and not self.is_unused(n))
        return [] if any(left) else damaged

    def is_unused(self, name: str) -> bool:
        """Whether this is one of NVIDIA's libraries that nothing requires or links."""
        spare = self.graph.tops - self.requested
        contents = self.involved[name].package.contents
        if name not in spare or not contents:
            return False
        users = (one.package for other, one in self.involved.items() if other not in spare)
        return not any(k.file in contents.provides for p in users for k in links(p, self.target))

    @cached_property
    def requested(self) -> set[str]:
        """What the user must have asked for. NVIDIA's libraries are often just left behind."""
        libraries = {name for name, one in self.involved.items() if one.package.rules.promised}
        others = self.involved.keys() - libraries
        return self.graph.tops - libraries if others else self.graph.tops


def examine(
    environment: Environment,
    listing: Listing,
    target: Target,
    workspace: Workspace,
    *,
    strict: bool = False,
    cpu_ok: Collection[str] = (),
) -> Examination:
    conda: list[tuple[Package, Verdict]] = []
    own = listing.distributions
    if environment.is_conda:
        from cudaresolve.conda.installed import judge_prefix

        conda = judge_prefix(environment.prefix, target, workspace, cpu_ok)
        own = _not_from_conda(environment.prefix, own)
    survey = Survey(workspace, target.host.platform, strict)
    installed = {d.name: survey.read(d, d.name in cpu_ok) for d in own}
    graph = Graph(listing.distributions, target.host.markers)
    result = Examination(environment, target, graph, listing.hidden, installed, conda)
    loader = Loader(environment, list(result.involved.values()), target)
    result.borrowed = {name: loader.borrowed(one) for name, one in result.involved.items()}
    result.shadows = list(loader.shadows())
    return result


def _not_from_conda(prefix: Path, distributions: list[Distribution]) -> list[Distribution]:
    from cudaresolve.conda.installed import installed

    listed = {path for _, files in installed(prefix) for path in files}

    def is_condas(distribution: Distribution) -> bool:
        if distribution.installer:
            return distribution.installer == "conda"
        info = distribution.info
        places = [info, info / "PKG-INFO", info / "METADATA"] if info else []
        places += (file.location for file in distribution.files.values())
        inside = (place for place in places if place.is_relative_to(prefix))
        return any(place.relative_to(prefix).as_posix() in listed for place in inside)

    return [distribution for distribution in distributions if not is_condas(distribution)]
