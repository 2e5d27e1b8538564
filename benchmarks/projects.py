"""Real projects' requirements, each locked once from an empty cache by us and by uv."""

from __future__ import annotations

import csv
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.races import TOOL
from benchmarks.timing import BIN

TARGET = ("--gpu", "A100", "--driver", "535")
HEADER = ["Corpus", "Projects", "Total", "uv's", "Ratio", "Median", "uv's", "Ratio", "Measuring"]


class Run(NamedTuple):
    seconds: float
    has_measured: bool


def _run(words: list[object], project: Path, python: str) -> Run:
    """A refusal is an answer too, so its time counts."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*map(str, words), project, "--python-version", python, "--cache-dir", "cache"]
        start = time.perf_counter()
        done = subprocess.run(command, cwd=folder, capture_output=True)
        return Run(time.perf_counter() - start, b"\nmeasuring " in b"\n" + done.stderr)


def listed(corpus: Path) -> list[tuple[Path, str]]:
    """Each project with its Python. index.csv names each `file` in files/, and its `python`."""
    entries = csv.DictReader((corpus / "index.csv").read_text("utf-8").splitlines())
    return [(corpus / "files" / entry["file"], entry["python"]) for entry in entries]


def row(corpus: Path) -> list[str]:
    """The figures for one folder of projects."""
    lock = [TOOL, "lock", "-o", "-", *TARGET]
    compile_ = [BIN / "uv", "pip", "compile", "--generate-hashes"]
    ours, theirs = [], []
    for project, python in listed(corpus):
        ours.append(_run(lock, project, python))
        theirs.append(_run(compile_, project, python))
        print(project.stem, ours[-1], f"{theirs[-1].seconds:.1f}", file=sys.stderr)
    cells = [corpus.name, str(len(ours))]
    for summary in (sum, statistics.median):
        own, peer = (summary([run.seconds for run in runs]) for runs in (ours, theirs))
        cells += [f"{own:.1f} s", f"{peer:.1f} s", f"{own / peer:.2f}"]
    return [*cells, str(sum(run.has_measured for run in ours))]
