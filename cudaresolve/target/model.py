"""The machine that a lock is for."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace

from cudaresolve.errors import InputError
from cudaresolve.target.cuda import Driver, architectures, is_tegra
from cudaresolve.target.gpus import Gpu, is_kind
from cudaresolve.target.host import Host
from cudaresolve.versions import dotted

NO_GPU = "none"
"""What stands for the GPU of a CPU target, in flags and profiles."""


@dataclass(frozen=True)
class Target:
    """The GPUs, driver, Python and platform that packages are judged against."""

    gpus: tuple[Gpu, ...]
    """A package must run on every one. Empty for a CPU target."""
    driver: Driver
    """Where the GPUs are in several machines, the oldest of their drivers."""
    host: Host
    system_cuda: int | None = None
    """The major version of the CUDA libraries that the system supplies, as a base image does."""
    newer_drivers: tuple[tuple[Gpu, Driver], ...] = ()
    """The GPUs whose own machines have a newer driver than `driver`."""

    def driver_for(self, gpu: Gpu) -> Driver:
        """The driver that runs this GPU."""
        return dict(self.newer_drivers).get(gpu, self.driver)

    def alone(self, gpu: Gpu) -> Target:
        """The target of the one machine that has this GPU."""
        return replace(self, gpus=(gpu,), driver=self.driver_for(gpu), newer_drivers=())

    def with_driver(self, driver: Driver) -> Target:
        """This target, once every machine with an older driver has been given this one."""
        still = tuple(pair for pair in self.newer_drivers if pair[1].age > driver.age)
        return replace(self, driver=driver, newer_drivers=still)

    def gpu_names(self) -> list[str]:
        """Each GPU as `--gpu` takes it, with its driver where it has its own."""
        own = {gpu: f"@{driver.spelling}" for gpu, driver in self.newer_drivers}
        return [f"{gpu}{own.get(gpu, '')}" for gpu in self.gpus] or [NO_GPU]

    def __str__(self) -> str:
        if not self.gpus:
            return f"no GPU; {self.host}"
        system = f"; system CUDA {self.system_cuda}" if self.system_cuda else ""
        if not self.newer_drivers:
            gpus = ", ".join(map(str, self.gpus))
            return f"{gpus}; {self.driver}; {self.host}{system}"
        machines = " and ".join(f"{gpu} on {self.driver_for(gpu)}" for gpu in self.gpus)
        return f"{machines}; {self.host}{system}"

    def flags(self) -> str:
        """The flags that declare this target, quoted for a shell."""
        words = [word for name in self.gpu_names() for word in ("--gpu", name)]
        if self.gpus:
            words += ["--driver", self.driver.version]
        if self.gpus and not self.driver.follows_branch:
            words += ["--driver-cuda", dotted(self.driver.cuda)]
        words += ["--python-version", self.host.python_label, "--platform", self.host.platform]
        if self.host.glibc:
            words += ["--glibc", dotted(self.host.glibc)]
        if self.system_cuda:
            words += ["--system-cuda", str(self.system_cuda)]
        return shlex.join(words)


def with_drivers(
    pairs: Iterable[tuple[Gpu, Driver]], host: Host, system_cuda: int | None = None
) -> Target:
    """A target of GPUs that each have a driver. One that is listed twice gets the older."""
    drivers = dict(sorted(pairs, key=lambda pair: pair[1].age, reverse=True))
    oldest = min(drivers.values(), key=lambda driver: driver.age, default=Driver.none())
    newer = tuple((gpu, drivers[gpu]) for gpu in sorted(drivers) if drivers[gpu] != oldest)
    return Target(tuple(sorted(drivers)), oldest, host, system_cuda, newer)


def check_drives(driver: Driver, gpu: Gpu) -> None:
    """Raises `InputError` for a pair that cannot exist."""
    known = architectures().get(gpu.arch)
    if known and known.first_driver and driver.branch < known.first_driver:
        reason = f"{known.family} GPUs of this kind need driver {known.first_driver} or newer"
    # Windows drivers count on past their branch's number, up to the next branch.
    elif known and known.last_driver and driver.branch >= known.last_driver + 10:
        reason = f"{known.last_driver} is the last driver branch for {known.family} GPUs"
    else:
        return
    raise InputError(f"driver {driver.version} cannot drive {gpu}", details=[reason])


def check_possible(target: Target) -> None:
    """Raise `InputError` for a machine that cannot exist."""
    platform = target.host.platform
    for gpu in target.gpus:
        check_drives(target.driver_for(gpu), gpu)
        if target.host.is_mac:
            hint = "pass the GPU machine's --platform, such as linux-x86_64, or --gpu none"
            raise InputError(f"CUDA does not run on {platform}", hints=[hint])
        if is_tegra(gpu.arch) and platform != "linux-aarch64":
            raise InputError(
                f"{gpu} is a Jetson GPU, which {platform} machines do not have",
                hints=["pass --platform linux-aarch64"],
            )


def check_forward_compatible(driver: Driver, gpu: Gpu) -> None:
    """Raise `InputError` where a driver is declared with a newer CUDA than it can be given."""
    if driver.is_ahead_of_branch and is_kind(gpu, "consumer"):
        raise InputError(
            f"driver {driver.version} cannot offer CUDA {dotted(driver.cuda)} on {gpu}",
            details=["cuda-compat does not run on GeForce GPUs: it fails there with error 804"],
            hints=["leave out --driver-cuda, or update the driver"],
        )
