"""A target from what the user declares, with the rest detected."""

from __future__ import annotations

import re
from dataclasses import dataclass, fields, replace

from cudaresolve.errors import InputError
from cudaresolve.target import machine, nvml
from cudaresolve.target.cuda import Driver
from cudaresolve.target.gpus import Gpu, is_kind, parse_gpu
from cudaresolve.target.host import DEFAULT_MACOS, MACS, PLATFORMS, Host
from cudaresolve.target.model import (
    NO_GPU,
    Target,
    check_forward_compatible,
    check_possible,
    with_drivers,
)
from cudaresolve.versions import MajorMinor, major_minor

DEFAULT_GLIBC = (2, 28)
"""For a Linux target declared from another kind of machine: that of manylinux_2_28."""

_ALIASES = {
    "amd64": "x86_64",
    "x64": "x86_64",
    "arm64": "aarch64",
    "win": "windows",
    "darwin": "macos",
}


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
        """The Python and platform. What is left out is this machine's, or the GPU's own."""
        platform = _platform(self.platform or self._implied_platform(), bool(self.platform))
        spelled = self.python_version or machine.python_version(machine.active_python())
        python = re.fullmatch(r"(3\.\d{1,2}(?:\.\d+)?)(t?)", spelled)
        if not python or int(python[1].split(".")[1]) < 6:
            raise InputError(f"{spelled!r} is not a Python version from 3.6 on, such as 3.12")
        numbers = tuple(map(int, python[1].split(".")))
        # A lock for Macs has to serve the team's older ones too.
        own = machine.this_macos() if platform == machine.this_platform() in MACS else None
        macos = min(own or DEFAULT_MACOS, DEFAULT_MACOS)
        return Host(numbers, platform, self._glibc(platform), bool(python[2]), macos)

    def _implied_platform(self) -> str:
        names = [name.partition("@")[0] for name in self.gpus if not _is_no_gpu(name)]
        if any(is_kind(parse_gpu(name), "arm") for name in names):
            return "linux-aarch64"
        here = machine.this_platform()
        return PLATFORMS[0] if names and here in MACS else here

    def _glibc(self, platform: str) -> MajorMinor | None:
        if not platform.startswith("linux"):
            return None
        if self.glibc:
            if not re.fullmatch(r"2\.\d{1,2}", self.glibc):
                raise InputError(f"{self.glibc!r} is not a glibc version, such as 2.28")
            return major_minor(self.glibc)
        if platform != machine.this_platform():
            return DEFAULT_GLIBC
        if not (found := machine.this_glibc()):
            raise InputError(
                "this machine has no glibc, which NVIDIA's wheels need",
                hints=["to lock for another machine, pass --glibc, such as 2.28"],
            )
        return found

    def target(self) -> Target:
        """The whole target. What is left out is detected."""
        if absent := list(filter(_is_no_gpu, self.gpus)):
            if len(absent) < len(self.gpus):
                raise InputError(
                    f"--gpu {absent[0]} cannot be combined with a GPU",
                    hints=["give each a table in [tool.cudaresolve.targets], to get a lock each"],
                )
            return Target((), Driver.none(), self.host())
        if (
            not self.gpus
            and _platform(self.platform or machine.this_platform(), bool(self.platform)) in MACS
        ):
            return Target((), Driver.none(), self.host())
        pairs = list(map(self._with_driver, self.gpus))
        pairs = pairs or [(gpu, self._driver(gpu)) for gpu in nvml.detect_gpus()]
        if self.system_cuda and not re.fullmatch(r"\d\d(\.\d+)*", self.system_cuda):
            raise InputError(f"{self.system_cuda!r} is not a CUDA version, such as 12")
        system_cuda = major_minor(self.system_cuda)[0] if self.system_cuda else None
        target = with_drivers(pairs, self.host(), system_cuda)
        check_possible(target)
        return target

    def _with_driver(self, text: str) -> tuple[Gpu, Driver]:
        """A GPU may have a driver of its own, as in ``RTX 5090@580``."""
        name, _, own = text.partition("@")
        gpu = parse_gpu(name)
        version, _, offered = own.partition("/")
        if not own:
            return gpu, self._driver(gpu)
        driver = Driver.parse(version, offered or None)
        check_forward_compatible(driver, gpu)
        return gpu, driver

    def _driver(self, gpu: Gpu) -> Driver:
        if self.driver:
            driver = Driver.parse(self.driver, self.driver_cuda)
        elif self.driver_cuda:
            driver = Driver.parse(_detected_driver().version, self.driver_cuda)
        else:
            return _detected_driver()
        check_forward_compatible(driver, gpu)
        return driver


def _is_no_gpu(name: str) -> bool:
    return name.strip().lower() in (NO_GPU, "cpu")


def _detected_driver() -> Driver:
    try:
        return nvml.detect_driver("the driver")
    except InputError as error:
        hint = "declare it too, as in --driver 550; nvidia-smi on the GPU machine shows it"
        raise InputError(error.message, hints=[hint]) from error


def _platform(text: str, declared: bool) -> str:
    system, _, processor = text.lower().replace("/", "-").replace("_", "-").partition("-")
    processor = processor.replace("-", "_")
    platform = f"{_ALIASES.get(system, system)}-{_ALIASES.get(processor, processor)}"
    platform = platform.replace("macos-aarch64", "macos-arm64")
    if platform not in PLATFORMS + MACS:
        message = f"unknown platform {text!r}" if declared else f"CUDA does not run on {text}"
        raise InputError(
            message, hints=[f"pass --platform with one of {', '.join(PLATFORMS + MACS)}"]
        )
    return platform
