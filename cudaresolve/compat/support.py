"""On which GPUs, and from which driver, a package or a whole set of them runs."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from cudaresolve.compat.assess import PackageSet, assess
from cudaresolve.compat.package import Package
from cudaresolve.compat.reasons import Kind, Reason
from cudaresolve.compat.report import Report, Verdict
from cudaresolve.compat.verdict import judge
from cudaresolve.errors import InputError
from cudaresolve.target import cuda
from cudaresolve.target.cuda import Architecture, Driver
from cudaresolve.target.gpus import Gpu
from cudaresolve.target.host import Host
from cudaresolve.target.model import Target, check_drives

_OF_THE_MACHINE = {
    Kind.KERNELS,
    Kind.PTX,
    Kind.DRIVER,
    Kind.CPU_BUILD,
    Kind.GPU_RULE,
    Kind.COMPILER,
}
_Judge = Callable[[Target], Mapping[Package, Verdict]]


class Limit(NamedTuple):
    """A package that rules a GPU or a driver out."""

    package: Package
    reason: Reason


class Support(NamedTuple):
    """Whether something runs on one architecture, and from which driver."""

    architecture: Architecture
    driver: str | None
    """The oldest driver on which it runs, if any."""
    jit: bool = False
    limits: tuple[Limit, ...] = ()
    """What rules out the driver before that one, or else every driver. Frameworks come first."""

    @property
    def problem(self) -> Reason | None:
        """Why it does not run at all."""
        return self.limits[0].reason if self.limits and not self.driver else None


def support(package: Package) -> list[Support]:
    """One row for each common architecture, by the verdict on the package alone."""
    host = Host((3, 12), package.platform)
    return list(_rows(host, lambda target: {package: judge(package, target)}))


def support_of_set(report: Report) -> list[Support]:
    """The same for the packages of a report, together and on its Python and platform."""
    packages = [p for p in report.packages.values() if p.uses_gpu or p.rules.curated]
    requested = [name for name in report.roots if not report.packages[name].rules.promised]
    members = PackageSet(packages, requested)
    if not any(package.uses_gpu for package in packages):
        return []

    def verdicts(target: Target) -> dict[Package, Verdict]:
        found = assess(members, target).verdicts
        return {package: found[package.name] for package in packages}

    return list(_rows(report.target.host, verdicts))


def _rows(host: Host, verdicts: _Judge) -> Iterator[Support]:
    for known in cuda.architectures().values():
        if known.example and (host.platform == "linux-aarch64" or not known.tegra):
            yield _row(known, host, verdicts)


def _row(known: Architecture, host: Host, verdicts: _Judge) -> Support:
    gpu = Gpu(known.arch)
    drivers = list(_drivers_of(gpu, host))

    @cache
    def outcome(driver: Driver) -> tuple[tuple[Limit, ...], bool]:
        found = verdicts(Target((gpu,), driver, host))
        jit = any(v.jit and (len(found) == 1 or not p.rules.promised) for p, v in found.items())
        return _limits(found), jit

    # A newer driver runs whatever an older one does.
    first = bisect_left(drivers, True, key=lambda driver: not outcome(driver)[0])
    limits = outcome(drivers[first - 1])[0] if first else ()
    if first == len(drivers):
        return Support(known, None, limits=limits)
    return Support(known, drivers[first].version, outcome(drivers[first])[1], limits)


def _drivers_of(gpu: Gpu, host: Host) -> Iterator[Driver]:
    """The first driver of each CUDA release that can drive a GPU, oldest first."""
    for release in cuda.releases():
        floor = cuda.release_floor(release.cuda)
        driver = Driver(floor.version(host.is_windows), floor.cuda)
        try:
            check_drives(driver, gpu)
        except InputError:
            continue
        yield driver


def faults_anywhere(report: Report) -> list[Limit]:
    """Those of a report's problems that no GPU or driver would mend."""
    faults = []
    for name, verdict in report.verdicts.items():
        reasons = (reason for reason in verdict.problems if reason.kind not in _OF_THE_MACHINE)
        faults += [Limit(report.packages[name], reason) for reason in reasons]
    return faults


def _limits(verdicts: Mapping[Package, Verdict]) -> tuple[Limit, ...]:
    """A fault that no GPU or driver would mend, such as a missing library, sets no limit."""
    limits = []
    for package, verdict in verdicts.items():
        for reason in verdict.problems:
            if reason.kind in _OF_THE_MACHINE:
                limits.append(Limit(package, reason))
                break

    def rank(limit: Limit) -> tuple[bool, bool, str]:
        rules = limit.package.rules
        return rules.promised, not rules.must_hold, limit.package.name

    return tuple(sorted(limits, key=rank))
