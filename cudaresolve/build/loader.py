"""The small wheel that makes a package find NVIDIA's wheels, or keeps a module's old name."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from cudaresolve.binaries.facts import Binary
from cudaresolve.build.generated import GeneratedWheel, make_wheel, start_up_files
from cudaresolve.compat.links import Link, Route, loader_name
from cudaresolve.compat.package import Package
from cudaresolve.compat.report import Report

__all__ = ["GeneratedWheel", "files_loaded_by", "loader_for", "module_of"]

_MACHINES = {"linux-x86_64": 62, "linux-aarch64": 183}


def module_of(loader: str) -> str:
    """The module in the loader of this name."""
    return "_" + loader.replace("-", "_")


def loader_for(package: Package, report: Report, lent: Sequence[str] = ()) -> GeneratedWheel | None:
    """The loader that a package needs beside the others of a report, if it needs one.

    `lent` are the paths in the wheel from which its rules let it borrow libraries.
    """
    links = report.verdicts[package.name].links
    wanted = [link for link in links if link.route is Route.LOADER]
    borrowed, quirks = _borrowed(package, lent), package.rules.quirks
    if not (wanted or borrowed or _is_asked_by_old_names(package, report)):
        return None
    name = loader_name(package.name)
    module = module_of(name)
    shims = {
        f"{module}.libs/{link.alias}": _shim(link.alias, link.file, package.platform)
        for link in wanted
        if link.alias
    }
    stand_ins = {
        f"{module}.libs/{alias}": _shim(alias, path.rpartition("/")[2], package.platform)
        for alias, path in borrowed.items()
    }
    tops = {_top(binary) for binary in package.required if "*" not in binary.path}
    if borrowed:
        tops.add(package.name.replace("-", "_"))
    tables = {
        "PACKAGES": tuple(sorted(tops)),
        "LIBRARIES": (*_in_order(wanted, _holders(report.packages.values())), *shims),
        "LENDERS": tuple(sorted({path.partition(".")[0] for path in borrowed.values()})),
        "BORROWED": tuple(stand_ins),
        "SYSTEM_COPIES": tuple(quirks.borrows.get("unless", ())),
        "VARIABLES": tuple(sorted(quirks.variables.items())),
        "RENAMED": tuple(sorted(quirks.renamed.items())),
    }
    files = start_up_files(module, Path(__file__).with_name("loader_source.py"), tables)
    files |= shims | stand_ins
    what = "the libraries that {} needs" if wanted or borrowed else "modules of {} by old names"
    return make_wheel(name, f"Loads {what.format(package.name)}", files)


def _borrowed(package: Package, lent: Sequence[str]) -> dict[str, str]:
    """Each library by the name that it had before auditwheel put a hash in it."""
    found = (re.fullmatch(package.rules.quirks.borrows["files"], path) for path in sorted(lent))
    return {match[1] + match[2]: match[0] for match in found if match}


def _is_asked_by_old_names(package: Package, report: Report) -> bool:
    bounds = (bound for other in report.packages.values() for bound in other.rules.bounds)
    return any(bound.imports in package.rules.quirks.renamed for bound in bounds)


def _top(binary: Binary) -> str:
    """The package that a binary belongs to. auditwheel puts libraries in ``PACKAGE.libs``."""
    return binary.path.partition("/")[0].partition(".")[0]


def _holders(packages: Iterable[Package]) -> dict[str, tuple[Binary, Package]]:
    """Each library by its names. NVIDIA's wheels come last, and so win over a bundled copy."""
    return {
        name.lower(): (binary, package)
        for package in sorted(packages, key=lambda package: package.rules.promised)
        if package.contents and (package.rules.promised or package.contents.holds_torch)
        for binary in package.contents.binaries
        for name in filter(None, (binary.name, binary.soname))
    }


def _in_order(links: Sequence[Link], holders: Mapping[str, tuple[Binary, Package]]) -> list[str]:
    """The paths of the libraries, each after those that it links and before those that it opens."""
    paths: dict[str, None] = {}
    seen: set[str] = set()

    def visit(file: str) -> None:
        if file in seen or file not in holders:
            return
        seen.add(file)
        binary, package = holders[file]
        for needed in binary.needs:
            visit(needed.lower())
        paths[binary.path] = None
        # cuDNN opens its own parts by name. Only on Linux does it look beside itself for them.
        if not binary.name.endswith(".dll"):
            return
        for opened in binary.opens:
            if opened in holders and holders[opened][1] is package:
                visit(opened)

    for link in links:
        for file in (link.file, *link.library.files):
            if file.endswith(".dll") == link.file.endswith(".dll"):
                visit(file.lower())
    return list(paths)


def _shim(alias: str, real: str, platform: str) -> bytes:
    """An empty ELF library named `alias` that links `real`, and so answers for its symbols."""
    strings = f"\0{alias}\0{real}\0".encode()
    dynamic_at, symbols_at, hash_at, strings_at = 232, 344, 368, 384
    size = strings_at + len(strings)
    header = b"\x7fELF\x02\x01\x01".ljust(16, b"\0") + struct.pack(
        "<HHIQQQIHHHHHH", 3, _MACHINES[platform], 1, 0, 64, 0, 0, 64, 56, 3, 64, 0, 0
    )
    segments = [
        (1, 6, 0, 0, 0, size, size, 0x10000),  # All of the file, to read and write.
        (2, 6, dynamic_at, dynamic_at, dynamic_at, 112, 112, 8),  # Its dynamic section.
        (0x6474E551, 6, 0, 0, 0, 0, 0, 16),  # It needs no executable stack.
    ]
    needed, hashes, string_table, symbol_table, string_size, soname = 1, 4, 5, 6, 10, 14
    tags = [(soname, 1), (needed, len(alias) + 2), (hashes, hash_at), (string_table, strings_at)]
    tags += [(symbol_table, symbols_at), (string_size, len(strings)), (0, 0)]
    return b"".join(
        [
            header,
            *(struct.pack("<IIQQQQQQ", *segment) for segment in segments),
            *(struct.pack("<qQ", *tag) for tag in tags),
            bytes(24),  # The null symbol.
            struct.pack("<4I", 1, 1, 0, 0),  # A hash table with one empty bucket.
            strings,
        ]
    )


def files_loaded_by(source: str) -> frozenset[str]:
    """The paths of the libraries that an installed loader loads, from its module's text."""
    table = re.search(r"^LIBRARIES = (.*)", source, re.MULTILINE)
    return frozenset(re.findall(r"'([^']+)'", table[1]) if table else ())
