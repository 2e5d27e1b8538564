"""Which CUDA toolkits can build for a target, and the variables that tell a build its GPUs.

The plan asks for machine code alone. That runs on any driver of the toolkit's major version,
whereas PTX would need a driver as new as the toolkit.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from packaging.utils import canonicalize_name

from cudaresolve import data
from cudaresolve.binaries.facts import Code, Release, dotted
from cudaresolve.compat.kernels import targets
from cudaresolve.errors import IncompatibleError, UnfinishedError
from cudaresolve.target import cuda
from cudaresolve.target.model import Target


class Limit(NamedTuple):
    """The toolkits that one part of the target allows."""

    first: Release
    last: Release
    subject: str

    def __str__(self) -> str:
        if self.first == cuda.releases()[0].cuda:
            return f"{self.subject} needs CUDA {dotted(self.last)} or older"
        if self.last == cuda.releases()[-1].cuda:
            return f"{self.subject} needs CUDA {dotted(self.first)} or newer"
        return f"{self.subject} needs CUDA {span(self.first, self.last)}"


@dataclass(frozen=True)
class BuildPlan:
    first: Release
    last: Release
    variables: dict[str, str]


def span(first: Release, last: Release) -> str:
    return dotted(first) if first == last else f"{dotted(first)} to {dotted(last)}"


def build_plan(
    target: Target, project: str | None = None, torch_cuda: Release | None = None
) -> BuildPlan:
    """Raises `IncompatibleError` where no toolkit suits the GPUs, the driver and torch at once."""
    found = list(limits(target, torch_cuda))
    newest = max(found, key=lambda limit: limit.first)
    oldest = min(found, key=lambda limit: limit.last)
    if newest.first > oldest.last:
        details = [str(newest), str(oldest)]
        raise IncompatibleError("no CUDA toolkit can build for this target", details=details)
    return BuildPlan(newest.first, oldest.last, variables(archs(target, torch_cuda), project))


def archs(target: Target, torch_cuda: Release | None) -> list[int]:
    return sorted({_built_arch(gpu.arch, torch_cuda) for gpu in target.gpus})


def _built_arch(arch: int, torch_cuda: Release | None) -> int:
    """A torch older than a GPU rejects its number, so take the nearest whose code it runs."""
    if not torch_cuda:
        return arch
    known = (row.arch for row in cuda.architectures().values() if row.first <= torch_cuda)
    return max((a for a in known if targets(Code(a), arch, torch_cuda)), default=arch)


def limits(target: Target, torch_cuda: Release | None) -> Iterator[Limit]:
    releases = [release.cuda for release in cuda.releases()]
    yield Limit(releases[0], releases[-1], "this database")
    for gpu in target.gpus:
        known = cuda.architectures().get(_built_arch(gpu.arch, torch_cuda))
        if not known:
            raise UnfinishedError(f"it is not known which CUDA toolkits build for {gpu}")
        yield Limit(known.first, known.last or releases[-1], str(gpu))
    if target.gpus:
        windows = target.host.is_windows
        driven = [r for r in releases if target.driver.meets(cuda.runtime_floor(r), windows)]
        yield Limit(releases[0], max(driven, default=releases[0]), str(target.driver))
    if torch_cuda:
        # torch's builder refuses another major version, and only warns of another minor one.
        alike = [torch_cuda, *(r for r in releases if r[0] == torch_cuda[0])]
        yield Limit(min(alike), max(alike), f"torch for CUDA {dotted(torch_cuda)}")


def variables(built: list[int], project: str | None) -> dict[str, str]:
    lists = {
        "archs": ";".join(map(str, built)),
        "bases": ";".join(dict.fromkeys(str(arch // 10 * 10) for arch in built)),
    }
    own = data.table("toolchain")["projects"].get(canonicalize_name(project or ""), {})
    return {
        "TORCH_CUDA_ARCH_LIST": ";".join(dotted(divmod(arch, 10)) for arch in built),
        "FORCE_CUDA": "1",
        "CUDAARCHS": ";".join(f"{arch}-real" for arch in built),
        **{name: value.format(**lists) for name, value in own.get("variables", {}).items()},
    }
