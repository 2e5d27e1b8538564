"""What `check` says about a lock, in words and as JSON."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from cudaresolve.checking.fixing import Change, Fix
from cudaresolve.checking.judging import Checked, Report
from cudaresolve.cli.output import table
from cudaresolve.compat import rules
from cudaresolve.compat.summary import describe_kernels
from cudaresolve.compat.together import chosen_alternative
from cudaresolve.compat.verdict import Status
from cudaresolve.target import profile

_HEADLINES = {
    Status.RUNS: "runs on",
    Status.FAILS: "does not run on",
    Status.UNCHECKED: "could not be fully checked for",
}
_MAX_PROBLEMS = 3


def _evidence(pin: Checked) -> str | None:
    build = pin.located.build
    return build.facts.evidence.value if build and build.facts and build.package.uses_gpu else None


def _kernels(pin: Checked, report: Report) -> str:
    packages = (other.located.package for other in report.pins)
    toolkit = next((p.toolkit for p in packages if p.name == rules.framework()), None)
    return describe_kernels(pin.located.package, chosen_alternative(pin.located.package, toolkit))


def describe(path: str, report: Report) -> Iterator[str]:
    yield f"{path} {_HEADLINES[report.status]} {report.target}"
    running = [] if report.status is Status.FAILS else report.having(Status.RUNS)
    sections = {
        "": _passed(report) if report.status is Status.RUNS else [],
        "Problems": list(_problems(report)),
        "Could not check": [
            line
            for pin in report.having(Status.UNCHECKED)
            for line in (f"{pin} {pin.doubt[0]}", *(f"  {detail}" for detail in pin.doubt[1:]))
        ],
        "Optional features that will not work": [
            f"{feature}: {pin} {reason.text}"
            for pin in running
            for feature, reason in pin.verdict.lost
        ],
        "Slow to start the first time, as the driver compiles their PTX": [
            str(pin)
            for pin in running
            if pin.verdict.jit and not pin.located.package.rules.promised
        ],
        "Notes": [
            *(
                f"waived by --cpu-ok: {p} {r.text}"
                for p in report.pins
                for r in p.verdict.waived[:1]
            ),
            *report.notes,
        ],
    }
    for title, lines in sections.items():
        if lines:
            yield from ["", *[f"{title}:"] * bool(title), *(f"  {line}" for line in lines)]


def _passed(report: Report) -> list[str]:
    gpu_pins = [pin for pin in report.pins if _evidence(pin)]
    shown = [pin for pin in gpu_pins if not pin.located.package.rules.promised]
    lines = table((str(pin), _evidence(pin) or "", _kernels(pin, report)) for pin in shown)
    if more := len(gpu_pins) - len(shown):
        lines.append(f"and {more} of NVIDIA's libraries, each checked")
    return lines or [f"none of its {len(report.pins)} pins holds GPU code"]


def _problems(report: Report) -> Iterator[str]:
    """NVIDIA's libraries mostly fail along with what requires them, so they are cut short."""
    failed = sorted(
        report.having(Status.FAILS), key=lambda p: not p.located.package.rules.must_hold
    )
    libraries = [pin for pin in failed if pin.located.package.rules.promised]
    shown = [pin for pin in failed if not pin.located.package.rules.promised]
    for pin in [*shown, *libraries[:_MAX_PROBLEMS]]:
        for reason in pin.verdict.problems[:_MAX_PROBLEMS]:
            yield f"{pin} {reason.text}"
            yield from (f"  {detail}" for detail in reason.details)
    if more := libraries[_MAX_PROBLEMS:]:
        yield f"and {len(more)} more of NVIDIA's libraries, which --json lists"


def _row(change: Change) -> tuple[str, str]:
    old, new = change.old, change.new
    if not new:
        return change.name, "remove it"
    origin = f", from {new.source}" * new.by_url
    if old == new.version:
        return change.name, f"take {new.files[0].filename}{origin}"
    return change.name, f"{f'{old} ->' if old else 'add'} {new.version}{origin}"


def describe_fix(fix: Fix) -> Iterator[str]:
    shown = [change for change in fix.changes if not change.minor]
    if not any(change.on_gpu for change in shown):  # Then the libraries do not merely follow.
        shown = list(fix.changes)
    yield from ["", "Smallest fix:", *table(map(_row, shown), "  ")]
    if more := len(fix.changes) - len(shown):
        yield f"  and {more} change{'s' * (more > 1)} to NVIDIA's libraries, which --json lists"
    if fix.lock.pip_flags:
        yield f"  pip then needs {' '.join(fix.lock.pip_flags)}"
    if fix.left_out:
        yield f"  resolved without {', '.join(fix.left_out)}, whose requirements are unknown"


def as_json(path: str, report: Report, fix: Fix | None) -> dict[str, Any]:
    def entry(pin: Checked) -> dict[str, Any]:
        stated, build = pin.located.pin, pin.located.build
        return {
            "name": stated.name,
            "version": str(pin.located.package.version) if stated.version or build else None,
            "file": build and {"name": build.file.filename, "sha256": build.file.sha256},
            "status": pin.verdict.status,
            "evidence": _evidence(pin),
            "kernels": _kernels(pin, report) if _evidence(pin) else None,
            "jit": pin.verdict.jit,
            "problems": [
                {"kind": r.kind, "text": r.text, "details": r.details} for r in pin.verdict.problems
            ],
            "unchecked": pin.doubt,
            "lost_features": {feature: reason.text for feature, reason in pin.verdict.lost},
        }

    def change(item: Change) -> dict[str, Any]:
        return {
            "name": item.name,
            "from": item.old and str(item.old),
            "to": item.new and str(item.new.version),
            "source": item.new and item.new.source,
        }

    return {
        "path": path,
        "status": report.status,
        "target": profile.describe(report.target),
        "pins": [entry(pin) for pin in report.pins],
        "notes": report.notes,
        "fix": fix and [change(item) for item in fix.changes],
    }
