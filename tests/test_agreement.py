"""Seeded sets of packages through `lock`, `check`, `doctor` and the API, which have to agree."""

import io
import json
import platform
import random
import zipfile
from pathlib import Path

import pytest

import cudaresolve
from tests.audit.doctor_support import TAG, env  # noqa: F401
from tests.installing import HERE, on_linux, require
from tests.support import make_wheel

pytestmark = on_linux

MACHINES = [
    ("P100", "550"),
    ("V100", "580"),
    ("T4", "580"),
    ("A100", "535"),
    *[("A100", "580"), ("RTX 4090", "580"), ("H100", "580")] * 2,
    ("H100", "570"),
    ("RTX 5090", "580"),
]
ALONE = ["plain.so", "sm80.so", "sm80_ptx.so", "sm80_zstd.so", "with_stub.so"]


def generate(chance):
    """Yield the name, version, files and requirements of each package of one whole set."""
    if has_torch := chance.random() < 0.7:
        cuda = chance.choice([12, 12, 13])
        runtime = "nvidia-cuda-runtime-cu12" if cuda == 12 else "nvidia-cuda-runtime"
        folder = "cuda_runtime" if cuda == 12 else "cu13"
        library = {f"nvidia/{folder}/lib/libcudart.so.{cuda}": f"cudart{cuda}.so"}
        yield runtime, f"{cuda}.0", library, []
        kernels = [f"torch_cu{cuda}.so", *["torch_cu12_pascal.so"] * (cuda == 12)]
        files = {
            "torch/lib/libtorch_cuda.so": chance.choice(kernels),
            "torch/lib/libtorch_cpu.so": chance.choice(["torch_cpu_old.so", "torch_cpu_new.so"]),
        }
        yield "torch", "2.9.0", files, [runtime]
        if chance.random() < 0.7:
            build = chance.choice([f"cu{cuda}", f"cu{cuda}", "cu12", "cu13", "retired"])
            label = chance.choice(["", "", f"+cu{cuda}torch2.9", f"+cu{cuda}torch2.8"])
            yield "ext", f"1.0{label}", {"ext/_C.so": f"extension_{build}.so"}, ["torch"]
    names = ["first", "second"][: chance.randint(0 if has_torch else 1, 2)]
    for name in names:
        # The paths of a package's files are known only for those that bear on the GPU.
        build = chance.choice(ALONE)
        folder = "shared" if chance.random() < 0.3 and build != "plain.so" else name
        files = {f"{folder}/_C.so": build}
        yield name, "1.0", files, ["torch"] if has_torch and chance.random() < 0.3 else []
    if names and chance.random() < 0.5:
        yield "app", "1.0", {"app/__init__.py": b""}, names


class Trial:
    """One machine, as flags and as a target, with a seeded choice of packages to waive."""

    def __init__(self, chance):
        gpu, driver = chance.choice(MACHINES)
        self.cpu_ok = ["first"] if chance.random() < 0.2 else []
        waivers = [f"--cpu-ok={name}" for name in self.cpu_ok]
        self.flags = ["--gpu", gpu, "--driver", driver, *HERE, *waivers]
        self.target = cudaresolve.make_target(
            gpu, driver, python_version=platform.python_version(), glibc="2.28"
        )

    def lock(self, lines):
        """The API's lock, or None where it refuses."""
        try:
            return cudaresolve.lock(lines, self.target, cpu_ok=self.cpu_ok)
        except cudaresolve.IncompatibleError:
            return None


def problems(report):
    return {
        (name, reason.kind.value)
        for name, verdict in report.verdicts.items()
        for reason in verdict.problems
    }


@pytest.mark.parametrize("seed", range(40))
def test_every_job_gives_one_verdict_on_a_pinned_set(seed, index, cli, env):  # noqa: F811
    chance = random.Random(seed)
    trial, pins = Trial(chance), []
    for name, version, files, requires in generate(chance):
        index.add(name, version, files, requires=requires, tag=TAG)
        env.add(name, version, files, requires=requires)
        pins.append(f"{name}=={version}")
    require(*pins)
    options = {"cpu_ok": trial.cpu_ok, "fix": False}
    checked = cudaresolve.check("requirements.txt", trial.target, **options)
    diagnosis = cudaresolve.doctor(env.python, trial.target, **options)
    printed = {
        "lock": cli("lock", "-o", "-", *trial.flags),
        "check": cli("check", "requirements.txt", "--json", "--no-fix", *trial.flags),
        "doctor": cli("doctor", "--python", env.python, "--json", "--no-fix", *trial.flags),
    }
    codes = {name: result.code for name, result in printed.items()} | {
        "lock()": 0 if trial.lock(pins) else 1,
        "check()": checked.status.exit_code,
        "doctor()": diagnosis.status.exit_code,
    }
    assert set(codes.values()) in ({0}, {1}), codes
    shown = json.loads(printed["check"].out)["locks"][0]["pins"]
    found = problems(checked.report)
    assert {(pin["name"], p["kind"]) for pin in shown for p in pin["problems"]} == found
    # A file that another wheel has overwritten is judged as it is now, and not as published.
    if all(kind != "twin" for _, kind in found):
        assert problems(diagnosis.report) == found
    else:
        assert "twin" in {kind for _, kind in problems(diagnosis.report)}


@pytest.mark.parametrize("seed", range(100, 120))
def test_whatever_is_locked_passes_check_and_doctor(seed, index, cli, env):  # noqa: F811
    """Here the search has several releases to choose from, and may have to add a loader."""
    chance = random.Random(seed)
    trial, wheels, names = Trial(chance), {}, {"linker"}
    releases = [("linker", "1.0", {"linker/_C.so": "sm80_ptx.so"}, [])]
    releases.append(("linker", "2.0", {"linker/_C.so": "links_cudart.so"}, []))
    for series in range(4):
        for name, version, files, requires in generate(chance):
            number, plus, label = version.partition("+")
            is_runtime = name.startswith("nvidia")
            own = version if is_runtime else f"{number}.{series}{plus}{label}"
            releases.append((name, own, files, requires))
            names |= set() if is_runtime or chance.random() < 0.7 else {name}
    for name, version, files, requires in releases:
        filename, data, _ = make_wheel(name, version, files, requires=requires, tag=TAG)
        if filename not in wheels:
            index.add(name, version, files, requires=requires, tag=TAG)
            wheels[filename] = data
    require(*sorted(names))
    made, printed = trial.lock(sorted(names)), cli("lock", *trial.flags)
    assert printed.code == (0 if made else 1)
    if not made:
        return
    checked = cudaresolve.check("requirements.lock", trial.target)
    versions = {name: package.version for name, package in checked.report.packages.items()}
    assert versions == {pin.name: pin.version for pin in made}
    assert checked.status is cudaresolve.Status.RUNS, Path("requirements.lock").read_text()
    for pin in made:
        zipfile.ZipFile(io.BytesIO(pin.wheel or wheels[pin.files[0].filename])).extractall(env.site)
    result = cli("doctor", "--python", env.python, *trial.flags)
    assert result.code == 0, result.out
