"""One measured file, and its form in JSON. The database and the cache share that form."""

from __future__ import annotations

import base64
import re
import struct
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from cudaresolve.binaries.facts import (
    Binary,
    Code,
    Contents,
    Exports,
    Form,
    Modules,
    Native,
    checksum,
)
from cudaresolve.metadata import Metadata
from cudaresolve.versions import dotted, major_minor

_CODE = re.compile(r"(\d+)([af]?)(?:@(\d+\.\d+))?([lz]?)(i?)")
_COMPRESSIONS = {"": "", "l": "lz4", "z": "zstd"}


@dataclass(frozen=True)
class Record:
    """The measurement of one file."""

    filename: str
    sha256: str
    size: int
    metadata: Metadata
    contents: Contents

    @property
    def symbols(self) -> frozenset[str]:
        """Every symbol that its binaries need from outside."""
        return frozenset().union(*(b.imports | b.calls for b in self.contents.binaries))


def pack(checksums: Iterable[int]) -> str:
    """Encode 32-bit checksums as base64, in ascending order."""
    numbers = sorted(checksums)
    return base64.b64encode(struct.pack(f"<{len(numbers)}I", *numbers)).decode()


def unpack(text: str) -> tuple[int, ...]:
    """Decode the checksums that `pack` encoded."""
    data = base64.b64decode(text, validate=True)
    return struct.unpack(f"<{len(data) // 4}I", data)


def _spell(group: Modules) -> str:
    """For example ``7: 75 90a 80@8.8l``: seven modules with sm_75, sm_90a and LZ4-packed PTX."""

    def spell(code: Code) -> str:
        isa = f"@{dotted(code.isa)}" if code.isa else ""
        return f"{code.arch}{code.suffix}{isa}{code.compression[:1]}{'i' if code.lto else ''}"

    mark = "stub" if group.stub else group.library
    head = f"{group.count} {mark}".rstrip()
    return f"{head}: {' '.join(map(spell, group.entries))}"


@cache
def _code(text: str) -> Code:
    found = _CODE.fullmatch(text)
    if not found:
        raise ValueError(f"{text!r} is not an architecture")
    isa = major_minor(found[3]) if found[3] else None
    return Code(int(found[1]), found[2], isa, _COMPRESSIONS[found[4]], bool(found[5]))


@cache
def parse_modules(text: str) -> Modules:
    """Read a group of modules from its text in a record: a count, then the code they hold."""
    head, _, codes = text.partition(": ")
    count, _, mark = head.partition(" ")
    entries = tuple(map(_code, codes.split()))
    if mark == "stub":
        return Modules(int(count), entries, stub=True)
    return Modules(int(count), entries, library=mark)


def encode_native(native: Native) -> list[Any]:
    """Its fields in order, without the empty ones at the end. A package can have hundreds."""
    glibc = dotted(native.glibc) if native.glibc else ""
    row = [native.path, int(native.is_module), glibc, native.glibcxx or 0]
    row += [" ".join(native.needs), native.executable_stack]
    while not row[-1]:
        row.pop()
    return row


def decode_native(row: Sequence[Any]) -> Native:
    """Undo `encode_native`."""
    path, is_module, glibc, glibcxx, needs, stack = list(row) + [""] * (6 - len(row))
    return Native(
        path=path,
        is_module=bool(is_module),
        needs=tuple(needs.split()),
        glibc=major_minor(glibc) if glibc else None,
        glibcxx=glibcxx or None,
        executable_stack=stack,
    )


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
            "calls": pack(map(checksum, b.calls)),
            "opens": " ".join(b.opens),
            "form": b.form.value,
        }
        return {key: value for key, value in fields.items() if value}

    contents = record.contents
    flags = {
        "exports": contents.exports is not None,
        "unjudged": contents.unjudged,
        "compiles": contents.compiles,
        "numpy1": contents.numpy_1,
        "natives": [encode_native(native) for native in contents.natives],
    }
    return {
        "sha256": record.sha256,
        "file": record.filename,
        "size": record.size,
        **{key: value for key, value in flags.items() if value},
        "metadata": record.metadata,
        "binaries": [binary(b) for b in record.contents.binaries],
    }


def decode(
    row: dict[str, Any], symbol: Callable[[int], str], exports: Callable[[], Iterable[int]]
) -> Record:
    """Rebuild a record from its JSON, with `symbol` turning checksums back into names."""
    contents = Contents(
        binaries=tuple(_decode_binary(fields, symbol) for fields in row["binaries"]),
        exports=Exports(exports) if row.get("exports") else None,
        unjudged=tuple(row.get("unjudged", ())),
        compiles=row.get("compiles", False),
        numpy_1=row.get("numpy1", False),
        natives=tuple(map(decode_native, row.get("natives", ()))),
    )
    metadata = Metadata.from_json(row["metadata"])
    return Record(row["file"], row["sha256"], row["size"], metadata, contents)


def _decode_binary(fields: dict[str, Any], symbol: Callable[[int], str]) -> Binary:
    def symbols(key: str) -> frozenset[str]:
        return frozenset(map(symbol, unpack(fields[key]))) if key in fields else frozenset()

    return Binary(
        path=fields["path"],
        modules=tuple(map(parse_modules, fields.get("modules", ()))),
        soname=fields.get("soname", ""),
        needs=tuple(fields.get("needs", "").split()),
        search=tuple(fields["search"].split(":")) if "search" in fields else (),
        toolkit=major_minor(fields["toolkit"]) if "toolkit" in fields else None,
        imports=symbols("imports"),
        calls=symbols("calls"),
        opens=tuple(fields.get("opens", "").split()),
        form=Form(fields.get("form", "")),
    )
