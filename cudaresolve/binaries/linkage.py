"""What a native file asks of the loader, in the same terms for ELF and PE."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

TORCH_LIBRARY = re.compile(r"(lib)?(c10|torch)(_\w+)?\.(so|dll)$")


@dataclass
class Linkage:
    soname: str = ""
    needs: list[str] = field(default_factory=list)
    runpath: list[str] = field(default_factory=list)
    program: bool = False
    imports: set[str] = field(default_factory=set)
    """Undefined symbols in torch's namespaces."""
    exports: set[str] = field(default_factory=set)
    """Defined symbols in torch's namespaces."""
    unloaded: list[range] = field(default_factory=list)
    """Byte ranges whose GPU code is input for a linker, and never reaches the driver."""


def string_at(table: bytes, offset: int) -> str:
    return table[offset : table.index(b"\0", offset)].decode(errors="replace")
