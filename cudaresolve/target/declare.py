"""A target from what the user declares, with the rest detected."""

from __future__ import annotations

import re
from dataclasses import dataclass, fields, replace

from cudaresolve.binaries.facts import Release, parse_release
from cudaresolve.errors import InputError
from cudaresolve.target import machine, nvml
from cudaresolve.target.cuda import Driver
from cudaresolve.target.gpus import parse_gpu
from cudaresolve.target.host import PLATFORMS, Host
from cudaresolve.target.model import NO_GPU, Target, check_possible

DEFAULT_GLIBC = (2, 28)
"""For a Linux target declared from another kind of machine: that of manylinux_2_28."""

_ALIASES = {"amd64": "x86_64", "x64": "x86_64", "arm64": "aarch64", "win": "windows"}


@dataclass(frozen=True)
class Declaration:
    """A target as flags and profiles spell it. Any part may be left out."""

    gpus: tuple[str, ...] = ()
    driver: str | None = None
    driver_cuda: str | None = None
    python_version: str | None = None
    platform: str | None = None
    glibc: str | None = None
    system_cuda: str | None = None

    def over(self, other: Declaration) -> Declaration:
        """This declaration, with `other` supplying what it leaves out."""
        if self.driver:
            other = replace(other, driver_cuda=None)
        if self.platform and self.platform != other.platform and other.platform:
            other = replace(other, glibc=None)
        names = [field.name for field in fields(self)]
        return Declaration(*(getattr(self, name) or getattr(other, name) for name in names))

    def host(self) -> Host:
        platform = _platform(self.platform or machine.this_platform(), bool(self.platform))
        spelled = self.python_version or machine.python_version(machine.active_python())
        python = re.fullmatch(r"(3\.\d{1,2}(?:\.\d+)?)(t?)", spelled)
        if not python or int(python[1].split(".")[1]) < 6:
            raise InputError(f"{spelled!r} is not a Python version from 3.6 on, such as 3.12")
        numbers = tuple(map(int, python[1].split(".")))
        return Host(numbers, platform, self._glibc(platform), bool(python[2]))

    def _glibc(self, platform: str) -> Release | None:
        if not platform.startswith("linux"):
            return None
        if self.glibc:
            if not re.fullmatch(r"2\.\d{1,2}", self.glibc):
                raise InputError(f"{self.glibc!r} is not a glibc version, such as 2.28")
            return parse_release(self.glibc)
        if platform != machine.this_platform():
            return DEFAULT_GLIBC
        if not (found := machine.this_glibc()):
            raise InputError(
                "this machine has no glibc, which NVIDIA's wheels need",
                hints=["to lock for another machine, pass --glibc, such as 2.28"],
            )
        return found

    def target(self) -> Target:
        if absent := [name for name in self.gpus if name.strip().lower() in (NO_GPU, "cpu")]:
            if len(absent) < len(self.gpus):
                raise InputError(
                    f"--gpu {absent[0]} cannot be combined with a GPU",
                    hints=["give each a table in [tool.cudaresolve.targets], to get a lock each"],
                )
            return Target((), Driver.none(), self.host())
        gpus = [parse_gpu(name) for name in self.gpus] or nvml.detect_gpus()
        if self.system_cuda and not re.fullmatch(r"\d\d(\.\d+)*", self.system_cuda):
            raise InputError(f"{self.system_cuda!r} is not a CUDA version, such as 12")
        system_cuda = parse_release(self.system_cuda)[0] if self.system_cuda else None
        target = Target(tuple(sorted(set(gpus))), self._driver(), self.host(), system_cuda)
        check_possible(target)
        return target

    def _driver(self) -> Driver:
        if self.driver:
            return Driver.parse(self.driver, self.driver_cuda)
        try:
            driver = nvml.detect_driver()
        except InputError as error:
            hint = "declare it too, as in --driver 550; nvidia-smi on the GPU machine shows it"
            message = error.message.replace("the GPU:", "the driver:")
            raise InputError(message, hints=[hint]) from error
        return Driver.parse(driver.version, self.driver_cuda) if self.driver_cuda else driver


def _platform(text: str, declared: bool) -> str:
    system, _, processor = text.lower().replace("/", "-").replace("_", "-").partition("-")
    processor = processor.replace("-", "_")
    platform = f"{_ALIASES.get(system, system)}-{_ALIASES.get(processor, processor)}"
    if platform not in PLATFORMS:
        message = f"unknown platform {text!r}" if declared else f"CUDA does not run on {text}"
        raise InputError(message, hints=[f"pass --platform with one of {', '.join(PLATFORMS)}"])
    return platform
