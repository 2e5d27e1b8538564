"""Whether this machine has the libraries and programs that an environment takes from it."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from cudaresolve.audit.installed.environment import Environment, text_of
from cudaresolve.audit.installed.examination import Examination
from cudaresolve.audit.installed.system import SystemLibraries
from cudaresolve.build.toolchain import hook
from cudaresolve.compat.report import Finding, Status
from cudaresolve.compat.system import C_COMPILER, SystemNeed, system_needs
from cudaresolve.target import machine


def findings(case: Examination) -> Iterator[Finding]:
    """One for each package that lacks something. Libraries of optional parts are not told of.

    They name no project, as no other version of the package would mend them.
    """
    if case.target.host.platform != machine.this_platform():
        return
    packages = [one.package for one in case.installed.values()]
    libraries = SystemLibraries(case.environment, list(case.installed.values()), case.target)
    lacking: dict[tuple[str, str | None], list[SystemNeed]] = {}
    for need in system_needs(packages, case.requested, case.target):
        if need.is_library and need.feature:
            continue
        for absent in _absent(need, case, libraries):
            lacking.setdefault((need.project, need.feature), []).append(absent)
    for needs in lacking.values():
        yield _finding(needs, case)


def _absent(need: SystemNeed, case: Examination, libraries: SystemLibraries) -> list[SystemNeed]:
    """The need itself if it is not met, with anything else that it takes."""
    if need.is_library:
        return [] if libraries.finds(need, case.installed[need.project]) else [need]
    if need.name != C_COMPILER:
        return [] if shutil.which(need.name, path=_search_path(case.environment)) else [need]
    absent = [] if has_c_compiler(case.environment) else [need]
    if not _has_python_headers(case.environment):
        absent.append(need._replace(name="Python.h", debian=("python3-dev",)))
    return absent


def _finding(needs: list[SystemNeed], case: Examination) -> Finding:
    first = needs[0]
    package = case.installed[first.project].package
    text = f"{package} needs {', '.join(need.name for need in needs)}, which this machine lacks"
    details = [] if first.is_library else [f"it {first.why}"]
    debian = dict.fromkeys(name for need in needs for name in need.debian)
    if debian:
        details.append(f"on Debian or Ubuntu: apt-get install {' '.join(debian)}")
    if first.name == C_COMPILER and not first.feature:
        details.append(f"without root, `cudaresolve install {package.name}` lends it a gcc")
    if first.feature:
        return Finding(
            Status.WARNING, "system", f"{first.feature} will not work: {text}", (*details,)
        )
    # A package that merely came along with another may never be imported.
    is_used = package.name in case.requested or package.uses_gpu or package.rules.curated
    status = Status.FAILS if is_used and any(need.is_certain for need in needs) else Status.WARNING
    return Finding(status, "system", text, tuple(details))


def _search_path(environment: Environment) -> str:
    return os.pathsep.join([str(environment.prefix / "bin"), *os.get_exec_path()])


def _has_python_headers(environment: Environment) -> bool:
    """They lie beside the real interpreter. With no interpreter to go by, they may be there."""
    if not (environment.python and environment.python_version):
        return True
    series = ".".join(environment.python_version.split(".")[:2]).removesuffix("t")
    homes = [environment.python.resolve().parent.parent]
    # An environment that holds a copy of its interpreter names the original's folder.
    settings = text_of(environment.prefix / "pyvenv.cfg")
    homes += (Path(home).parent for home in re.findall(r"(?m)^home *= *(.+)", settings))
    return any(any(home.glob(f"include/python{series}*/Python.h")) for home in homes)


def has_own_c_compiler(environment: Environment) -> bool:
    """Whether the machine has one where Triton looks: CC, or else gcc or clang on PATH."""
    names = shlex.split(os.environ.get("CC", ""))[:1] or ["gcc", "clang"]
    return any(shutil.which(name, path=_search_path(environment)) for name in names)


def has_c_compiler(environment: Environment) -> bool:
    """Whether it has, or else an install has lent it one that is still there."""
    lent = hook.installed_hook(environment.folders)
    return has_own_c_compiler(environment) or bool(lent and lent.lends_compiler)
