"""A toolchain that builds for a target: this machine's own if that fits, or else a fetched one."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from cudaresolve import data
from cudaresolve.build.toolchain import nvcc, offers
from cudaresolve.build.toolchain.checking import ToolchainReport, check_toolchain
from cudaresolve.build.toolchain.home import Home, make_home, make_supplement, search_variables
from cudaresolve.build.toolchain.plan import span
from cudaresolve.compat.report import Finding, Status
from cudaresolve.conda.fetching import fetch
from cudaresolve.target import cuda
from cudaresolve.target.model import Target
from cudaresolve.versions import MajorMinor
from cudaresolve.workspace import Workspace


@dataclass(frozen=True)
class Fetched:
    """The conda prefixes of a toolkit and, where the machine's own will not do, of a compiler."""

    offer: offers.Offer
    toolkit: Path
    compiler: Path | None = None

    def home(self, sites: Iterable[Path] = (), moves: Mapping[Path, Path] | None = None) -> Home:
        """Its CUDA_HOME, with the headers and libraries of NVIDIA's wheels in `sites`."""
        return make_home(self.toolkit, self.compiler, sites, self.offer.release[0], moves)


@dataclass(frozen=True)
class Toolchain:
    """A toolchain, with the checks that were made of it."""

    report: ToolchainReport
    fetched: Fetched | None = None

    @property
    def major(self) -> int | None:
        """The major version of its nvcc."""
        release = self.report.parts[0].release if self.report.parts else None
        return release[0] if release else None

    def locations(self, sites: Iterable[Path], scratch: Path | None = None) -> dict[str, str]:
        """The variables that lead a build to it, and to NVIDIA's wheels in `sites`.

        The machine's own toolkit gets the wheels only through links that are made in `scratch`.
        """
        own = self.report.locations
        if own and self.fetched:
            home = self.fetched.home(sites)
            programs = {"PATH": os.pathsep.join(home.programs)}
            return home.variables | programs | search_variables(home.path)
        if own and scratch and self.major and not nvcc.WINDOWS:
            links = make_supplement(Path(own["CUDA_HOME"]), sites, self.major, scratch)
            return own | {"CPATH": str(links / "include")} | search_variables(links)
        return own


def provide(
    target: Target, torch_cuda: MajorMinor | None, project: str | None, workspace: Workspace
) -> Toolchain:
    """A toolchain that has passed every check. Raises where there is none to be had."""
    toolchain = best_toolchain(target, torch_cuda, project, workspace)
    toolchain.report.require()
    return toolchain


def best_toolchain(
    target: Target, torch_cuda: MajorMinor | None, project: str | None, workspace: Workspace
) -> Toolchain:
    """Fetch as little as it takes. The report says whether the result can build."""
    own = check_toolchain(target, torch_cuda, project)
    if not own.wants_another:
        return Toolchain(own)
    if not (offer := offers.offer_for(target, own.plan)):
        _explain_no_offer(own, target, torch_cuda)
        return Toolchain(own)
    fault = (own.having(Status.FAILS) or own.having(Status.UNCHECKED))[0]
    workspace.progress.tell(f"Using {offer}, as {fault.text}")
    fetched = Fetched(offer, fetch(offer.toolkit, str(offer), workspace))
    if _has_compiler():
        report = check_toolchain(target, torch_cuda, project, fetched.home().nvcc)
        if not any(map(_blames_compiler, report.checks)):
            return Toolchain(report, fetched)
    compiler = fetch(offer.compiler, f"gcc from {offers.channel()}", workspace)
    fetched = replace(fetched, compiler=compiler)
    return Toolchain(check_toolchain(target, torch_cuda, project, fetched.home().nvcc), fetched)


def _has_compiler() -> bool:
    """Whether this machine has a C++ compiler that is new enough for torch's headers."""
    with tempfile.TemporaryDirectory(prefix="cudaresolve-") as folder:
        found = nvcc.identify(os.environ.get("CXX") or "c++", Path(folder))
    return bool(found and found.version[0] >= data.table("toolchain")["builds"]["oldest_gcc"])


def _blames_compiler(check: Finding) -> bool:
    """The probe also fails on a glibc newer than the toolkit, and a fetched gcc has its own."""
    return check.kind in ("compiler", "probe") and check.status is not Status.RUNS


def _explain_no_offer(report: ToolchainReport, target: Target, torch: MajorMinor | None) -> None:
    platform, plan = target.host.platform, report.plan
    text = f"no toolkit of CUDA {span(plan.first, plan.last)} can be fetched for {platform}"
    report.checks.append(Finding(Status.FAILS, "fetch", text))
    report.hints += _towards_an_offer(target, torch)


def _towards_an_offer(target: Target, torch_cuda: MajorMinor | None) -> Iterator[str]:
    for oldest in offers.releases(target.host.platform)[:1]:
        floor = cuda.runtime_floor(oldest)
        if not target.driver.meets(floor, target.host.is_windows):
            yield f"with a driver that runs CUDA {oldest[0]}, the toolkit is fetched for you"
        elif torch_cuda and torch_cuda < oldest:
            yield (
                f"or lock a torch for CUDA {oldest[0]}, whose toolkit is fetched for you:"
                " loosen your pin of torch, and pass --upgrade-package torch"
            )
