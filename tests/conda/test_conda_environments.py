"""Locks that exist, installed environments, the database and the plugin."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from cudaresolve import data
from cudaresolve.api.targets import make_target
from cudaresolve.api.transactions import judge_environment
from cudaresolve.catalog.updating import validated
from cudaresolve.cli import plugin_checks
from cudaresolve.compat.report import Status
from cudaresolve.conda.artifact import Artifact, table
from cudaresolve.conda.judging import needs_cuda_build
from cudaresolve.errors import InputError
from cudaresolve.settings import Settings
from tests.conda.channel import builds
from tests.support import binary

LOCK = Path("conda-linux-64.lock")
CONDA = shutil.which("conda")


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    def fail(*args):
        raise InputError("cannot detect the GPU: there is no driver")

    monkeypatch.setattr("cudaresolve.target.nvml.detect_gpus", fail)
    monkeypatch.setattr("cudaresolve.target.nvml.detect_driver", fail)


def statuses(prefix, gpu):
    target = make_target(gpu, "550", python_version="3.11", platform="linux-x86_64")
    report = judge_environment(prefix, target, (), Settings(cache_dir=Path("empty")))
    return {name: verdict.status for name, verdict in report.verdicts.items()}


@pytest.mark.parametrize("path", [str(LOCK), "conda-lock.yml"])
def test_check(forge, solve, cli, path):
    solve("pytorch", flags=["-o", path])
    assert cli("check", path).code == 0
    result = cli("check", path, "--gpu", "GTX 1080 Ti")
    assert result.code == 1
    assert "libtorch 2.8.0 (cuda120_h0) has no kernels for GTX 1080 Ti" in result.out
    assert cli("check", path, "--cache-dir", "new", "--max-download", "1").code == 3
    assert cli("check", path, "--platform", "windows-x86_64").code == 2


def test_check_notices_another_hash_and_an_old_glibc(channel, solve, cli):
    row = channel.add("tool", "1", depends=["__glibc >=2.34"])
    solve("tool")
    assert "needs __glibc >=2.34" in cli("check", LOCK, "--glibc", "2.28").out
    LOCK.write_text(LOCK.read_text().replace(row["sha256"], "0" * 64))
    assert "has another hash" in cli("check", LOCK).out


def test_check_reads_a_package_that_its_channel_no_longer_lists(forge, solve, cli):
    solve("pytorch")
    LOCK.write_text(re.sub("#.*", "", LOCK.read_text()))
    del forge.rows["conda-forge"]["libtorch-2.8.0-cuda120_h0.conda"]
    flags = ("--driver", "550", "--platform", "linux-x86_64", "--cache-dir", "new")
    assert cli("check", LOCK, "--gpu", "A100", *flags).code == 0
    assert cli("check", LOCK, "--gpu", "P100", *flags).code == 1


@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")
@pytest.mark.parametrize("path", [str(LOCK), "conda-lock.yml"])
def test_micromamba_installs_the_lock_and_checks_its_hashes(forge, solve, tmp_path, path):
    def create(name):
        root, prefix = tmp_path / f"{name}-root", tmp_path / name
        command = ["micromamba", "create", "-qy", "--no-rc", "-r", root, "-p", prefix, "-f", path]
        return subprocess.run(command, capture_output=True, check=False).returncode

    solve("pytorch=2.5.1", flags=["-o", path])
    assert create("good") == 0
    assert statuses(tmp_path / "good", "A100")["libtorch"] is Status.RUNS
    assert statuses(tmp_path / "good", "GTX 1080 Ti")["cudnn"] is Status.FAILS
    shutil.rmtree(tmp_path / ".mamba", ignore_errors=True)
    digest = forge.rows["conda-forge"]["cudnn-9.20.0-h0.conda"]["sha256"]
    Path(path).write_text(Path(path).read_text().replace(digest, "a" * 64))
    assert create("bad") != 0


@pytest.fixture
def prefix():
    folder = Path("env")
    (folder / "conda-meta").mkdir(parents=True)
    (folder / "libfast.so").write_bytes(binary("sm80.so"))
    rows = [
        {"name": "fast", "depends": ["cuda-version >=12"], "files": ["libfast.so"]},
        {"name": "zlib", "files": ["libz.so"]},
    ]
    for row in rows:
        text = json.dumps({"version": "1.1.1w", "build": "0", **row})
        (folder / "conda-meta" / f"{row['name']}.json").write_text(text)
    return folder


def test_an_environment_is_judged_by_its_files(prefix):
    assert statuses(prefix, "A100") == {"fast": Status.RUNS}
    assert statuses(prefix, "T4") == {"fast": Status.FAILS}
    (prefix / "libfast.so").unlink()
    assert statuses(prefix, "A100") == {"fast": Status.FAILS}
    (prefix / "conda-meta" / "fast.json").write_text("{")
    with pytest.raises(InputError, match=r"fast\.json"):
        statuses(prefix, "A100")


def test_the_health_check(prefix, monkeypatch, capfd):
    plugin_checks.report_health(str(prefix), "linux-64", False)
    assert capfd.readouterr() == ("", "")
    monkeypatch.setenv("CUDARESOLVE_GPU", "T4")
    plugin_checks.report_health(str(prefix), "linux-64", False)
    assert "fast 1.1.1w (0) has no kernels for T4" in capfd.readouterr().out


def test_db_build_lends_siblings_and_resumes(forge, solve, cli):
    assert cli("db", "build", "--conda", "libtorch", "pytorch").code == 0
    assert "0 packages to measure" in cli("db", "build", "--conda", "libtorch").err
    files = {"lib/libtorch_cpu.so": "torch_cpu_new.so", "lib/libtorch_cuda.so": "torch_cu12.so"}
    forge.add("libtorch", "2.8.0", "cuda120_h1", files, depends=["cuda-version 12.*"])
    forge.requests.clear()
    assert (
        "similar build" in solve("libtorch=2.8.0=cuda120_h1", flags=["-v", "--cache-dir=new"]).err
    )
    assert not forge.fetched()
    assert "(measured)" in solve(flags=["-v", "--strict"]).err
    assert builds()["libtorch"] == "2.8.0 cuda120_h1"


def test_the_transaction_check(forge, cli, monkeypatch, capfd):
    def objection(*names):
        rows = (forge.rows["conda-forge"][f"{name}.conda"] for name in names)
        return plugin_checks.objection(list(map(Artifact.from_json, rows)), "linux-64")

    cli("db", "build", "--conda", "cudnn")
    forge.requests.clear()
    assert objection("cudnn-9.20.0-h0") is None
    monkeypatch.setenv("CUDARESOLVE_GPU", "GTX 1080 Ti")
    message = objection("cudnn-9.20.0-h0")
    assert "cudnn 9.20.0 (h0) needs sm_75 or newer" in message
    assert "these specs run here: cudnn=9.10.2 cuda-version=12\n" in message
    assert objection("cudnn-9.10.2-h0") is None
    assert capfd.readouterr() == ("", "")
    assert objection("libtorch-2.8.0-cuda120_h0", "pytorch-2.11.0-cpu_h0") is None
    warnings = capfd.readouterr().err
    assert "could not check libtorch" in warnings
    assert "is a CPU build" in warnings
    monkeypatch.setenv("CUDARESOLVE_GPU", "no such card")
    assert objection("cudnn-9.20.0-h0") is None
    assert "did not check" in capfd.readouterr().err
    assert not forge.requests


@pytest.mark.skipif(not CONDA, reason="needs conda, with cudaresolve in its environment")
def test_a_real_conda_is_stopped(forge, tmp_path):
    def conda(*words, **variables):
        env = os.environ | {"CONDA_PKGS_DIRS": str(tmp_path / "pkgs"), **variables}
        env |= {"CUDARESOLVE_GPU": "GTX 1080 Ti", "CONDA_NUMBER_CHANNEL_NOTICES": "0"}
        return subprocess.run([CONDA, *words], env=env, capture_output=True, text=True, check=False)

    if conda("cudaresolve", "--version").returncode:
        pytest.skip("this conda does not have the plugin")
    create = ["create", "-y", "-p", "./env", "--override-channels", "-c", "conda-forge", "cudnn"]
    assert "cudaresolve stopped this transaction" in conda(*create).stderr
    assert not forge.fetched()
    assert conda(*create, CONDA_PLUGINS_CUDARESOLVE_CHECK="false").returncode == 0
    assert "cudnn 9.20.0 (h0) needs sm_75" in conda("doctor", "-p", "./env").stdout


def test_the_shipped_data_is_whole():
    folder = data.ROOT / "measured-conda"
    assert {"libtorch", "libcudnn", "nccl", "jaxlib", "cupy-core"} <= validated(folder).projects
    assert not any("://" in path.read_text() for path in folder.iterdir())
    assert all(row["source"] for row in table()["package"])
    names = [name for row in table()["package"] for name in row["names"]]
    assert len(names) == len(set(names))
    assert {"pytorch", "jaxlib", "cupy"} <= {
        n for n in names if needs_cuda_build(n, "linux-x86_64")
    }
