"""`cudaresolve doctor --log FILE`."""

from __future__ import annotations

import argparse
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cudaresolve.binaries.facts import dotted
from cudaresolve.cache import default_cache_dir
from cudaresolve.catalog.database import active_database
from cudaresolve.cli import options, sources, targets
from cudaresolve.cli.output import show, show_json, table
from cudaresolve.diagnose import log
from cudaresolve.diagnose.log import Failure
from cudaresolve.diagnose.log_facts import read_facts
from cudaresolve.diagnose.log_suspects import Suspect, gpu_packages, suspects
from cudaresolve.errors import IncompatibleError, InputError, UnfinishedError
from cudaresolve.target.gpus import parse_gpu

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
_DOCTOR = "`cudaresolve doctor` in the environment itself, which judges the installed files"


def run(args: argparse.Namespace) -> int:
    text = log.plain(_read(str(args.log)))
    facts = read_facts(text)
    # Flags correct the log. A project's settings only fill its gaps: it may be another's log.
    stated = targets.declarations(args)[0]
    flagged = any(getattr(args, option.dest) for option in options.TARGET)
    machine = stated.over(facts.machine) if flagged else facts.machine.over(stated)
    database = active_database(sources.settings(args).cache_dir or default_cache_dir())
    failures = log.failures(text, machine)
    suspected = list(suspects(facts, machine, database))
    read = {
        "gpus": [str(parse_gpu(name)) for name in machine.gpus],
        "unknown-gpus": list(facts.unknown_gpus),
        "driver": machine.driver,
        "python-version": machine.python_version,
        "platform": machine.platform,
        "nvcc": facts.nvcc,
        "gcc": facts.gcc,
        "torch-cuda": facts.torch_cuda and dotted(facts.torch_cuda),
        "packages": [f"{name}=={v}" for name, v in gpu_packages(facts, database).items()],
    }
    read = {key: value for key, value in read.items() if value}
    steps = [step for failure in failures for step in failure.next] or [_DOCTOR]
    steps = list(dict.fromkeys(steps))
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
    return (IncompatibleError if failures or suspected else UnfinishedError).exit_code


def _read(name: str) -> str:
    try:
        content = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from error
    if not content.strip():
        raise InputError(f"{'the input' if name == '-' else name} is empty")
    return content.decode("utf-8", "replace")


def _lines(
    failures: list[Failure], suspected: list[Suspect], read: dict[str, Any]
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
