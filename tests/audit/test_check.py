import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from cudaresolve.target import nvml
from cudaresolve.target.cuda import Driver
from cudaresolve.target.gpus import parse_gpu
from tests.installing import add_kernels, add_sdist, make_project, on_linux, require, uv
from tests.support import HOST, ROOT, assert_snapshot, make_wheel


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    monkeypatch.setattr("cudaresolve.target.nvml.has_gpu", lambda: False)


@pytest.fixture
def check(cli):
    def run(lines, *flags, gpu="A100", driver="580"):
        if not isinstance(lines, Path):
            require(*(lines.split() if isinstance(lines, str) else lines), name="old.txt")
            lines = "old.txt"
        return cli("check", lines, "--gpu", gpu, "--driver", driver, *HOST, *flags)

    return run


@pytest.fixture
def torches(index):
    """2.5 stops at Hopper, and 2.6 to 2.8 reach Blackwell."""
    index.add_torch("2.5.0", 12, kernels="torch_cu12_pascal.so", requires=["helper"])
    for version in ("2.6.0", "2.7.0", "2.8.0"):
        index.add_torch(version, 12, requires=["helper"])
    for version in ("1.0", "2.0"):
        index.add("helper", version)
    return index


FROZEN = "torch==2.5.0 nvidia-cuda-runtime-cu12==12.0 helper==1.0"


def fix(result):
    (lock,) = json.loads(result.out)["locks"]
    return lock["fix"] and {change["name"]: change["to"] for change in lock["fix"]}


def hashed(name, version, *entries):
    return " ".join(
        [f"{name}=={version}", *(f"--hash=sha256:{e['hashes']['sha256']}" for e in entries)]
    )


def test_a_lock_that_runs(torches, check):
    result = check(FROZEN)
    assert result.code == 0
    assert_snapshot("check-runs", result.out)


def test_a_lock_that_does_not_run(torches, check):
    result = check(FROZEN, gpu="5090")
    assert result.code == 1
    assert_snapshot("check-fails", result.out + result.err)


def test_the_fix_is_the_nearest_release_and_passes_the_check(torches, check):
    result = check(FROZEN, "--json", "--write-fix", "fixed.txt", gpu="5090")
    assert fix(result) == {"torch": "2.6.0"}
    assert "helper==1.0" in Path("fixed.txt").read_text()
    assert check(Path("fixed.txt"), gpu="5090").code == 0


def test_the_fix_moves_one_package_where_that_spares_several(index, check):
    index.add_torch("2.7.0", 12, requires=["helper==1.0"])
    index.add_torch("2.8.0", 13, requires=["helper==2.0"])
    for version, cuda in (("1.0", 12), ("2.0", 13)):
        index.add("helper", version)
        index.add("attention", version, {"a/_C.so": f"extension_cu{cuda}.so"}, requires=["torch"])
    result = check("attention==1.0 torch==2.8.0 nvidia-cuda-runtime==13.0 helper==2.0", "--json")
    assert (result.code, fix(result)) == (1, {"attention": "2.0"})


def test_the_fix_removes_the_twin_without_the_gpu(index, check):
    index.add("faiss-cpu", "1.0", {"faiss/_C.so": "plain.so"})
    index.add("faiss-gpu-cu12", "1.0", {"faiss/_C.so": "sm80.so"})
    assert fix(check("faiss-cpu==1.0 faiss-gpu-cu12==1.0", "--json")) == {"faiss-cpu": None}


def test_where_no_fix_exists(index, check):
    add_kernels(index)
    result = check("kerns==1.0", gpu="T4")
    assert result.code == 1
    assert "no change of versions" in result.err


def test_the_hashes_decide_which_file_is_judged(index, check):
    best = index.add("kerns", "1.0", {"k/_C.so": "sm80.so"})
    other = index.add("kerns", "1.0", {"k/_C.so": "sm80_ptx.so"}, tag="py3-none-linux_x86_64")
    for index.hashes in (True, False):
        assert check([hashed("kerns", "1.0", other)], gpu="H100").code == 0
        assert check([hashed("kerns", "1.0", best, other)], gpu="H100").code == 1


def test_hashes_from_another_platform(index, check):
    index.add("kerns", "1.0", {"k/_C.so": "sm80.so"})
    windows = index.add("kerns", "1.0", {"k/_C.pyd": "windows.dll"}, tag="py3-none-win_amd64")
    result = check([hashed("kerns", "1.0", windows)])
    assert result.code == 1
    assert "no file for the target among its hashes" in result.out
    assert "take kerns-1.0-cp311" in result.out


