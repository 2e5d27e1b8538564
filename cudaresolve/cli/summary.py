"""The report after a lock: what was chosen, what was held back, and what will not work."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from cudaresolve.cli.output import table
from cudaresolve.formats.build_steps import build_steps
from cudaresolve.formats.places import Place
from cudaresolve.resolve.result import Lock, Pin
from cudaresolve.target import profile


def _is_support(pin: Pin) -> bool:
    """NVIDIA's libraries are many, and of interest only where one was asked for or held back."""
    asked = any(source.startswith("-r ") for source in pin.via)
    return pin.package.rules.promised and not asked and not pin.held_back


def summarize(lock: Lock, path: str | None, changes: Sequence[str] = ()) -> Iterator[str]:
    count = f"{len(lock.pins)} package{'s' * (len(lock.pins) != 1)}"
    yield f"Locked {count}{f' in {path}' if path else ''} for {lock.target}"
    gpu_pins = [pin for pin in lock.pins if pin.evidence and lock.target.gpus]
    shown = [pin for pin in gpu_pins if not _is_support(pin)]
    rows = [
        (pin.name, str(pin.version), pin.evidence.value if pin.evidence else "", pin.kernels or "")
        for pin in shown
    ]
    if gpu_pins:
        yield from ["", *table(rows, "  ")]
    if more := len(gpu_pins) - len(shown):
        yield f"  and {more} of NVIDIA's libraries, each checked"
    lost = (
        f"{feature}: {pin.package} {reason.text}"
        for pin in lock.pins
        for feature, reason in pin.verdict.lost
    )
    slow = (str(pin.package) for pin in shown if pin.verdict.jit)
    builds = (
        line
        for step in build_steps(lock)
        for line in (str(step.pin.package), *(f"  {text}" for text in step.describe()))
    )
    sections = {
        "Changed": list(changes),
        "Not yet verified, and to be built after the rest is installed": list(builds),
        "Held back": [f"{pin.name}: {pin.held_back}" for pin in gpu_pins if pin.held_back],
        "Optional features that will not work": list(lost),
        "Slow to start the first time, as the driver compiles their PTX": list(slow),
        "Notes": list(lock.notes),
    }
    for title, lines in sections.items():
        if lines:
            yield from ["", f"{title}:", *(f"  {line}" for line in lines)]


def as_json(lock: Lock) -> dict[str, Any]:
    def gpu(pin: Pin) -> dict[str, Any]:
        return {
            "evidence": pin.evidence,
            "kernels": pin.kernels,
            "jit": pin.verdict.jit,
            "held_back": pin.held_back,
            "lost_features": {feature: reason.text for feature, reason in pin.verdict.lost},
        }

    builds = {
        step.pin.name: {
            "toolkit": step.toolkit,
            "variables": step.variables,
            "pip_arguments": step.arguments,
        }
        for step in build_steps(lock)
    }
    pins = [
        {
            "name": pin.name,
            "version": str(pin.version),
            "files": [{"name": file.filename, "sha256": file.sha256} for file in pin.files],
            "via": pin.via,
            "url": Place.of(pin).reference(with_hash=False) if pin.by_url else None,
            "editable": pin.editable,
            "gpu": gpu(pin) if pin.evidence else None,
            "build": builds.get(pin.name),
        }
        for pin in lock.pins
    ]
    return {"target": profile.describe(lock.target), "pins": pins, "notes": lock.notes}
