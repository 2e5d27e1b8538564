import json

import pytest

from tests.installing import require
from tests.support import HOST

TARGET = ("--gpu", "A100", "--driver", "570", *HOST)


@pytest.fixture
def why(index, cli):
    index.add("app", "1", requires=["torch"])
    index.add_torch("2.7.0", 12)
    index.add_torch("2.16.0", 13)
    require("app")
    return lambda *words: cli("why", *words, *TARGET)


def test_each_newer_release_has_its_reason(why):
    report = json.loads(why("Torch", "--json").out)
    assert report["version"] == "2.7.0" and "app" in report["required_by"][0]
    (newer,) = report["newer"]
    assert newer["version"] == "2.16.0" and "580" in newer["reason"]
    assert "It is the newest release." in why("app").out


@pytest.mark.parametrize("output", ["requirements.lock", "pylock.toml"])
def test_it_sees_the_pins_that_lock_would_keep(why, index, cli, output):
    cli("lock", "-o", output, *TARGET)
    index.add_torch("2.8.0", 12)
    flags = ["--lock", output] * (output != "requirements.lock")
    kept = why("torch", *flags).out
    assert kept.startswith("torch 2.7.0 is locked") and "the existing pin still fits" in kept
    assert why("torch", "--upgrade", *flags).out.startswith("torch 2.8.0 is locked")


def test_a_name_or_lock_that_is_not_there_is_bad_input(why):
    result = why("cuda")
    assert result.code == 2 and "the lock holds nvidia-cuda-runtime-cu12" in result.err
    assert why("torch", "--lock", "absent.lock").code == 2


def test_releases_with_one_reason_are_folded(why, index):
    for version in ("2.14.0", "2.15.0"):
        index.add_torch(version, 13)
    reason, rest = why("torch").out.splitlines()[-2:]
    assert "torch 2.16.0" in reason and "needs driver 580" in reason
    assert rest == "    likewise 2 more, down to 2.14.0"
    assert "torch 2.15.0" in why("torch", "-v").out
