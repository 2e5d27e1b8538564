import json
from pathlib import Path

import pytest
import yaml

from tests.conda.channel import HOST, builds, write_environment


@pytest.mark.parametrize(
    ("gpu", "driver", "expected"),
    [
        ("A100", "580", "2.10.0 cuda130_h0"),
        ("A100", "550", "2.8.0 cuda120_h0"),
        ("GTX 1080 Ti", "580", "2.5.1 cuda120_h0"),
    ],
)
def test_takes_the_newest_cuda_build_that_runs(forge, solve, gpu, driver, expected):
    assert solve("python", "pytorch", gpu=gpu, driver=driver).code == 0
    assert builds()["pytorch"] == builds()["libtorch"] == expected


def test_cudnn_follows_the_rules_of_its_wheel(forge, solve):
    solve("pytorch=2.5.1", gpu="GTX 1080 Ti")
    assert builds()["cudnn"] == "9.10.2 h0"
    assert "cudnn-9.20.0-h0.conda" not in forge.fetched()


def test_a_refusal_names_the_cause_and_a_way_out(forge, solve):
    result = solve("python", "pytorch=2.5.1", gpu="RTX 5090", driver="570")
    assert result.code == 1
    assert result.err.splitlines() == [
        "error: libtorch 2.5.1 (cuda120_h0) has no kernels for RTX 5090 (sm_120)",
        "  libtorch_cuda.so holds sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90 and no PTX (measured)",
        "  required by environment.yml:3, pytorch=2.5.1 -> libtorch 2.5.1 cuda120_h0",
        "hint: pytorch=2.8.0 may run here, but has not been read yet",
    ]
    assert not Path("conda-linux-64.lock").exists()


def test_an_old_driver_is_named(forge, solve):
    result = solve("pytorch=2.10")
    assert result.code == 1
    assert "is built for CUDA 13, which needs driver 580" in result.err


def test_a_cpu_build_needs_a_waiver(forge, solve):
    result = solve("pytorch=2.11")
    assert (result.code, "--cpu-ok pytorch" in result.err) == (1, True)
    assert solve(flags=["--cpu-ok", "pytorch"]).code == 0
    assert builds()["libtorch"] == "2.11.0 cpu_h0"


def test_an_uncurated_cuda_package_is_measured(channel, solve):
    ties = ["cuda-version >=12,<13"]
    channel.add("fast", "1", "h0", {"lib/libfast.so": "torch_cu12_pascal.so"}, depends=ties)
    for build in ("h0", "h1"):
        channel.add("fast", "2", build, {"lib/libfast.so": "sm80.so"}, depends=ties)
    solve("python", "fast", gpu="T4")
    assert builds()["fast"] == "1 h0"
    assert sorted(name[:6] for name in channel.fetched()) == ["fast-1", "fast-2"]


def test_prefers_the_newer_cuda_of_one_version(channel, solve):
    channel.add_torch("2.9.0", 12, build_number=9)
    channel.add_torch("2.9.0", 13)
    solve("pytorch", driver="580")
    assert builds()["pytorch"] == "2.9.0 cuda130_h0"


def test_ancient_releases_need_a_pin(channel, solve):
    channel.add_torch("1.9.0", 12)
    assert "only where a pin asks for it" in solve("pytorch").err
    assert solve("pytorch=1.9").code == 0


def test_past_the_budget_is_unfinished(forge, solve):
    assert solve("pytorch", flags=["--max-download", "10"]).code == 3


def test_a_file_that_differs_from_its_hash_is_unfinished(forge, solve):
    forge.rows["conda-forge"]["libtorch-2.8.0-cuda120_h0.conda"]["sha256"] = "0" * 64
    result = solve("pytorch")
    assert (result.code, "its source says 0000" in result.err) == (3, True)


def test_a_channel_without_sha256_still_gives_one(channel, solve):
    digest = channel.add("old", "1").pop("sha256")
    solve("old")
    assert f"#{digest}" in Path("conda-linux-64.lock").read_text()


def test_the_target_sets_the_virtual_packages(channel, solve):
    channel.add("tool", "1", depends=["__glibc >=2.17", "__cuda_arch >=8.0", "__linux"])
    channel.add("tool", "2", depends=["__glibc >=2.39"])
    channel.add("tool", "3", depends=["__cuda_arch >=9.0"])
    solve("tool")
    assert builds() == {"tool": "1 0"}


def test_an_exported_file(forge, solve):
    head = "name: x\nprefix: /opt/envs/x\nchannels: [conda-forge, defaults]\n"
    result = solve("python=3.11.9=0", "pytorch=2.8.0=cuda120_h0", head=head)
    assert builds()["pytorch"] == "2.8.0 cuda120_h0"
    assert "skipped the channel defaults" in result.err


def test_channel_order_prefixes_and_nodefaults(channel, solve, tmp_path):
    channel.add("tool", "1")
    channel.add("tool", "2", channel="second")
    channel.add("only", "1", channel="rc")
    head = "channels: [conda-forge, second]\n"
    solve("tool", head=head)
    assert builds()["tool"] == "1 0"
    solve("second::tool", head=head)
    assert builds()["tool"] == "2 0"
    solve("tool>1", head=head, flags=["-U"])
    assert builds()["tool"] == "2 0"
    (tmp_path / ".condarc").write_text("channels: [rc]\nchannel_priority: strict\n")
    assert solve("tool>1", head=head).code == 1
    assert solve("only", head=head).code == 0
    assert "no channel has only" in solve("only", head="channels: [second, nodefaults]\n").err


