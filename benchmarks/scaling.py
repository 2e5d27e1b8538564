"""Every interface on a small and a large input, and growth at ten times the usual size."""

from __future__ import annotations

import random
import sys
import venv
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.races import EASY, TOOL, lock, write_input
from benchmarks.timing import Command, Time, race
from tests.support import Index, binary, make_wheel

# These are not the inputs of the races, so nothing has been tuned to them.
SETS = {
    "small": "jax optax",
    "large": "torch torchaudio lightning timm sentence-transformers jupyterlab scikit-image boto3",
}
ENVIRONMENTS = {"small": ["cupy"], "large": ["pytorch", "scikit-learn", "pandas"]}
_IMPORT_ERRORS = {
    "small": "ImportError: cannot import name 'url_quote' from 'werkzeug.urls'",
    "large": "ImportError: cannot import name 'top_k_top_p_filtering' from 'transformers'",
}
_API = (
    "import cudaresolve as c, sys; c.lock(target=c.make_target('H100', '595'), files=sys.argv[1:])"
)


def _cell(time: Time) -> str:
    return f"{time.seconds:.2f} s, {time.megabytes:.0f} MB"


def _interfaces(size: str) -> dict[str, Command]:
    file, cached = write_input(f"set-{size}", SETS[size]), ("--cache-dir", "warm")
    specs = "".join(f"  - {name}\n" for name in ["python=3.11", *ENVIRONMENTS[size]])
    Path(f"{size}.yml").write_text(f"channels: [conda-forge]\ndependencies:\n{specs}")
    log = "step finished without warnings\n" * (100 if size == "small" else 500_000)
    Path(f"{size}.log").write_text(log + "no kernel image is available for execution on the device")
    venv.create(f"{size}-venv", symlinks=True)
    python = ("--python", f"{size}-venv/bin/python")
    install = [TOOL, "install", file, "-o", f"{size}.lock", "--installer=uv", *python, *EASY]
    install += cached
    first = SETS[size].split()[0]
    Path(f"{size}-import.log").write_text(_IMPORT_ERRORS[size])
    target = [*python, *EASY, *cached]
    return {
        "`lock`, empty cache": lock(file, *EASY, cold=True),
        "`lock`, unchanged": Command([TOOL, "lock", file, "-o", f"{size}.lock", *EASY, *cached]),
        "`lock --check`": Command(
            [TOOL, "lock", file, "-o", f"{size}.lock", "--check", *EASY, *cached]
        ),
        "`check`": Command([TOOL, "check", f"{size}.lock", *EASY, *cached]),
        "`why`": Command([TOOL, "why", first, file, *EASY, *cached]),
        "`inspect`": Command(
            [TOOL, "inspect", "xformers==0.0.35" if size == "small" else "torch", *cached]
        ),
        "`install --no-verify` with uv, all in place": Command([*install, "--no-verify"]),
        "`install` with uv, all in place": Command(install),
        "`run python -c pass`, all in place": Command(
            [TOOL, "run", "-o", f"{size}.lock", *target, "python", "-c", "pass"]
        ),
        "`doctor`": Command([TOOL, "doctor", *target]),
        "`doctor --log` with a name to look up, empty cache": Command(
            [TOOL, "doctor", "--log", f"{size}-import.log", "--cache-dir", "cold"],
            fresh=[Path("cold")],
            exits=(1,),
        ),
        "`doctor --log`": Command([TOOL, "doctor", "--log", f"{size}.log"], exits=(1,)),
        "`cudaresolve.lock()`": Command([sys.executable, "-c", _API, file]),
        "`lock environment.yml`": Command(
            [TOOL, "lock", f"{size}.yml", "-o", f"{size}.conda.lock", *EASY, *cached]
        ),
    }


def interfaces(runs: int) -> Iterator[list[str]]:
    small, large = _interfaces("small"), _interfaces("large")
    for name in small:
        yield [name, *map(_cell, race(small[name], large[name], runs=runs))]
    alone = {
        "`db info`": Command([TOOL, "db", "info"]),
        "`toolchain`": Command([TOOL, "toolchain", *EASY], exits=(0, 1)),
    }
    for name, command in alone.items():
        yield [name, _cell(*race(command, runs=runs)), ""]


def _pins(index: Index, factor: int) -> Command:
    count, chance = 100 * factor, random.Random(factor)
    for n in range(count):
        later = chance.sample(range(n + 1, count), min(3, count - n - 1))
        index.add(f"p{factor}-{n}", "1", requires=[f"p{factor}-{m}" for m in later])
    file = write_input(f"pins{factor}", " ".join(f"p{factor}-{n}" for n in range(count)))
    return lock(file, *EASY, "--index-url", index.url, cold=True)


def _releases(index: Index, factor: int) -> Command:
    """The search has to walk down through every release."""
    for n in range(1, 100 * factor + 1):
        index.add(f"a{factor}", str(n), requires=[f"b{factor}=={n}"])
        index.add(f"b{factor}", str(n))
    file = write_input(f"releases{factor}", f"a{factor} b{factor}<2")
    return lock(file, *EASY, "--index-url", index.url, cold=True)


def _wheel(index: Index, factor: int) -> Command:
    filler = random.Random(0).randbytes(1 << 19) + bytes(1 << 19)
    library = binary("torch_cu12.so") + filler * 100 * factor
    name, data, _ = make_wheel(f"w{factor}", "1", {"w/lib.so": library})
    Path(name).write_bytes(data)
    return Command([TOOL, "inspect", name, "--cache-dir", "cold"], [Path("cold")])


def growth(runs: int) -> Iterator[list[str]]:
    cases: dict[str, Callable[[Index, int], Command]] = {
        "100 pins": _pins,
        "100 releases, all tried": _releases,
        "A 100 MB library": _wheel,
    }
    index = Index()
    try:
        for name, make in cases.items():
            usual, tenfold = race(make(index, 1), make(index, 10), runs=runs)
            yield [name, _cell(usual), _cell(tenfold), f"{tenfold.seconds / usual.seconds:.1f}"]
    finally:
        index.close()
