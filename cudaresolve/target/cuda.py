"""Drivers, and what index_data/cuda.toml says of CUDA releases and architectures."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from cudaresolve import data
from cudaresolve.errors import InputError
from cudaresolve.versions import MajorMinor, dotted, major_minor


class CudaRelease(NamedTuple):
    """A CUDA release, with the PTX that it writes and the driver branch that came with it."""

    cuda: MajorMinor
    isa: MajorMinor
    branch: int


class Architecture(NamedTuple):
    """A compute capability, with the toolkits and drivers that know it."""

    arch: int
    family: str
    first: MajorMinor
    """The first CUDA release that compiles for it."""
    last: MajorMinor | None
    first_driver: int | None
    last_driver: int | None
    tegra: bool
    example: str | None


class Floor(NamedTuple):
    """The oldest driver that will do."""

    cuda: MajorMinor
    linux: str
    windows: str

    def version(self, windows: bool) -> str:
        """Return the driver's version for Windows or for Linux."""
        return self.windows if windows else self.linux


@cache
def releases() -> list[CudaRelease]:
    """Return the known CUDA releases, oldest first."""
    rows = data.table("cuda")["releases"]["rows"]
    return [CudaRelease(major_minor(r["cuda"]), major_minor(r["isa"]), r["branch"]) for r in rows]


@cache
def architectures() -> dict[int, Architecture]:
    """Return the known GPU architectures by their numbers."""
    return {
        row["arch"]: Architecture(
            row["arch"],
            row["family"],
            major_minor(row["first"]),
            major_minor(row["last"]) if "last" in row else None,
            row.get("first_driver"),
            row.get("last_driver"),
            row.get("tegra", False),
            row.get("example"),
        )
        for row in data.table("cuda")["architectures"]["rows"]
    }


def is_tegra(arch: int) -> bool:
    """Whether this is a known architecture of Tegra GPUs, such as a Jetson's."""
    return arch in architectures() and architectures()[arch].tegra


def _floor(row: Mapping[str, str]) -> Floor:
    return Floor(major_minor(row["cuda"]), row["linux"], row["windows"])


@cache
def release_floor(cuda: MajorMinor) -> Floor:
    """The first driver whose own CUDA version is at least `cuda`."""
    for row in data.table("cuda")["floors"]["rows"]:
        if major_minor(row["cuda"]) == cuda:
            return _floor(row)
    branch = next((str(r.branch) for r in releases() if r.cuda >= cuda), None)
    name = branch or f"for CUDA {dotted(cuda)}"
    return Floor(cuda, name, name)


def runtime_floor(cuda: MajorMinor) -> Floor:
    """The first driver that runs machine code built with this CUDA release."""
    return release_floor((cuda[0], 0) if cuda[0] >= 11 else cuda)


@cache
def isa_floor(isa: MajorMinor) -> Floor:
    """The first driver that compiles PTX of this ISA version."""
    # Past the table, ISA versions are taken to stay in step with releases, as they do from 9.0.
    last = releases()[-1]
    beyond = (isa[0] + last.cuda[0] - last.isa[0], isa[1])
    return release_floor(next((r.cuda for r in releases() if r.isa >= isa), beyond))


@cache
def compression_floor(compression: str) -> Floor | None:
    """Return the oldest driver that unpacks this compression, or None if none is listed."""
    row = data.table("cuda")["compression"].get(compression)
    return _floor(row) if row else None


@cache
def _driver_functions() -> dict[str, MajorMinor]:
    text = (data.ROOT / "driver-functions.txt").read_text("utf-8")
    rows = (line.split() for line in text.splitlines() if not line.startswith("#"))
    return {name: major_minor(release) for release, *names in rows for name in names}


def function_floor(function: str) -> Floor | None:
    """The first driver whose libcuda has this function. None for one that every driver has."""
    release = _driver_functions().get(function.removesuffix("_ptsz").removesuffix("_ptds"))
    return release_floor(release) if release else None


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def _branch_cuda(version: str) -> MajorMinor | None:
    branch = _numbers(version)[0]
    return max((r.cuda for r in releases() if r.branch <= branch), default=None)


@dataclass(frozen=True)
class Driver:
    """An NVIDIA driver, and the newest CUDA that it runs."""

    version: str
    """A branch such as ``550`` stands for that branch's released drivers."""
    cuda: MajorMinor
    """The newest CUDA that it supports."""

    @classmethod
    def parse(cls, text: str, cuda: str | None = None) -> Driver:
        """`cuda` is for drivers that differ from their branch: on Jetson, or under cuda-compat."""
        version = text.strip().lstrip("rR")
        if re.fullmatch(r"\d{1,2}\.\d", version):
            floor = release_floor(major_minor(version))
            raise InputError(
                f"{version} looks like a CUDA version, not a driver version",
                hints=[f"the first driver with CUDA {version} is {floor.linux}"],
            )
        if not re.fullmatch(r"\d{3}(\.\d{1,4}){0,2}", version):
            raise InputError(
                f"{text!r} is not a driver version",
                hints=["give it as nvidia-smi shows it, such as 550 or 550.54.14"],
            )
        if cuda and not re.fullmatch(r"\d{1,2}\.\d{1,2}", cuda):
            raise InputError(f"{cuda!r} is not a CUDA version, such as 12.6")
        release = major_minor(cuda) if cuda else _branch_cuda(version)
        if release is None:
            raise InputError(
                f"driver {version} is older than {releases()[0].branch}, the oldest known"
            )
        return cls(version, release)

    @classmethod
    def none(cls) -> Driver:
        """For a target with no GPU."""
        return cls("0", (0, 0))

    def __str__(self) -> str:
        return f"driver {self.version} (CUDA {dotted(self.cuda)})"

    @property
    def branch(self) -> int:
        """The first number of its version, such as 550."""
        return _numbers(self.version)[0]

    @property
    def follows_branch(self) -> bool:
        """Whether its CUDA release is the one that its branch implies."""
        return self.cuda == _branch_cuda(self.version)

    @property
    def is_ahead_of_branch(self) -> bool:
        """Whether it offers a newer CUDA major than its branch came with, as under cuda-compat."""
        is_known = self.branch <= releases()[-1].branch
        return is_known and self.cuda[0] > (_branch_cuda(self.version) or self.cuda)[0]

    @property
    def age(self) -> tuple[MajorMinor, tuple[int, ...]]:
        """A key that sorts drivers from the oldest."""
        return self.cuda, _numbers(self.version)

    @property
    def spelling(self) -> str:
        """The driver as it follows the @ of `--gpu`: ``580``, or ``535/13.0`` under cuda-compat."""
        return self.version if self.follows_branch else f"{self.version}/{dotted(self.cuda)}"

    def meets(self, floor: Floor, windows: bool) -> bool:
        """Whether it is at least as new as a floor."""
        if self.cuda != floor.cuda or not self.follows_branch:
            return self.cuda >= floor.cuda
        mine, needed = _numbers(self.version), _numbers(floor.version(windows))
        return mine >= needed[: len(mine)]
