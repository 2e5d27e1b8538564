"""Which CUDA toolkits can build for a target, and the variables that tell a build its GPUs.

The plan asks for machine code alone. That runs on any driver of the toolkit's major version,
whereas PTX would need a driver as new as the toolkit.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name

from cudaresolve import data
from cudaresolve.binaries.facts import Code
from cudaresolve.build.toolchain.variables import extended
from cudaresolve.compat.kernels import targets
from cudaresolve.errors import IncompatibleError, UnfinishedError
from cudaresolve.target import cuda
from cudaresolve.target.model import Target
from cudaresolve.versions import MajorMinor, dotted


class Limit(NamedTuple):
    """The toolkits that one GPU, the driver or torch allows."""

    topic: str
    first: MajorMinor
    last: MajorMinor
    text: str


@dataclass(frozen=True)
class BuildPlan:
    """The first and last toolkits that will do, and the variables for a build."""

    first: MajorMinor
    last: MajorMinor
    variables: dict[str, str]
    wanted: MajorMinor
    """The release that would suit best: torch's own, or else the driver's."""


def span(first: MajorMinor, last: MajorMinor) -> str:
    """Write a range of CUDA releases in words, such as "12.1 to 12.6"."""
    return dotted(first) if first == last else f"{dotted(first)} to {dotted(last)}"


def rules_of(project: str | None) -> dict[str, Any]:
    """The project's row of index_data/toolchain.toml, if it has one."""
    return dict(data.table("toolchain")["projects"].get(canonicalize_name(project or ""), {}))


def binding_torch(project: str | None, torch_cuda: MajorMinor | None) -> MajorMinor | None:
    """torch's CUDA release, unless the project is known not to build against torch."""
    return torch_cuda if rules_of(project).get("torch", True) else None


def build_plan(
    target: Target, project: str | None = None, torch_cuda: MajorMinor | None = None
) -> BuildPlan:
    """Raises `IncompatibleError` where no toolkit suits the GPUs, the driver and torch at once."""
    # A project that is free of torch still shares NVIDIA's wheels with it, where it can.
    wanted = torch_cuda or target.driver.cuda
    torch_cuda = binding_torch(project, torch_cuda)
    known = Limit("known", cuda.releases()[0].cuda, cuda.releases()[-1].cuda, "")
    found = list(limits(target, torch_cuda)) or [known]
    newest = max(found, key=lambda limit: limit.first)
    oldest = min(found, key=lambda limit: limit.last)
    if newest.first > oldest.last:
        details = [newest.text, oldest.text]
        raise IncompatibleError("no CUDA toolkit can build for this target", details=details)
    settings = variables(archs(target, torch_cuda), project)
    return BuildPlan(newest.first, oldest.last, settings, wanted)


def archs(target: Target, torch_cuda: MajorMinor | None) -> list[int]:
    """Return the architectures to build for the target's GPUs, in ascending order."""
    return sorted({_built_arch(gpu.arch, torch_cuda) for gpu in target.gpus})


def _built_arch(arch: int, torch_cuda: MajorMinor | None) -> int:
    """A torch older than a GPU rejects its number, so take the nearest whose code it runs."""
    if not torch_cuda:
        return arch
    known = (row.arch for row in cuda.architectures().values() if row.first <= torch_cuda)
    return max((a for a in known if targets(Code(a), arch, torch_cuda)), default=arch)


def limits(target: Target, torch_cuda: MajorMinor | None) -> Iterator[Limit]:
    """Yield the ranges of toolkits that torch, each GPU and the driver allow."""
    releases = [release.cuda for release in cuda.releases()]
    if torch_cuda:
        # torch's builder refuses another major version, and only warns of another minor one.
        alike = [torch_cuda, *(r for r in releases if r[0] == torch_cuda[0])]
        text = f"torch is built for CUDA {dotted(torch_cuda)}, so it needs CUDA {torch_cuda[0]}.x"
        yield Limit("torch", min(alike), max(alike), text)
    for gpu in target.gpus:
        known = cuda.architectures().get(_built_arch(gpu.arch, torch_cuda))
        if not known:
            raise UnfinishedError(f"it is not known which CUDA toolkits build for {gpu}")
        if not known.last:
            needed = f"{dotted(known.first)} or newer"
        elif known.first == releases[0]:
            needed = f"{dotted(known.last)} or older"
        else:
            needed = span(known.first, known.last)
        yield Limit("GPU", known.first, known.last or releases[-1], f"{gpu} needs CUDA {needed}")
    if target.gpus:
        windows = target.host.is_windows
        driven = (r for r in releases if target.driver.meets(cuda.runtime_floor(r), windows))
        last = max(driven, default=releases[0])
        text = f"driver {target.driver.version} runs builds of CUDA {dotted(last)} or older"
        yield Limit("driver", releases[0], last, text)


def variables(built: list[int], project: str | None) -> dict[str, str]:
    """Return the environment variables that tell a build to compile for these architectures."""
    lists = {
        "archs": ";".join(map(str, built)),
        "bases": ";".join(dict.fromkeys(str(arch // 10 * 10) for arch in built)),
    }
    real = ";".join(f"{arch}-real" for arch in built)
    common = {
        "TORCH_CUDA_ARCH_LIST": ";".join(dotted(divmod(arch, 10)) for arch in built),
        "FORCE_CUDA": "1",
        "CUDAARCHS": real,
        # A project that chooses its own list before it enables CUDA never looks at CUDAARCHS.
        "CMAKE_ARGS": f"-DCMAKE_CUDA_ARCHITECTURES={real}",
    }
    row = rules_of(project).get("variables", {})
    own = {name: value.format(**lists) for name, value in row.items()}
    return common | own | extended(common, own)
