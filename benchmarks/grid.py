"""How many of our locks, and of plain uv's, run on a grid of GPUs and drivers."""

from __future__ import annotations

import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import cudaresolve
from benchmarks.timing import BIN

STACKS = ["torch", "torch torchvision torchaudio", "torch xformers", "jax[cuda12]", "vllm"]
GPUS = ["P100", "V100", "T4", "A100", "RTX 4090", "H100", "B200", "RTX 5090"]
DRIVERS = ["470", "525", "535", "550", "570", "575", "580", "595"]


def _targets() -> Iterator[cudaresolve.Target]:
    for gpu in GPUS:
        for driver in DRIVERS:
            with suppress(cudaresolve.InputError):  # The driver cannot drive the GPU.
                yield cudaresolve.make_target(gpu, driver, python_version="3.11")


def _runs(path: Path, target: cudaresolve.Target, settings: cudaresolve.Settings) -> bool:
    checked = cudaresolve.check(path, target, fix=False, settings=settings)
    return checked.status is cudaresolve.Status.RUNS


def score() -> Iterator[list[str]]:
    """For each stack: the targets, and how our locks and uv's fare on them."""
    targets, ours, theirs = list(_targets()), Path("ours.txt"), Path("theirs.txt")
    settings = cudaresolve.Settings(cache_dir=Path("grid"), vendor_indexes=False)
    for stack in STACKS:
        compile_ = [BIN / "uv", "pip", "compile", "-", "--python-version=3.11", "--no-header"]
        text = "\n".join(stack.split()).encode()
        done = subprocess.run(compile_, input=text, capture_output=True, check=True)
        theirs.write_bytes(done.stdout)
        good = refused = uv_good = 0
        for target in targets:
            try:
                cudaresolve.lock(
                    stack.split(), target, output=ours, upgrade=True, settings=settings
                )
                good += _runs(ours, target, settings)
            except cudaresolve.IncompatibleError:
                refused += 1
            uv_good += _runs(theirs, target, settings)
        counts = (len(targets), good, refused, len(targets) - good - refused, uv_good)
        yield [f"`{stack}`", *map(str, counts)]
