"""`--relax`, the fix for a conda lock, and what a refusal blames."""

import json
from pathlib import Path

import pytest

from tests.conda.channel import HOST, builds

RETIRED = "channels: [pytorch, nvidia, defaults, anaconda]\n"


def test_an_old_file_moves_to_the_nearest_builds_that_run(forge, solve):
    for version in ("1.19.2", "1.26.4"):
        forge.add("numpy", version)
    old = ["python=3.8.5", "pytorch::pytorch=1.11.0", "cudatoolkit=11.3", "numpy=1.19.2"]
    result = solve(*old, head=RETIRED, flags=["--relax"])
    assert result.code == 0, result.err
    assert (builds()["pytorch"], builds()["numpy"]) == ("2.5.1 cuda120_h0", "1.19.2 0")
    lines = [line.strip() for line in result.err.splitlines()]
    assert {"-python=3.8.5", "+python=3.11", "+pytorch=2.5.1", "-cudatoolkit=11.3"} <= set(lines)
    assert "-numpy=1.19.2" not in lines
    assert {path.split("/")[1] for path, _ in forge.requests} == {"conda-forge"}
    assert "pytorch::pytorch=1.11.0" in Path("environment.yml").read_text()


def test_a_pin_that_runs_loses_only_its_channel(forge, solve):
    result = solve("pytorch::pytorch=2.8.0", flags=["--relax", "--json"])
    changes = [(c["from"], c["to"]) for c in json.loads(result.out)["relaxed"]]
    assert changes == [("pytorch::pytorch=2.8.0", "pytorch=2.8.0")]


def test_relax_changes_nothing_in_a_file_that_runs(forge, solve):
    assert json.loads(solve("pytorch=2.8", flags=["--relax", "--json"]).out)["relaxed"] == []


def test_a_name_that_the_new_channel_lacks_is_blamed(forge, solve):
    result = solve("pytorch=1.11", "nowhere=1", head=RETIRED, flags=["--relax"])
    assert (result.code, "no channel has nowhere" in result.err) == (1, True)


@pytest.mark.parametrize("path", ["conda-linux-64.lock", "conda-lock.yml"])
def test_check_offers_a_fix_that_passes(forge, solve, cli, path):
    forge.add("tool", "1")
    solve("pytorch", "tool", flags=["-o", path])
    forge.add("tool", "2")
    fixed, pascal = f"fixed-{path}", ("--gpu", "GTX 1080 Ti")
    result = cli("check", path, *pascal, "--write-fix", fixed, "--json")
    moves = {m["name"]: m["to"] for m in json.loads(result.out)["locks"][0]["fix"]}
    assert (result.code, moves) == (1, {"pytorch": "2.5.1", "libtorch": "2.5.1", "cudnn": "9.10.2"})
    assert cli("check", fixed, *pascal, "--driver", "550", *HOST).code == 0


def test_a_conflict_with_every_cuda_build_is_not_blamed_on_the_cpu_build(channel, solve):
    channel.add_torch("2.8.0", 12, depends=["mkl >=2025"])
    channel.add_torch("2.8.0")
    channel.add("mkl", "2024.0")
    channel.add("mkl", "2025.0")
    result = solve("pytorch", "mkl=2024.0")
    assert result.code == 1
    assert result.err.startswith("error: mkl=2024.0 conflicts with every CUDA build of pytorch")


def test_a_release_with_no_cuda_build_is_called_that(forge, solve):
    assert "no channel has a CUDA build of pytorch>=2.11 for linux-64" in solve("pytorch>=2.11").err


def test_patch_releases_do_not_hide_the_next_series(forge, solve):
    for version in [*(f"2.{n}" for n in range(15)), *(f"3.10.{n}" for n in range(20))]:
        forge.add("python", version)
    result = solve("python=3.9", "pytorch=2.8", flags=["--relax", "--json"])
    assert [change["to"] for change in json.loads(result.out)["relaxed"]] == ["python=3.11"]


def test_a_fix_shows_the_library_that_moves_and_not_only_its_headers(channel, solve, cli):
    wide, cuda = {"lib/libcudnn.so.9": "torch_cu12_pascal.so"}, "cuda-version >=12,<13"
    channel.add("cudnn", "9.20.0", "h0", wide, depends=[cuda, "cudnn-dev"])
    channel.add("cudnn", "9.9.0", "h0", wide, depends=[cuda])
    channel.add("cudnn-dev", "9.20.0", depends=[cuda])
    solve("cudnn")
    assert "9.20.0 -> 9.9.0" in cli("check", "conda-linux-64.lock", "--gpu", "GTX 1080 Ti").out
