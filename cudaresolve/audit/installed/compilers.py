"""Whether an environment's packages that compile at run time would find an nvcc that suits."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from cudaresolve.audit.installed.examination import Examination
from cudaresolve.binaries.fatbin import tool_release
from cudaresolve.build.toolchain import checks, hook, nvcc
from cudaresolve.compat.report import Finding, Status
from cudaresolve.errors import CudaResolveError
from cudaresolve.target import machine


def findings(case: Examination) -> Iterator[Finding]:
    """One for each such package, where the nvcc that it would find is missing or will not do."""
    users = [one.package for one in case.installed.values() if hook.calls_nvcc(one.package)]
    if not (users and case.target.gpus and case.target.host.platform == machine.this_platform()):
        return
    try:
        faults = list(_faults(case))
    except CudaResolveError as error:
        faults = [error.message]
    if not faults:
        return
    earlier = hook.installed_hook(case.environment.folders)
    if earlier and earlier.nvcc and not earlier.nvcc.exists():
        faults.append(f"the toolkit that was fetched for it is gone: {earlier.nvcc}")
    for package in users:
        status = Status.FAILS if hook.depends_on_nvcc(package) else Status.WARNING
        text = f"{package} compiles at run time, and finds no toolkit that suits"
        cure = f"`cudaresolve install {package.name}` fetches one, and leads it there"
        # It names no project, as no other version of the package would mend this.
        yield Finding(status, "toolkit", text, (*faults, cure))


def _faults(case: Examination) -> Iterator[str]:
    fetched = hook.installed_hook(case.environment.folders)
    if fetched and fetched.nvcc and fetched.applies:
        found, cxx = nvcc.Nvcc(fetched.nvcc, "the cache"), fetched.variables.get("CXX")
        # The environment names this file, so it is read and not run.
        release = tool_release(found.path.read_bytes())
    else:
        found, cxx = nvcc.find(), None
        with tempfile.TemporaryDirectory(prefix="cudaresolve-") as folder:
            release = tool_release(found.path.read_bytes()) or nvcc.release_of(found, Path(folder))
    if not release:
        yield f"{found.path} does not hold its version"
        return
    torch_cuda = (case.torch.toolkit or case.torch.cuda) if case.torch else None
    for check in checks.suits(release, case.target, torch_cuda):
        if check.status is Status.FAILS:
            yield f"{check.text} ({found.path})"
    for tool in hook.lacking_tools(case.distributions):
        yield f"torch's builder imports {tool}, which is not installed"
    program = cxx or found.cxx.split()[0]
    if not (nvcc.WINDOWS or shutil.which(program)):
        yield f"there is no C++ compiler: {program} is not found"
