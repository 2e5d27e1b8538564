"""One measured file, and its form in JSON. The database and the cache share that form."""

from __future__ import annotations

import base64
import re
import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from cudaresolve.binaries.facts import (
    Binary,
    Code,
    Contents,
    Exports,
    Modules,
    checksum,
    dotted,
    parse_release,
)
from cudaresolve.index.metadata import Metadata

_CODE = re.compile(r"(\d+)([af]?)(?:@(\d+\.\d+))?([lz]?)")
_COMPRESSIONS = {"": "", "l": "lz4", "z": "zstd"}


@dataclass(frozen=True)
class Record:
    filename: str
    sha256: str
    size: int
    metadata: Metadata
    contents: Contents

    @property
    def symbols(self) -> frozenset[str]:
        return frozenset().union(*(binary.imports for binary in self.contents.binaries))


def pack(checksums: Iterable[int]) -> str:
    numbers = sorted(checksums)
    return base64.b64encode(struct.pack(f"<{len(numbers)}I", *numbers)).decode()


def unpack(text: str) -> tuple[int, ...]:
    data = base64.b64decode(text, validate=True)
    return struct.unpack(f"<{len(data) // 4}I", data)


def _spell(group: Modules) -> str:
    """For example ``7: 75 90a 80@8.8l``: seven modules with sm_75, sm_90a and LZ4-packed PTX."""
    codes = (
        f"{c.arch}{c.suffix}{'@' + dotted(c.isa) if c.isa else ''}{c.compression[:1]}"
        for c in group.entries
    )
    return f"{group.count}{' stub' * group.stub}: {' '.join(codes)}"


@cache
def _code(text: str) -> Code:
    found = _CODE.fullmatch(text)
    if not found:
        raise ValueError(f"{text!r} is not an architecture")
    isa = parse_release(found[3]) if found[3] else None
    return Code(int(found[1]), found[2], isa, _COMPRESSIONS[found[4]])


@cache
def parse_modules(text: str) -> Modules:
    head, _, codes = text.partition(": ")
    count, _, stub = head.partition(" ")
    return Modules(int(count), tuple(map(_code, codes.split())), bool(stub))


def encode(record: Record) -> dict[str, Any]:
    """Symbols appear as checksums alone, and exports not at all: the caller stores both."""

    def binary(b: Binary) -> dict[str, Any]:
        fields = {
            "path": b.path,
            "soname": b.soname,
            "toolkit": b.toolkit and dotted(b.toolkit),
            "needs": " ".join(b.needs),
            "search": ":".join(b.search),
            "modules": [_spell(group) for group in b.modules],
            "imports": pack(map(checksum, b.imports)),
        }
        return {key: value for key, value in fields.items() if value}

    return {
        "sha256": record.sha256,
        "file": record.filename,
        "size": record.size,
        "exports": record.contents.exports is not None,
        "metadata": record.metadata,
        "binaries": [binary(b) for b in record.contents.binaries],
    }


def decode(
    row: dict[str, Any], symbol: Callable[[int], str], exports: Callable[[], Iterable[int]]
) -> Record:
    binaries = tuple(
        Binary(
            b["path"],
            tuple(map(parse_modules, b.get("modules", ()))),
            b.get("soname", ""),
            tuple(b.get("needs", "").split()),
            tuple(b["search"].split(":")) if "search" in b else (),
            parse_release(b["toolkit"]) if "toolkit" in b else None,
            frozenset(map(symbol, unpack(b["imports"]))) if "imports" in b else frozenset(),
        )
        for b in row["binaries"]
    )
    contents = Contents(binaries, Exports(exports) if row["exports"] else None)
    metadata = Metadata.from_json(row["metadata"])
    return Record(row["file"], row["sha256"], row["size"], metadata, contents)
