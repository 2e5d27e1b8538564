"""`cudaresolve inspect`."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterator
from typing import Any

from cudaresolve.api.inspect import inspect
from cudaresolve.audit.inspection import Inspection
from cudaresolve.binaries.facts import Binary, Code, Contents
from cudaresolve.cli import inspect_lock as lock_report
from cudaresolve.cli import options, sources, targets
from cudaresolve.cli.printing import show, show_json, table
from cudaresolve.cli.progress import TerminalProgress
from cudaresolve.compat.kernels import general_modules
from cudaresolve.compat.package import Package
from cudaresolve.compat.report import Status
from cudaresolve.compat.support import Support
from cudaresolve.inputs.kinds import is_conda_package
from cudaresolve.text import counted, some
from cudaresolve.versions import dotted

_GROUPS_SHOWN = 6


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `inspect` to its parser."""
    parser.add_argument(
        "what",
        metavar="LOCK|WHEEL|NAME==VERSION",
        help="a lock; a wheel's path, URL or requirement; or a conda package, or CHANNEL::SPEC",
    )
    parser.add_argument("--strict", action="store_true", help="measure this very file")
    parser.add_argument("--json", action="store_true", help="print everything, as JSON")
    options.add(parser, "which of a release's wheels", options.HOST)
    sources.add_flags(parser)


def run(args: argparse.Namespace) -> int:
    """Print what a package holds, and return the exit status."""
    if _is_lock(args.what):
        return _run_on_lock(args)
    result = inspect(
        args.what,
        targets.declarations(args)[0],
        strict=args.strict,
        settings=sources.settings(args),
        progress=TerminalProgress(args.verbose),
    )
    if args.json:
        show_json(as_json(result))
    else:
        show(*describe(result))
    return 0


def _is_lock(what: str) -> bool:
    """Any file but a package is taken for one. So is a lock's usual name, for a clear error."""
    if what.endswith(".whl") or is_conda_package(what):
        return False
    return os.path.isfile(what) or what.endswith((".lock", ".txt", ".toml", ".yml", ".yaml"))


def _run_on_lock(args: argparse.Namespace) -> int:
    from cudaresolve.api.inspect_lock import inspect_lock

    result = inspect_lock(
        args.what,
        targets.declarations(args)[0],
        strict=args.strict,
        settings=sources.settings(args),
        progress=TerminalProgress(args.verbose),
    )
    if args.json:
        show_json(lock_report.as_json(result))
    else:
        show(*lock_report.describe(result))
    return Status.UNCHECKED.exit_code if result.report.having(Status.UNCHECKED) else 0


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
    yield f"{result.filename} ({result.evidence.words})"
    if result.sha256:
        yield f"sha256 {result.sha256}"
    for binary in _binaries(package):
        if binary.modules or binary.toolkit:
            yield ""
            yield from _describe_binary(package, binary)
    for remark in _remarks(package):
        yield from ("", remark)
    if result.support:
        yield from ("", f"This {'package' if package.is_managed else 'wheel'} by itself runs on:")
        rows = []
        for row in result.support:
            rows.append(
                (f"sm_{row.architecture.arch}", row.architecture.example or "", _outcome(row))
            )
        yield from table(rows, "  ")
    elif not (package.compiles or (package.contents and package.contents.unjudged)):
        yield from ("", "It holds no CUDA code.")


def _describe_binary(package: Package, binary: Binary) -> Iterator[str]:
    built = f"CUDA {dotted(binary.toolkit)}, " if binary.toolkit else ""
    yield f"{binary.path} ({built}{_role(package, binary)})"
    general = general_modules(package, binary)
    groups = sorted(binary.modules, key=lambda group: group not in general)
    rows = []
    for group in groups[:_GROUPS_SHOWN]:
        marks = [
            "general" if group in general else "",
            "no kernels" if group.stub else "",
            f"linked in from {group.library}" if group.library else "",
            *sorted({code.compression for code in group.entries}),
        ]
        codes = " ".join(map(_code, group.entries))
        rows.append((counted(group.count, "module"), codes, ", ".join(filter(None, marks))))
    yield from table(rows, "  ")
    if rest := sum(group.count for group in groups[_GROUPS_SHOWN:]):
        yield f"  and {rest} more; --json lists them all"


def _remarks(package: Package) -> Iterator[str]:
    contents = package.contents or Contents()
    linked = {name for binary in package.required for name in binary.needs}
    if links := sorted(linked - contents.provides):
        yield f"Links: {' '.join(links)}"
    if needs := _from_the_system(package):
        yield f"Needs from the system: {' '.join(needs)}"
    if _stack_users(package):
        yield "It needs an executable stack, so it does not load on the newest systems' glibc."
    if contents.unjudged:
        yield f"GPU code that cannot be read: {some(contents.unjudged, 3)}"
    if package.compiles:
        yield "It compiles its kernels at run time."


def _from_the_system(package: Package) -> list[str]:
    return sorted({name for native in package.main_natives for name in native.needs})


def _stack_users(package: Package) -> list[str]:
    return sorted({native.executable_stack for native in package.main_natives} - {""})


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
                    "linked_in": group.library or None,
                    "entries": list(map(entry, group.entries)),
                }
                for group in binary.modules
            ],
        }
        for binary in _binaries(package)
    ]
    return {
        "name": package.name,
        "version": str(package.version),
        "file": result.filename,
        "sha256": result.sha256,
        "evidence": result.evidence,
        "binaries": binaries,
        "system_libraries": _from_the_system(package),
        "executable_stack": _stack_users(package),
        "runs_on": [lock_report.support_as_json(row) for row in result.support],
    }
