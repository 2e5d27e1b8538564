"""What `check` says about a lock, in words and as JSON."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from cudaresolve.api.check import Checked
from cudaresolve.audit.locks.fixing import Fix, Move
from cudaresolve.cli import verdicts
from cudaresolve.cli.printing import sections, table
from cudaresolve.cli.verdicts import Entry
from cudaresolve.compat.report import Status
from cudaresolve.target import profile
from cudaresolve.text import counted

_HEADLINES = {
    Status.RUNS: "runs on",
    Status.FAILS: "does not run on",
    Status.UNCHECKED: "could not be fully checked for",
}


def _entries(result: Checked) -> list[Entry]:
    report, origins = result.report, result.origins
    return [
        Entry(package, report.verdicts[name], origins[name].evidence if name in origins else None)
        for name, package in report.packages.items()
    ]


def describe(result: Checked, verbose: bool = False) -> Iterator[str]:
    """The verdict on a lock, and its fix."""
    yield f"{result.path} {_HEADLINES[result.status]} {result.report.target}"
    entries = _entries(result)
    running = [] if result.status is Status.FAILS else entries
    yield from sections(
        {
            "": _passed(entries) if result.status is Status.RUNS else [],
            "GPU code": verdicts.gpu_table(entries) if verbose else [],
            "Problems": list(verdicts.problems(entries)),
            "Could not check": list(verdicts.doubts(entries)),
            **verdicts.caveats(running),
            "Notes": result.notes,
            "Smallest fix": list(_fix(result.fix)) if result.fix else [],
        }
    )


def _passed(entries: list[Entry]) -> list[str]:
    if not any(entry.verdict.kernels for entry in entries):
        return [f"none of its {len(entries)} pins holds GPU code"]
    on_gpu = {entry.package.name for entry in entries if entry.is_on_gpu}
    return verdicts.overview(sorted(entries, key=lambda entry: entry.package.name), on_gpu)


def _row(move: Move) -> tuple[str, str]:
    old, new = move.old, move.new
    if not new:
        return move.name, "remove it"
    origin = f", from {new.source}" if new.by_url and not new.wheel else ""
    version = new.package.spelling[0]
    if old == version:
        return move.name, f"take {new.files[0].filename}{origin}"
    return move.name, f"{f'{old} ->' if old else 'add'} {version}{origin}"


def _fix(fix: Fix) -> Iterator[str]:
    shown = [move for move in fix.changes if not move.minor]
    if not any(move.on_gpu for move in shown):  # Then the libraries do not merely follow.
        shown = list(fix.changes)
    yield from table(map(_row, shown))
    if more := len(fix.changes) - len(shown):
        yield f"and {counted(more, 'change')} to NVIDIA's libraries, which --json lists"
    if fix.lock.pip_flags:
        yield f"pip then needs {' '.join(fix.lock.pip_flags)}"
    if fix.left_out:
        yield f"resolved without {', '.join(fix.left_out)}, whose requirements are unknown"


def as_json(result: Checked) -> dict[str, Any]:
    """The same as an object."""

    def pin(entry: Entry) -> dict[str, Any]:
        origin, verdict = result.origins.get(entry.package.name), entry.verdict
        return {
            **verdicts.identity(entry.package),
            "file": origin and {"name": origin.file.filename, "sha256": origin.file.sha256},
            "status": verdict.status,
            **verdicts.gpu_facts(entry),
            "problems": [
                {"kind": r.kind, "text": r.text, "details": r.details} for r in verdict.problems
            ],
            "unchecked": verdict.doubt,
        }

    def change(move: Move) -> dict[str, Any]:
        new = move.new
        return {
            "name": move.name,
            "from": move.old,
            "to": new and new.package.spelling[0],
            "source": new and new.source,
        }

    return {
        "path": result.path,
        "status": result.status,
        "target": profile.describe(result.report.target),
        "pins": list(map(pin, _entries(result))),
        "notes": result.notes,
        "fix": result.fix and list(map(change, result.fix.changes)),
    }
