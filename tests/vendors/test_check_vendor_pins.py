import json

from tests.installing import require
from tests.support import HOST


def test_a_frozen_vendor_build_is_found_and_its_fix_stays_near(world, cli):
    require("torch==2.7.1+cu126", "nvidia-cuda-runtime-cu12==12.0", name="frozen.txt")
    check = ("check", "frozen.txt", "--driver", "580", *HOST)
    assert cli(*check, "--gpu", "A100").code == 0
    result = cli(*check, "--gpu", "5090", "--json")
    (lock,) = json.loads(result.out)["locks"]
    assert result.code == 1
    assert [(change["name"], change["to"]) for change in lock["fix"]] == [("torch", "2.7.1+cu128")]