def test_a_local_version_that_pip_would_prefer_is_the_one_judged(index, check):
    index.add_torch("2.8.0", 12)
    index.add("torch", "2.8.0+cpu", {"torch/lib/libtorch_cpu.so": "torch_cpu_new.so"})
    result = check("torch==2.8.0 nvidia-cuda-runtime-cu12==12.0")
    assert result.code == 1
    assert "torch 2.8.0+cpu is a CPU build" in result.out


def test_markers_are_those_of_the_target(index, check):
    add_kernels(index)
    index.add("helper", "1.0")
    lines = ["helper==1.0", "kerns==1.0 ; sys_platform == '{}'"]
    assert check([line.format("win32") for line in lines], gpu="T4").code == 0
    assert check([line.format("linux") for line in lines], gpu="T4").code == 1


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("torch>=2", "torch is not pinned"),
        ("private==1.0", "private 1.0 is on none of the sources"),
        ("torch==2.8.0 helper==1.0", "requires nvidia-cuda-runtime-cu12, which the lock does not"),
        ("source==1.0", "is built from source"),
    ],
)
def test_what_cannot_be_judged_never_passes(torches, check, lines, words):
    setup = b"from setuptools import setup\nsetup(ext_modules=[CUDAExtension('a', ['a.cu'])])"
    add_sdist(torches, "source", more={"a.cu": b"", "setup.py": setup})
    result = check(lines)
    assert result.code == 3
    assert words in result.out


def test_a_spent_download_budget_is_not_a_pass(index, check):
    add_kernels(index)
    result = check("kerns==1.0", "--max-download", "1")
    assert result.code == 3
    assert "--max-download" in result.out


def test_a_hashed_lock_must_be_whole(torches, check):
    entries = torches.projects
    result = check([hashed("torch", "2.8.0", *entries["torch"])], "--json")
    assert (result.code, fix(result)) == (1, {"helper": "2.0", "nvidia-cuda-runtime-cu12": "12.0"})


def test_pins_that_contradict_each_other(index, check):
    index.add("app", "1.0", requires=["helper>=2"])
    index.add("helper", "1.0")
    index.add("helper", "2.0")
    result = check("app==1.0 helper==1.0")
    assert result.code == 1
    assert "requires helper>=2, and not 1.0" in result.out


def test_a_framework_pinned_without_its_gpu_build(index, check):
    index.add("jax", "0.8.0", requires=["plugin; extra == 'cuda12'"])
    add_kernels(index, name="plugin")
    assert check("jax==0.8.0 plugin==1.0").code == 0
    assert fix(check("jax==0.8.0", "--json")) == {"plugin": "1.0"}
    assert check("jax==0.8.0", "--cpu-ok", "jax").code == 0


def test_paths_and_urls(index, check):
    filename, data, _ = make_wheel("kerns", "1.0", {"k/_C.so": "sm80.so"})
    Path(filename).write_bytes(data)
    index.files[f"/{filename}"] = data
    make_project("project", "mine")
    for line in (f"./{filename}", f"kerns @ {index.origin}/{filename}"):
        assert check([line, "-e ./project"]).code == 0
        assert "kerns 1.0 has no kernels for T4" in check([line], gpu="T4").out


@pytest.mark.parametrize("name", ["requirements.lock", "pylock.toml"])
def test_our_own_lock_supplies_its_target_and_waivers(torches, cli, name):
    add_kernels(torches)
    require("torch==2.5.0", "kerns")
    flags = ["--gpu", "T4", "--driver", "580", *HOST, "--cpu-ok", "kerns"]
    assert cli("lock", "-o", name, *flags).code == 0
    result = cli("check", name)
    assert result.code == 0
    assert "runs on T4" in result.out
    assert "waived by --cpu-ok: kerns" in result.out
    assert cli("check", name, "--gpu", "5090").code == 1


def test_a_gpu_in_this_machine_comes_before_the_header(index, cli, monkeypatch):
    add_kernels(index)
    require("kerns")
    assert cli("lock", "--gpu", "A100", "--driver", "580", *HOST).code == 0
    monkeypatch.setattr("cudaresolve.target.nvml.has_gpu", lambda: True)
    monkeypatch.setattr(nvml, "detect_gpus", lambda: [parse_gpu("T4")])
    monkeypatch.setattr(nvml, "detect_driver", lambda *args: Driver.parse("580"))
    assert "does not run on T4" in cli("check", *HOST).out


