"""`cudaresolve doctor --log FILE`."""

from __future__ import annotations

import argparse
import sys
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from cudaresolve.api.logs import read_log
from cudaresolve.audit.logs.failures import Failure
from cudaresolve.audit.logs.suspects import Suspect
from cudaresolve.cli import options, sources, targets
from cudaresolve.cli.printing import show, show_json, table
from cudaresolve.errors import InputError
from cudaresolve.files import decode, read_bytes, read_stream
from cudaresolve.target.gpus import parse_gpu
from cudaresolve.versions import dotted

_MAX_LOG = 256 << 20
_LABELS = {
    "gpus": "GPU",
    "unknown-gpus": "Unknown GPU",
    "driver": "Driver",
    "python-version": "Python",
    "platform": "Platform",
    "nvcc": "nvcc",
    "gcc": "gcc",
    "torch-cuda": "torch's CUDA",
    "packages": "Packages",
}


def run(args: argparse.Namespace) -> int:
    """Explain a log."""
    # Flags correct the log. A project's settings only fill its gaps: it may be another's log.
    flagged = any(getattr(args, option.dest) for option in options.TARGET)
    declared, settings = targets.declarations(args)[0], sources.settings(args)
    reading = read_log(_read(str(args.log)), declared, corrects=flagged, settings=settings)
    machine, facts, failures, suspected = (
        reading.machine,
        reading.facts,
        reading.failures,
        reading.suspects,
    )
    read = {
        "gpus": [str(parse_gpu(name.partition("@")[0])) for name in machine.gpus],
        "unknown-gpus": list(facts.unknown_gpus),
        "driver": machine.driver,
        "python-version": machine.python_version,
        "platform": machine.platform,
        "nvcc": facts.nvcc,
        "gcc": facts.gcc,
        "torch-cuda": facts.torch_cuda and dotted(facts.torch_cuda),
        "packages": [f"{name}=={v}" for name, v in reading.packages.items()],
    }
    read = {key: value for key, value in read.items() if value}
    steps = reading.steps
    if args.json:
        show_json(
            {
                "status": "explained" if failures or suspected else "unknown",
                "failures": list(map(asdict, failures)),
                "suspects": [suspect._asdict() for suspect in suspected],
                "facts": read,
                "next": steps,
            }
        )
    else:
        show(*_lines(failures, suspected, read), "Next:", *(f"  - {step}" for step in steps))
    return reading.status.exit_code


def _read(name: str) -> str:
    content = (
        read_stream(sys.stdin.buffer, "the input", _MAX_LOG)
        if name == "-"
        else read_bytes(name, _MAX_LOG)
    )
    if not content.strip():
        raise InputError(f"{'the input' if name == '-' else name} is empty")
    return decode(content)


def _lines(
    failures: Sequence[Failure], suspected: Sequence[Suspect], read: dict[str, Any]
) -> Iterator[str]:
    for failure in failures:
        yield from (f"{failure.title} ({failure.kind})", f"  line {failure.line}: {failure.quote}")
        yield from (*(f"  {line}" for line in textwrap.wrap(failure.cause, 96)), "")
    if not failures:
        yield from ("This log shows no error that cudaresolve knows.", "")
    if read:
        rows = ((_LABELS[k], v if isinstance(v, str) else ", ".join(v)) for k, v in read.items())
        yield from ("Machine:", *table(rows, "  "), "")
    if suspected:
        yield "Suspects, going by the versions alone:"
        for suspect in suspected:
            yield from (f"  {suspect.text}", *(f"    {line}" for line in suspect.details))
        yield ""