@pytest.mark.parametrize(
    "setting",
    [
        "custom_channels: {{conda-forge: '{}/mirror'}}",
        "mirrored_channels: {{conda-forge: ['{}/mirror/conda-forge']}}",
        "custom_multichannels: {{conda-forge: ['{}/mirror/conda-forge']}}",
    ],
)
def test_mirrors(channel, solve, tmp_path, setting):
    channel.add("tool", "7", channel="mirror/conda-forge")
    (tmp_path / ".condarc").write_text(setting.format(channel.origin))
    solve("conda-forge::tool")
    assert f"{channel.origin}/mirror/conda-forge/linux-64/tool-7" in (
        Path("conda-linux-64.lock").read_text()
    )


@pytest.mark.parametrize("output", ["a.lock", "conda-lock.yml"])
def test_credentials_stay_out_of_locks_and_messages(forge, solve, output):
    private = forge.origin.replace("://", "://me:hunter2@") + "/t/hunter2"
    result = solve("pytorch", head=f"channels: ['{private}/conda-forge']\n", flags=["-o", output])
    assert result.code == 0
    failed = solve("pytorch", head=f"channels: ['{private}/absent']\n")
    assert failed.code == 3
    assert "hunter2" not in Path(output).read_text() + result.err + failed.err


def test_the_retired_channel_gets_a_hint(forge, solve):
    forge.add("other", "1", channel="pytorch")
    assert "the pytorch channel is retired" in solve("pytorch::pytorch").err


def test_pins_stay_until_upgraded(forge, solve):
    solve("pytorch=2.5")
    assert solve("pytorch").code == 0
    assert builds()["pytorch"].startswith("2.5.1")
    assert solve(flags=["--check"]).code == 0
    assert solve(flags=["--check", "-U"]).code == 1
    solve(flags=["-P", "pytorch"])
    assert builds()["pytorch"].startswith("2.8.0")


def test_offline_and_exclude_newer(channel, solve):
    channel.add("tool", "1")
    channel.add("tool", "2", timestamp=1_750_000_000_000)
    assert solve("tool", flags=["--offline"]).code == 3
    solve()
    channel.requests.clear()
    assert solve(flags=["--offline", "--exclude-newer", "2024-12-31"]).code == 0
    assert (builds(), channel.requests) == ({"tool": "1 0"}, [])


def test_conda_lock_yml_and_json(forge, solve):
    result = solve("pytorch", flags=["-o", "conda-lock.yml", "--json"])
    document = yaml.safe_load(Path("conda-lock.yml").read_text())
    rows = {row["name"]: row for row in document["package"]}
    published = forge.rows["conda-forge"]["libtorch-2.8.0-cuda120_h0.conda"]
    assert rows["libtorch"]["hash"] == {key: published[key] for key in ("md5", "sha256")}
    assert document["metadata"]["platforms"] == ["linux-64"]
    gpu = {row["name"]: row["gpu"] for row in json.loads(result.out)["pins"]}
    assert (gpu["python"], gpu["libtorch"]["evidence"]) == (None, "measured")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dependencies: [a\n", "not valid YAML"),
        ("- a\n", "not a conda environment file"),
        ("dependencies: a\n", "environment.yml:1: dependencies must be a list"),
        ("dependencies:\n- python >=>3\n", "environment.yml:2: 'python >=>3' is not a conda spec"),
        ("dependencies:\n- npm: [a]\n", "unknown section 'npm'"),
        ("dependencies:\n- python\n- pip:\n  - a b c\n", "environment.yml:4"),
        ("name: x\n", "has no conda dependencies"),
    ],
)
def test_bad_files(solve, text, message):
    Path("environment.yml").write_text(text)
    result = solve()
    assert (result.code, message in result.err) == (2, True), result.err


def test_inputs_and_other_files_are_not_overwritten(solve):
    assert solve("python", flags=["-o", "environment.yml"]).code == 2
    Path("other.yml").write_text("dependencies: [python]\n")
    assert solve(flags=["-o", "other.yml"]).code == 2
    assert "--format does not apply" in solve(flags=["--format", "pylock"]).err


def test_why(forge, cli):
    write_environment("python", "pytorch")
    result = cli("why", "pytorch", "--gpu", "GTX 1080 Ti", "--driver", "550", *HOST, "--json")
    reasons = {row["version"]: row["reason"] for row in json.loads(result.out)["newer"]}
    assert "is a CPU build" in reasons["2.11.0"]
    assert "CUDA 13" in reasons["2.10.0"]
    assert "libtorch 2.8.0 (cuda120_h0) has no kernels for GTX 1080 Ti" in reasons["2.8.0"]


def test_conda_lock_yml_keeps_its_other_platforms(solve):
    flags = ["-o", "conda-lock.yml"]
    solve("python", flags=flags)
    path = Path("conda-lock.yml")
    path.write_text(path.read_text().replace("linux-64", "osx-arm64"))
    assert solve(flags=flags).code == 0
    document = yaml.safe_load(path.read_text())
    platforms = [row["platform"] for row in document["package"] if row["name"] == "python"]
    assert platforms == document["metadata"]["platforms"] == ["linux-64", "osx-arm64"]
    assert solve(flags=[*flags, "--check"]).code == 0


def test_the_cpu_build_of_an_uncurated_package_is_pointed_out(channel, solve):
    channel.add("fast", "1", "cpu_0")
    channel.add("fast", "1", "cuda120_0", {"lib/libfast.so": "sm80.so"}, build_number=1)
    assert "fast 1 (cpu_0) is not a CUDA build" in solve("fast", gpu="T4").err
    assert "has no kernels for T4" in solve("fast=*=cuda*", gpu="T4").err