def test_the_locks_that_uv_really_writes(torches, check):
    Path("pyproject.toml").write_text(
        '[project]\nname = "demo"\nversion = "1"\nrequires-python = ">=3.10"\n'
        'dependencies = ["helper"]\noptional-dependencies.old = ["torch==2.5.0"]\n'
        'optional-dependencies.new = ["torch==2.8.0"]\n'
        '[tool.uv]\nconflicts = [[{extra = "old"}, {extra = "new"}]]\n'
    )
    assert uv("lock").returncode == 0
    for name in ("pylock.toml", "exported.txt"):
        assert uv("export", "--extra", "old", "-o", name).returncode == 0
        assert fix(check(Path(name), "--json", gpu="5090")) == {"torch": "2.6.0"}
    lock = Path("uv.lock")
    assert "none of its 1 pins" in check(lock, gpu="5090").out
    assert "torch  2.8.0" in check(lock, "--extra", "new", gpu="5090").out
    assert fix(check(lock, "--extra", "old", "--json", gpu="5090")) == {"torch": "2.6.0"}
    assert check(lock, "--extra", "absent").code == 2


def test_the_worst_of_several_locks_is_the_exit_code(torches, cli):
    require(*FROZEN.split(), name="good.txt")
    require("private==1", name="unknown.txt")
    assert (
        cli("check", "unknown.txt", "good.txt", "--gpu", "A100", "--driver", "580", *HOST).code == 3
    )


def test_the_fix_never_replaces_the_lock(torches, check):
    assert check(FROZEN, "--write-fix", "old.txt", gpu="5090").code == 2
    assert Path("old.txt").read_text().split() == FROZEN.split()


def test_an_extra_that_nobody_asked_for_demands_nothing(index, check):
    index.add("app", "1.0", requires=["helper", "base[more]; extra == 'cuda'"])
    index.add("helper", "1.0", requires=["base"])
    index.add("base", "1.0", requires=["other[all]; extra == 'more'"])
    index.add("other", "1.0", requires=["absent; extra == 'all'"])
    assert check("app==1.0 helper==1.0 base==1.0 other==1.0").code == 0


def test_the_fix_keeps_a_wheel_that_no_index_has(torches, check):
    filename, data, _ = make_wheel("private", "1.0", requires=["torch<2.6"])
    Path(filename).write_bytes(data)
    assert fix(check([*FROZEN.split(), f"./{filename}"], "--json", gpu="5090")) is None
    filename, data, _ = make_wheel("private", "2.0", requires=["torch!=2.6.0"])
    Path(filename).write_bytes(data)
    result = check([*FROZEN.split(), f"./{filename}"], "--json", gpu="5090")
    assert fix(result) == {"torch": "2.7.0"}


def test_the_hook_picks_the_locks_that_check_reads():
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    locks = ["requirements.lock", "a/requirements.t4.lock", "uv.lock", "pylock.t4.toml"]
    names = [*locks, "Cargo.lock", "pyproject.toml", "requirements.txt"]
    assert [name for name in names if re.search(hook["files"], name)] == locks


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
@on_linux
def test_a_lock_from_a_pipe(torches, name):
    command = [
        sys.executable,
        "-m",
        "cudaresolve",
        "check",
        name,
        "--gpu=5090",
        "--driver=580",
        *HOST,
    ]
    for text, code in ((FROZEN.replace(" ", "\n"), 1), ("", 2)):
        assert (
            subprocess.run(command, input=text, text=True, capture_output=True).returncode == code
        )


def test_no_binary_means_that_the_wheel_is_not_what_gets_installed(index, check):
    add_kernels(index)
    add_sdist(index, "kerns", more={"meson.build": b"project('kerns', 'cuda')"})
    assert check(["kerns==1.0"]).code == 0
    assert check(["--no-binary other,kerns", "kerns==1.0"]).code == 3


def test_a_path_that_cannot_be_read_is_not_replaced_from_the_index(torches, check):
    torches.add("mine", "9.0")
    result = check([*FROZEN.split(), "-e ./mine"], "--json", gpu="5090")
    assert fix(result) == {"torch": "2.6.0"}
