"""What a native file asks of the loader, in the same terms for ELF and PE."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from cudaresolve.versions import MajorMinor

TORCH_LIBRARY = re.compile(r"(lib)?(c10|torch)(_\w+)?\.(so|dll)$")
NVIDIA_LIBRARY = re.compile(
    r"(lib)?(cu(da|blas|dnn|fft|rand|solver|sparse|tensor|pti)|nccl|nvjitlink|nvrtc|nvcuda)",
    re.IGNORECASE,
)
"""The driver, and those of NVIDIA's libraries whose functions are compared."""
GPU_LIBRARY = re.compile(r"(lib)?(cu(?!rl|ps)|nv|nccl|npp|torch|c10)", re.IGNORECASE)
"""Wide on purpose: the curated rules decide which of these names matter."""
CUDA_SYMBOL = re.compile(
    rb"(?:__)?(?:cu(?:da|blas|dnn|fft|rand|solver|sparse|tensor|pti)?|nccl|nvJitLink|nvrtc)[A-Z]"
)


@dataclass
class Linkage:
    """The loader's tables of one library or program."""

    soname: str = ""
    needs: list[str] = field(default_factory=list)
    runpath: list[str] = field(default_factory=list)
    program: bool = False
    machine: int = 0
    """ELF's number for its processor. 0 for a file of Windows'."""
    is_module: bool = False
    """Whether Python can import it."""
    executable_stack: bool = False
    imports: set[str] = field(default_factory=set)
    """Undefined symbols in torch's namespaces."""
    exports: set[str] = field(default_factory=set)
    """Defined symbols in torch's namespaces."""
    calls: set[str] = field(default_factory=set)
    """Undefined functions of CUDA, as NAME or NAME@VERSION."""
    cuda_exports: set[str] = field(default_factory=set)
    """Defined functions of CUDA, as NAME and as NAME@VERSION. The version may be empty."""
    glibc: MajorMinor | None = None
    glibcxx: int | None = None
    unloaded: list[range] = field(default_factory=list)
    """Byte ranges whose GPU code is input for a linker, and never reaches the driver."""
    fatbin_sections: list[range] = field(default_factory=list)
    """Byte ranges that hold nothing but fatbins."""


def string_at(table: bytes, offset: int) -> str:
    """Read the text that starts at `offset` and ends at a zero byte."""
    return table[offset : table.index(b"\0", offset)].decode(errors="replace")
