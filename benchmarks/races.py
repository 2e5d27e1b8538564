"""Each task as a race against its peer."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import BIN, Command, Time, race

ROOT = Path(__file__).parent.parent
TOOL = BIN / "cudaresolve"
EASY = ("--gpu", "H100", "--driver", "595")
INPUTS = {
    "small": "torch torchvision xformers",
    "medium": "torch torchvision transformers diffusers accelerate bitsandbytes datasets peft"
    " gradio",
    "large": "vllm",
}
_MANY = f"{INPUTS['medium']} jupyterlab lightning timm scikit-image boto3 wandb librosa"
_INFLATE = """
import sys, zipfile
from isal import isal_zlib
zipfile.zlib, zipfile.crc32 = isal_zlib, isal_zlib.crc32
with zipfile.ZipFile(sys.argv[1]) as wheel:
    for member in wheel.infolist():
        with wheel.open(member) as file:
            while file.read(1 << 20):
                pass
"""


class Result(NamedTuple):
    name: str
    peer: str
    ours: Time
    theirs: Time

    @property
    def ratio(self) -> float:
        return self.ours.seconds / self.theirs.seconds


def write_input(name: str, requirements: str) -> str:
    Path(f"{name}.in").write_text("\n".join(requirements.split()) + "\n")
    return f"{name}.in"


def lock(file: str, *flags: str, cold: bool = False, exits: int = 0) -> Command:
    cache = Path("cold" if cold else "warm")
    words = [TOOL, "lock", file, "-o", "-", "--python-version=3.11", "--cache-dir", cache, *flags]
    return Command(words, [cache] * cold, [exits])


def _uv(file: str, *flags: str, cold: bool = False) -> Command:
    cache = Path("uv-cold" if cold else "uv-warm")
    words = [BIN / "uv", "pip", "compile", file, "--generate-hashes", "--python-version=3.11"]
    return Command([*words, "--cache-dir", cache, *flags], [cache] * cold)


@contextmanager
def _relay(delay: float) -> Iterator[str]:
    command = [sys.executable, "-m", "benchmarks.relay", str(delay)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT) as relay:
        try:
            yield relay.stdout.readline().strip()
        finally:
            relay.terminate()


def locking(runs: int) -> Iterator[Result]:
    files = {name: write_input(name, text) for name, text in INPUTS.items()}
    for name, file in files.items():
        times = race(lock(file, *EASY, cold=True), _uv(file, cold=True), runs=runs)
        yield Result(f"Empty cache, {name}", "uv", *times)
    with _relay(0.05) as url:
        ours = lock(files["large"], *EASY, "--index-url", url, cold=True)
        times = race(ours, _uv(files["large"], "--index-url", url, cold=True), runs=runs)
    yield Result("Empty cache, large, 50 ms a request", "uv", *times)
    for name, file in files.items():
        race(lock(file, *EASY), _uv(file), runs=1)
        times = race(lock(file, *EASY, "--offline"), _uv(file, "--offline"), runs=2 * runs)
        yield Result(f"Warm, {name}", "uv --offline", *times)
    far, refused, easy = race(
        lock(files["large"], "--gpu", "V100", "--driver", "535", cold=True),
        lock(files["large"], "--gpu", "P100", "--driver", "535", cold=True, exits=1),
        lock(files["large"], *EASY, cold=True),
        runs=runs,
    )
    yield Result("Backtracking: large for a V100 on 535", "the easy lock", far, easy)
    yield Result("Refusing: large for a P100", "the easy lock", refused, easy)


def starting(runs: int) -> Iterator[Result]:
    bare = Command([sys.executable, "-c", "pass"])
    commands = Command([TOOL, "--help"]), Command([TOOL, "detect"], exits=(0, 2))
    *times, python = race(*commands, bare, runs=4 * runs)
    for name, time in zip(("`--help`", "`detect`"), times, strict=True):
        yield Result(name, "a bare Python start", time, python)


def pinned(runs: int) -> Iterator[Result]:
    """A long list of exact pins, all of them wheels, as a team's frozen requirements are."""
    compile_ = [BIN / "uv", "pip", "compile", write_input("loose", _MANY), "--python-version=3.11"]
    flags = ["--only-binary=:all:", "--no-annotate", "--no-header"]
    pins = subprocess.run([*compile_, *flags], capture_output=True, text=True, check=True).stdout
    file, name = write_input("pinned", pins), f"{len(pins.split())} pins"
    cold = race(lock(file, *EASY, cold=True), _uv(file, cold=True), runs=runs)
    yield Result(f"{name}, empty cache", "uv", *cold)
    race(lock(file, *EASY), _uv(file), runs=1)
    offline = race(lock(file, *EASY, "--offline"), _uv(file, "--offline"), runs=runs)
    yield Result(f"{name}, offline", "uv --offline", *offline)
    again = race(lock(file, *EASY, "-o", "ours.lock"), _uv(file, "-o", "uv.txt"), runs=runs)
    yield Result(f"{name}, relocked unchanged", "uv", *again)
    yield Result(f"{name}, installed with `--no-verify`", "uv pip install", *_installs(file, runs))


def _installs(file: str, runs: int) -> list[Time]:
    """Each run fills a new environment from the lock, with every wheel in uv's cache."""
    empty = [BIN / "uv", "venv", "--quiet", "--clear", "--python", sys.executable, "venv"]
    python = ("--python", "venv/bin/python")
    ours = [TOOL, "install", file, "-o", "venv.lock", "--no-verify", "--installer=uv", *EASY]
    theirs = [BIN / "uv", "pip", "install", "--require-hashes", "-r", "venv.lock"]
    commands = (Command([*words, *python], before=empty) for words in (ours, theirs))
    return race(*commands, runs=runs)


def reading(wheel: Path, runs: int) -> Iterator[Result]:
    ours = Command([TOOL, "inspect", wheel, "--cache-dir", "cold"], [Path("cold")])
    inflate = Command([sys.executable, "-c", _INFLATE, wheel])
    name = f"Reading {' '.join(wheel.name.split('-')[:2])}"
    yield Result(name, "bare inflation", *race(ours, inflate, runs=runs))
