"""`cudaresolve inspect`."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import Any

from cudaresolve.api.inspecting import inspect
from cudaresolve.audit.inspection import Inspection
from cudaresolve.binaries.facts import Binary, Code
from cudaresolve.cli import options, sources, targets
from cudaresolve.cli.printing import show, show_json, table
from cudaresolve.cli.progress import TerminalProgress
from cudaresolve.compat.kernels import general_modules
from cudaresolve.compat.package import Package
from cudaresolve.compat.summary import Support
from cudaresolve.text import counted, some
from cudaresolve.versions import dotted

_GROUPS_SHOWN = 6


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `inspect` to its parser."""
    parser.add_argument(
        "what",
        metavar="WHEEL|NAME==VERSION",
        help="a path, a URL or a requirement; or a conda package, as a file or as CHANNEL::SPEC",
    )
    parser.add_argument("--strict", action="store_true", help="measure this very file")
    parser.add_argument("--json", action="store_true", help="print everything, as JSON")
    options.add(parser, "which of a release's wheels", options.HOST)
    sources.add_flags(parser)


def run(args: argparse.Namespace) -> int:
    """Print what a package holds, and return the exit status."""
    result = inspect(
        args.what,
        targets.declarations(args)[0],
        strict=args.strict,
        settings=sources.settings(args),
        progress=TerminalProgress(),
    )
    if args.json:
        show_json(as_json(result))
    else:
        show(*describe(result))
    return 0


def _role(package: Package, binary: Binary) -> str:
    if binary in package.optional:
        return f"optional: {package.optional[binary]}"
    if binary in package.alternatives.values():
        return "alternative"
    return "required" if binary in package.required else "not judged"


def _binaries(package: Package) -> tuple[Binary, ...]:
    return package.contents.binaries if package.contents else ()


def _code(code: Code) -> str:
    return f"{code}(ISA {dotted(code.isa)})" if code.isa else str(code)


def _outcome(row: Support) -> str:
    if row.driver:
        return f"driver {row.driver} or newer" + (", compiling PTX at first use" if row.jit else "")
    return f"no: it {row.problem.text}" if row.problem else "no"


def describe(result: Inspection) -> Iterator[str]:
    """What a file holds, and a line for each architecture."""
    package = result.package
    kind = "package" if package.is_managed else "wheel"
    yield f"{result.filename} ({result.evidence.value})"
    if result.sha256:
        yield f"sha256 {result.sha256}"
    own = package.contents.provides if package.contents else frozenset()
    links = sorted({name for binary in package.required for name in binary.needs} - own)
    for binary in (binary for binary in _binaries(package) if binary.modules or binary.toolkit):
        built = f"CUDA {dotted(binary.toolkit)}, " if binary.toolkit else ""
        yield from ["", f"{binary.path} ({built}{_role(package, binary)})"]
        general = general_modules(package, binary)
        groups = sorted(binary.modules, key=lambda group: group not in general)
        rows = []
        for group in groups[:_GROUPS_SHOWN]:
            packed = sorted({code.compression for code in group.entries} - {""})
            roles = {"general": group in general, "no kernels": group.stub}
            marks = [role for role, holds in roles.items() if holds] + packed
            count = counted(group.count, "module")
            rows.append((count, " ".join(map(_code, group.entries)), ", ".join(marks)))
        yield from table(rows, "  ")
        if rest := sum(group.count for group in groups[_GROUPS_SHOWN:]):
            yield f"  and {rest} more; --json lists them all"
    if links:
        yield from ["", f"Links: {' '.join(links)}"]
    if package.contents and package.contents.unjudged:
        yield from ["", f"GPU code that cannot be read: {some(package.contents.unjudged, 3)}"]
    if package.compiles:
        yield from ["", "It compiles its kernels at run time."]
    if not result.support and (
        package.compiles or (package.contents and package.contents.unjudged)
    ):
        return
    if not result.support:
        yield from ["", "It holds no CUDA code."]
        return
    yield from ["", f"This {kind} by itself runs on:"]
    yield from table(
        (
            (f"sm_{row.architecture.arch}", row.architecture.example or "", _outcome(row))
            for row in result.support
        ),
        "  ",
    )


def as_json(result: Inspection) -> dict[str, Any]:
    """Return an inspection as the object that `--json` prints."""
    package = result.package

    def entry(code: Code) -> dict[str, Any]:
        return {
            "kind": "lto" if code.lto else "ptx" if code.isa else "sass",
            "arch": f"{code.arch}{code.suffix}",
            "isa": code.isa and dotted(code.isa),
            "compression": code.compression or None,
        }

    binaries = [
        {
            "path": binary.path,
            "role": _role(package, binary),
            "cuda": binary.toolkit and dotted(binary.toolkit),
            "links": binary.needs,
            "modules": [
                {
                    "count": group.count,
                    "stub": group.stub,
                    "entries": list(map(entry, group.entries)),
                }
                for group in binary.modules
            ],
        }
        for binary in _binaries(package)
    ]
    runs_on = [
        {
            "arch": row.architecture.arch,
            "driver": row.driver,
            "jit": row.jit,
            "problem": row.problem and row.problem.text,
        }
        for row in result.support
    ]
    return {
        "name": package.name,
        "version": str(package.version),
        "file": result.filename,
        "sha256": result.sha256,
        "evidence": result.evidence,
        "binaries": binaries,
        "runs_on": runs_on,
    }
