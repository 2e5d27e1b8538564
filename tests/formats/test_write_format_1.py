"""Files of format 1, which every later release must open. The samples are never rewritten."""

import json
import shutil
from pathlib import Path

import pytest

from cudaresolve.locks.pins import read_lock
from tests.installing import require

SAMPLES = Path(__file__).parent / "format-1"
VERSIONS = {"fused": "1.0", "nvidia-cuda-runtime-cu12": "12.0", "plain": "1.0", "torch": "2.7.0"}


def test_the_profile_gives_its_target(cli):
    assert json.loads(cli("detect", "--json", "--target", SAMPLES / "target.toml").out) == {
        "gpus": ["T4 (sm_75)", "A100 (sm_80)"],
        "driver": "570.86.10",
        "driver-cuda": "12.8",
        "python-version": "3.11",
        "platform": "linux-x86_64",
        "glibc": "2.35",
    }


@pytest.mark.parametrize("name", ["requirements.lock", "pylock.toml"])
def test_the_lock_is_read_and_its_pins_are_kept(index, cli, name):
    found = read_lock(SAMPLES / name)
    assert {pin.name: str(pin.version) for pin in found.pins} == VERSIONS
    assert [pin.name for pin in found.pins if pin.to_build or not pin.hashes] == ["fused"]
    assert found.command.startswith("cudaresolve lock requirements.txt --gpu 'T4 (sm_75)'")

    shutil.copy(SAMPLES / name, name)
    index.add_torch("2.7.0", 12)
    index.add_torch("2.8.0", 12)
    require("torch")
    result = cli("lock", "--json", "-o", name, "--target", SAMPLES / "target.toml")
    assert json.loads(result.out)["changes"] == ["fused 1.0 is removed", "plain 1.0 is removed"]
