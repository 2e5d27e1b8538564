"""What `check`'s fix and `install --dry-run` say of a lock's pip part and of an old environment."""

import json
from pathlib import Path

from tests.conda.channel import HOST, write_environment
from tests.installing import on_linux


def test_the_fix_keeps_the_pip_part(forge, index, solve, cli):
    index.add("app", "1", requires=["dep"])
    index.add("dep", "1")
    solve("pytorch", "pip: [app]")
    index.add("app", "2")
    cli("check", "conda-linux-64.lock", "--gpu", "GTX 1080 Ti", "--write-fix", "new.lock")
    assert "app==1" in Path("new.pip.lock").read_text()
    assert "dep==1" in Path("new.pip.lock").read_text()
    assert cli("check", "new.lock", "--gpu", "GTX 1080 Ti", "--driver", "550", *HOST).code == 0


def test_the_fix_moves_a_wheel(index, solve, cli):
    index.add("kerns", "1", {"kerns/_C.so": "sm80_ptx.so"})
    index.add("kerns", "2", {"kerns/_C.so": "sm80.so"})
    solve("python", "pip: [kerns]", driver="580")
    result = cli("check", "conda-linux-64.lock", "--gpu", "H100", "--json")
    fix = json.loads(result.out)["locks"][0]["fix"]
    assert [(move["name"], move["from"], move["to"]) for move in fix] == [("kerns", "2", "1")]


@on_linux
def test_a_dry_run_shows_only_what_differs(forge, cli):
    forge.add("tool", "1")
    forge.add("tool", "2")
    command = ("install", "environment.yml", "--gpu", "A100", "--driver", "550", "--json")
    write_environment("cudnn", "tool=1")
    cli(*command)
    same = json.loads(cli(*command, "--dry-run").out)
    assert (same["environment_changes"], same["download"]) == ([], 0)
    write_environment("tool=2")
    assert json.loads(cli(*command, "--dry-run", "--sync").out)["environment_changes"] == [
        "tool 1 (0) -> 2 (0)",
        "cuda-version 12.0 (0) is removed",
        "cudnn 9.20.0 (h0) is removed",
    ]
