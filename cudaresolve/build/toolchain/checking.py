"""Whether this machine's nvcc can build for a target, found out in seconds and not by a build."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cudaresolve import data
from cudaresolve.build.toolchain import checks as toolchain_checks
from cudaresolve.build.toolchain import nvcc
from cudaresolve.build.toolchain import probe as nvcc_probe
from cudaresolve.build.toolchain.offers import offer_for
from cudaresolve.build.toolchain.plan import BuildPlan, archs, binding_torch, build_plan
from cudaresolve.compat.report import Finding, Status
from cudaresolve.errors import IncompatibleError, UnfinishedError
from cudaresolve.target import cuda, machine
from cudaresolve.target.model import Target
from cudaresolve.versions import MajorMinor, dotted, major_minor

_CURED_BY_ANOTHER_TOOLKIT = {"nvcc", "parts", "GPU", "driver", "torch"}
_CURED_BY_NO_TOOLKIT = {"platform", "package"}
_FIRST_ON_CONDA_FORGE = (12, 0)


@dataclass
class ToolchainReport:
    """What was found out about this machine's toolkit, for one target."""

    plan: BuildPlan
    checks: list[Finding] = field(default_factory=list)
    parts: list[nvcc.ToolkitPart] = field(default_factory=list)
    locations: dict[str, str] = field(default_factory=dict)
    """The variables that lead a build to the toolkit. Set only once that has built the probe."""
    hints: list[str] = field(default_factory=list)

    @property
    def variables(self) -> dict[str, str]:
        """The variables for a build: the plan's, and those that lead to the toolkit."""
        return self.plan.variables | self.locations

    @property
    def wants_another(self) -> bool:
        """Whether this toolchain will not do, for a reason that another one could cure."""
        failed = {check.kind for check in self.having(Status.FAILS)}
        return bool(failed or self.having(Status.UNCHECKED)) and not failed & _CURED_BY_NO_TOOLKIT

    def having(self, status: Status) -> list[Finding]:
        """Return the checks that ended with this status."""
        return [check for check in self.checks if check.status is status]

    def require(self) -> None:
        """Raises unless every check was made and none failed."""
        for status, error, headline in (
            (Status.FAILS, IncompatibleError, "this machine cannot build for the target"),
            (Status.UNCHECKED, UnfinishedError, "the CUDA toolkit could not be checked"),
        ):
            if found := self.having(status):
                _, *details = (line for check in found for line in (check.text, *check.details))
                raise error(f"{headline}: {found[0].text}", details=details, hints=self.hints)


def check_toolchain(
    target: Target,
    torch_cuda: MajorMinor | None,
    project: str | None = None,
    found: nvcc.Nvcc | None = None,
) -> ToolchainReport:
    """Check the nvcc that is `found`, or else the one that a build would find by itself."""
    report = ToolchainReport(build_plan(target, project, torch_cuda))
    torch_cuda = binding_torch(project, torch_cuda)
    report.checks += toolchain_checks.worth_building(project, target) if project else ()
    with tempfile.TemporaryDirectory(prefix="cudaresolve-") as folder:
        try:
            _examine(report, target, torch_cuda, found, Path(folder))
        except IncompatibleError as error:
            report.checks.append(Finding(Status.FAILS, "nvcc", error.message, error.details))
    report.hints += [check.hint for check in report.checks if check.hint]
    failed = {check.kind for check in report.having(Status.FAILS)}
    if not found and failed & _CURED_BY_ANOTHER_TOOLKIT:
        report.hints += _other_toolkits(report, torch_cuda or target.driver.cuda)
    if not found and report.wants_another and (offer := offer_for(target, report.plan)):
        report.hints.append(f"`cudaresolve toolchain --fetch` gets {offer}, with no need for root")
    return report


def _examine(
    report: ToolchainReport,
    target: Target,
    torch_cuda: MajorMinor | None,
    found: nvcc.Nvcc | None,
    folder: Path,
) -> None:
    checks = report.checks
    if (here := machine.this_platform()) != target.host.platform:
        text = f"this machine is {here}, but the target is {target.host.platform}"
        checks.append(Finding(Status.FAILS, "platform", text, hint="check where the build runs"))
        return
    found = found or nvcc.find()
    release = nvcc.release_of(found, folder)
    text = f"CUDA {dotted(release)} at {found.path}, from {found.origin}"
    checks.append(Finding(Status.RUNS, "nvcc", text))
    checks += toolchain_checks.suits(release, target, torch_cuda)
    try:
        toolkit = nvcc.survey(found, folder)
    except IncompatibleError as error:
        hint = "nvcc needs the CUDA runtime's headers, and a C++ compiler: CC, or else gcc on PATH"
        checks.append(Finding(Status.FAILS, "compiler", error.message, error.details, hint=hint))
        return
    checks.append(toolchain_checks.host_compiler(toolkit, release))
    if torch_cuda and not nvcc.WINDOWS and not report.having(Status.FAILS):
        cxx = nvcc.identify(found.cxx, folder)
        checks += toolchain_checks.torch_compiler(cxx, release)
    hopeless = bool(report.having(Status.FAILS))
    report.parts = [nvcc.ToolkitPart("nvcc", found.path, release), *toolkit.parts]
    checks.append(toolchain_checks.one_release(report.parts))
    if hopeless:
        return
    try:
        held = nvcc_probe.probe(found, archs(target, torch_cuda), target, folder)
    except IncompatibleError as error:
        checks.append(Finding(Status.FAILS, "probe", error.message, error.details))
        return
    checks.append(Finding(Status.RUNS, "probe", f"a small test kernel builds to {held}"))
    if not report.having(Status.FAILS):
        report.locations = _locations(found, toolkit)


def _locations(found: nvcc.Nvcc, toolkit: nvcc.Toolkit) -> dict[str, str]:
    """torch's builder takes headers and libraries from CUDA_HOME, and CMake has its own search."""
    header = next(part.path for part in toolkit.parts if part.path and part.name.endswith(".h"))
    homes = (found.home, toolkit.home)
    home = next((home for home in homes if (home / "include" / header.name).exists()), None)
    locations = {"CUDA_HOME": str(home or toolkit.home), "CUDACXX": str(found.path)}
    # conda keeps the headers under targets/, and has no include/ that leads there.
    return locations | ({} if home else {"CUDA_INC_PATH": str(header.parent)})


def _other_toolkits(report: ToolchainReport, wanted: MajorMinor) -> Iterator[str]:
    """One that is installed, and the one nearest to `wanted` that can be."""
    first, last = report.plan.first, report.plan.last
    in_use = {part.path.resolve() for part in report.parts if part.path}
    for home in reversed(nvcc.installed_homes()):
        named = re.search(r"\d+\.\d+", home.name)
        unused = not any(home.resolve() in path.parents for path in in_use)
        if named and unused and first <= major_minor(named[0]) <= last:
            yield f"CUDA {named[0]} is installed too: set CUDA_HOME={home}"
            break
    unreleased = data.table("toolchain")["unreleased"]["cuda"]
    offered = [r.cuda for r in cuda.releases() if dotted(r.cuda) not in unreleased]
    suitable = [release for release in offered if first <= release <= last] or [last]
    best = max((release for release in suitable if release <= wanted), default=suitable[0])
    hint = f"install a whole CUDA {dotted(best)} toolkit, and set CUDA_HOME to it"
    command = f"conda create -n cuda -c conda-forge cuda-toolkit cuda-version={dotted(best)}"
    yield f"{hint}; for example: {command}" if best >= _FIRST_ON_CONDA_FORGE else hint
