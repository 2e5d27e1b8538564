"""The machine that a lock is for."""

from __future__ import annotations

import shlex
from dataclasses import dataclass

from cudaresolve.binaries.facts import dotted
from cudaresolve.errors import InputError
from cudaresolve.target.cuda import Driver, architectures, is_tegra
from cudaresolve.target.gpus import Gpu
from cudaresolve.target.host import Host

NO_GPU = "none"
"""What stands for the GPU of a CPU target, in flags and profiles."""


@dataclass(frozen=True)
class Target:
    gpus: tuple[Gpu, ...]
    """A package must run on every one. Empty for a CPU target."""
    driver: Driver
    host: Host
    system_cuda: int | None = None
    """The major version of the CUDA libraries that the system supplies, as a base image does."""

    def __str__(self) -> str:
        if not self.gpus:
            return f"no GPU; {self.host}"
        system = f"; system CUDA {self.system_cuda}" if self.system_cuda else ""
        return f"{', '.join(map(str, self.gpus))}; {self.driver}; {self.host}{system}"

    def flags(self) -> str:
        """The flags that declare this target, quoted for a shell."""
        words = [word for gpu in self.gpus for word in ("--gpu", str(gpu))]
        if self.gpus:
            words += ["--driver", self.driver.version]
            words += ["--driver-cuda", dotted(self.driver.cuda)] * (not self.driver.follows_branch)
        else:
            words += ["--gpu", NO_GPU]
        words += ["--python-version", self.host.python_label, "--platform", self.host.platform]
        words += ["--glibc", dotted(self.host.glibc)] if self.host.glibc else []
        words += ["--system-cuda", str(self.system_cuda)] * bool(self.system_cuda)
        return shlex.join(words)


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
    for gpu in target.gpus:
        check_drives(target.driver, gpu)
        if is_tegra(gpu.arch) and target.host.platform != "linux-aarch64":
            raise InputError(
                f"{gpu} is a Jetson GPU, which {target.host.platform} machines do not have",
                hints=["pass --platform linux-aarch64"],
            )
