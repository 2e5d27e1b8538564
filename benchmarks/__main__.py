"""python -m benchmarks [--corpus DIR] [--wheel WHEEL] [--only PART] [--runs N]"""

from __future__ import annotations

import argparse
import compileall
import os
import tempfile
from pathlib import Path

from benchmarks import first_run, grid, imports, projects, races, report, scaling

PARTS = ("first-run", "imports", "projects", "races", "grid", "interfaces", "growth")


def full_path(text: str) -> Path:
    return Path(text).absolute()


parser = argparse.ArgumentParser(description="Rewrites the tables and chart of docs/speed.md.")
parser.add_argument("--corpus", type=full_path, action="append", help="a folder of real projects")
parser.add_argument("--wheel", type=full_path, help="a large GPU wheel, to time its reading")
parser.add_argument("--only", choices=PARTS, action="append")
parser.add_argument("--runs", type=int, default=5)
args = parser.parse_args()
parts, runs = args.only or PARTS, args.runs

compileall.compile_dir(races.ROOT / "cudaresolve", quiet=1)  # As an installer would.
with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    os.environ.update(CUDARESOLVE_NO_VENDOR_INDEXES="1", XDG_CACHE_HOME=scratch)
    if "first-run" in parts:
        report.fill("first-run", first_run.HEADER, first_run.rows(runs))
    if "imports" in parts and args.corpus:
        report.fill("imports", imports.HEADER, imports.rows(args.corpus[-1]))
    if "projects" in parts and args.corpus:
        report.fill("projects", projects.HEADER, map(projects.row, args.corpus))
    if "races" in parts:
        reading = races.reading(args.wheel, runs) if args.wheel else ()
        report.races([*races.locking(runs), *races.pinned(runs), *races.starting(runs), *reading])
    if "grid" in parts:
        header = ["Stack", "Targets", "Ours run", "Refused", "Ours fail", "uv's run"]
        report.fill("grid", header, grid.score())
    if "interfaces" in parts:
        report.fill("interfaces", ["Interface", "Small", "Large"], scaling.interfaces(runs))
    if "growth" in parts:
        header = ["Usual input", "Usual", "Ten times", "Time ratio"]
        report.fill("growth", header, scaling.growth(runs))
