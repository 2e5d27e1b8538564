"""What the versions in a log give away, by the verdict on the published wheels of those versions.

A version does not say which file was installed, so these are suspects: `doctor` has the files.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from cudaresolve.audit.logs.facts import LogFacts
from cudaresolve.binaries.facts import Code
from cudaresolve.catalog.database import Database
from cudaresolve.compat.assess import Closure, PackageSet, assess
from cudaresolve.compat.kernels import targets
from cudaresolve.compat.package import Package
from cudaresolve.compat.reasons import Kind
from cudaresolve.compat.rules import framework, is_curated
from cudaresolve.target import cuda
from cudaresolve.target.cuda import Driver
from cudaresolve.target.declare import DEFAULT_GLIBC, Declaration
from cudaresolve.target.gpus import parse_gpu
from cudaresolve.target.host import PLATFORMS, platform_of
from cudaresolve.target.model import Target
from cudaresolve.versions import MajorMinor, dotted


class Suspect(NamedTuple):
    """Something that the versions in a log make likely."""

    text: str
    details: tuple[str, ...] = ()


def gpu_packages(facts: LogFacts, database: Database) -> dict[str, Version]:
    """Pick out the GPU packages among those that a log mentions."""
    packages = facts.packages.items()
    return {name: v for name, v in packages if name in database.projects or is_curated(name)}


def suspects(facts: LogFacts, machine: Declaration, database: Database) -> Iterator[Suspect]:
    """Yield what is known not to work among a log's packages, on its machine."""
    if len(set(facts.toolkit.values())) > 1:
        parts = ", ".join(f"{name} {release}" for name, release in facts.toolkit.items())
        yield Suspect("conda's packages of the CUDA compiler are of different releases", (parts,))
    target = _target(machine)
    packages = [
        _package(name, version, facts.torch_cuda, target, database)
        for name, version in gpu_packages(facts, database).items()
    ]
    verdicts = assess(PackageSet(packages, closure=Closure.PARTIAL), target).verdicts
    for package in packages:
        # A log lists only some of the packages, and none of the system's libraries.
        problems = [p for p in verdicts[package.name].problems if p.kind is not Kind.LIBRARY]
        for problem in problems:
            yield Suspect(f"{package} {problem.text}", problem.details)
        if package.name == framework() and facts.torch_cuda and not (package.contents or problems):
            yield from _predates(package, facts.torch_cuda, target)


def _target(machine: Declaration) -> Target:
    """Never this machine. What is not given takes a value that causes no problem itself."""
    gpus = tuple(sorted(set(map(parse_gpu, machine.gpus))))
    newest = Driver(str(cuda.releases()[-1].branch), cuda.releases()[-1].cuda)
    driver = Driver.parse(machine.driver, machine.driver_cuda) if machine.driver else newest
    host = replace(
        machine,
        python_version=machine.python_version or "3.12",
        platform=machine.platform or PLATFORMS[0],
        glibc=machine.glibc or dotted(DEFAULT_GLIBC),
    ).host()
    return Target(gpus, driver, host)


def _package(
    name: str, version: Version, torch_cuda: MajorMinor | None, target: Target, database: Database
) -> Package:
    """With the contents of a measured wheel, unless the log shows that it is another build."""
    platform = target.host.platform
    is_torch = name == framework()
    built = torch_cuda if is_torch else None
    for record in database.records(name):
        _, published, _, _ = parse_wheel_filename(record.filename)
        tag = record.filename.removesuffix(".whl")
        if published.public != version.public or platform_of(tag) not in (platform, "any"):
            continue
        package = Package(name, version, platform, record.contents)
        toolkit = package.toolkit
        label = f"cu{toolkit[0]}{toolkit[1]}" if toolkit else None
        if version.local in (published.local, label) and built in (None, toolkit):
            return package
    if built and not version.local:
        version = Version(f"{version}+cu{built[0]}{built[1]}")
    return Package(name, version, platform)


def _predates(torch: Package, built: MajorMinor, target: Target) -> Iterator[Suspect]:
    known = cuda.architectures()
    possible = [Code(row.arch) for row in known.values() if row.first <= built]
    for gpu in target.gpus:
        if gpu.arch in known and not any(targets(code, gpu.arch, built) for code in possible):
            text = f"{torch} is built with CUDA {dotted(built)}, so has no machine code for {gpu}"
            yield Suspect(text, (f"that takes CUDA {dotted(known[gpu.arch].first)} or newer",))
