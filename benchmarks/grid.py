"""How many of our locks, and of plain uv's, run on a grid of GPUs and drivers."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import cudaresolve
from benchmarks.timing import BIN
from cudaresolve.api import lines
from cudaresolve.api.checking import check
from cudaresolve.compat.report import Status
from cudaresolve.formats.pins import read_lock
from cudaresolve.resolve.locking import make_lock
from cudaresolve.resolve.request import Request
from cudaresolve.workspace import Workspace

STACKS = ["torch", "torch torchvision torchaudio", "torch xformers", "jax[cuda12]", "vllm"]
GPUS = ["P100", "V100", "T4", "A100", "RTX 4090", "H100", "B200", "RTX 5090"]
DRIVERS = ["470", "525", "535", "550", "570", "575", "580", "595"]


def _targets() -> Iterator[cudaresolve.Target]:
    for gpu in GPUS:
        for driver in DRIVERS:
            with suppress(cudaresolve.InputError):  # The driver cannot drive the GPU.
                yield cudaresolve.make_target(gpu, driver, python_version="3.11")


def _runs(path: Path, target: cudaresolve.Target, workspace: Workspace) -> bool:
    return check(read_lock(path), target, workspace, Request(())).status is Status.RUNS


def score() -> Iterator[list[str]]:
    """No wheel may be downloaded, so any answer that needs one stops the benchmark."""
    targets, ours, theirs = list(_targets()), Path("ours.txt"), Path("theirs.txt")
    settings = cudaresolve.Settings(cache_dir=Path("grid"), max_download=0, vendor_indexes=False)
    with Workspace(settings) as workspace:
        for stack in STACKS:
            compile_ = [BIN / "uv", "pip", "compile", "-", "--python-version=3.11", "--no-header"]
            text = "\n".join(stack.split()).encode()
            done = subprocess.run(compile_, input=text, capture_output=True, check=True)
            theirs.write_bytes(done.stdout)
            good = refused = uv_good = 0
            slowest = 0.0
            for target in targets:
                start = time.perf_counter()
                try:
                    lock = make_lock(Request(tuple(lines(stack.split()))), target, workspace)
                except cudaresolve.IncompatibleError:
                    lock = None
                slowest = max(slowest, time.perf_counter() - start)
                refused += lock is None
                if lock:
                    ours.write_text(cudaresolve.dumps(lock))
                    good += _runs(ours, target, workspace)
                uv_good += _runs(theirs, target, workspace)
            counts = (len(targets), good, refused, len(targets) - good - refused, uv_good)
            yield [f"`{stack}`", *map(str, counts), f"{slowest:.1f} s"]
