"""Relocking, and the names that a lock may be written under."""

import json
from pathlib import Path

import pytest

from cudaresolve.locks.pins import read_pins
from tests.installing import add_kernels, commit, make_project, needs_git, require
from tests.support import HOST
from tests.vendors.hosts import Hosts

A100 = ("--gpu", "A100", "--driver", "580", *HOST)
OUTPUTS = ["requirements.lock", "pylock.toml", "constraints.txt"]


def pins(path="requirements.lock"):
    return {pin.name: str(pin.version) for pin in read_pins(Path(path))}


@pytest.fixture
def relock(cli):
    return lambda *flags: cli("lock", *A100, *flags)


@pytest.fixture
def aged(index, relock):
    """Locks a, b and kernels at 1, and then publishes 2 and 3 of each."""

    def publish(version):
        index.add("a", version)
        index.add("b", version)
        add_kernels(index, version)

    def make(*flags):
        publish("1")
        require("a", "b", "kerns")
        assert relock(*flags).code == 0
        publish("2")
        publish("3")

    return make


@pytest.mark.parametrize("output", OUTPUTS)
def test_pins_stay_until_they_are_moved(aged, relock, output):
    aged("-o", output)
    before = Path(output).read_bytes()
    assert relock("-o", output, "--check").code == 0
    assert relock("-o", output).code == 0 and Path(output).read_bytes() == before
    result = relock("-o", output, "-P", "A", "-P", "kerns<3")
    assert pins(output) == {"a": "3", "b": "1", "kerns": "2"}
    assert "Changed:\n  a 1 -> 3\n  kerns 1 -> 2\n" in result.err
    relock("-o", output, "--upgrade")
    assert pins(output) == {"a": "3", "b": "3", "kerns": "3"}


def test_uv_settings_keep_their_pins_and_the_rest_of_the_file(aged, relock):
    project = Path("pyproject.toml")
    project.write_bytes(b'[project]\r\nname = "demo"\r\ndependencies = ["a", "kerns"]\r\n')
    flags = ("pyproject.toml", "-o", "pyproject.toml")
    aged(*flags)
    project.write_bytes(project.read_bytes() + b"\r\n[tool.other]\r\nkept = true\r\n")
    before = project.read_bytes()
    assert relock(*flags, "--check").code == 0
    assert relock(*flags, "-U").code == 0
    assert project.read_bytes() == before.replace(b"kerns==1", b"kerns==3")


def test_uv_settings_of_the_users_own_are_not_touched(index, relock):
    add_kernels(index)
    require("kerns")
    Path("pyproject.toml").write_text("[tool.uv]\npackage = false\n")
    result = relock("requirements.txt", "--format", "uv")
    assert result.code == 2 and "--format uv -o -" in result.err
    assert Path("pyproject.toml").read_text() == "[tool.uv]\npackage = false\n"
    assert '"kerns==1.0"' in relock("requirements.txt", "--format", "uv", "-o", "-").out


def test_a_pin_that_no_longer_fits_moves_alone(aged, relock):
    aged()
    require("a>=2", "b", "kerns")
    relock()
    assert pins() == {"a": "3", "b": "1", "kerns": "1"}


def test_a_pin_that_does_not_run_on_a_new_target_moves(index, cli):
    index.add_torch("2.7.0", 12)
    index.add_torch("2.16.0", 13)
    require("torch")
    cli("lock", *A100)
    result = cli("lock", *A100, "--driver", "570")
    assert pins() == {"torch": "2.7.0", "nvidia-cuda-runtime-cu12": "12.0"}
    assert "nvidia-cuda-runtime 13.0 is removed" in result.err


def test_an_upgrade_takes_along_the_pins_that_hold_it_back(index, relock):
    require("other", "follower", "base")
    for version in "12":
        index.add("base", version)
        index.add("follower", version, requires=[f"base=={version}"])
        index.add("other", version)
        assert relock(*["-P", "base"] * (version == "2")).code == 0
    assert pins() == {"base": "2", "follower": "2", "other": "1"}


@pytest.mark.parametrize("lines", [("follower", "base"), ("follower",)])
def test_an_upgrade_never_takes_another_pin_backwards(index, relock, lines):
    index.add("follower", "1", requires=["base"])
    index.add("follower", "2", requires=["base<2"])
    index.add("base", "1")
    require(*lines)
    relock()
    index.add("base", "2")
    assert "base 1 did not move" in relock("-P", "base").err
    assert pins() == {"base": "1", "follower": "2"}


@pytest.mark.parametrize("output", OUTPUTS)
def test_check_says_what_is_out_of_date_and_writes_nothing(aged, index, relock, output):
    aged("-o", output)
    before = Path(output).read_bytes()
    index.add("c", "1")
    require("a>1", "c", "kerns")
    result = relock("-o", output, "--check")
    assert (result.code, Path(output).read_bytes()) == (1, before)
    assert result.err.splitlines()[:4] == [
        f"error: {output} is out of date",
        "  a 1 -> 3",
        "  c 1 is added",
        "  b 1 is removed",
    ]
    assert json.loads(relock("-o", output, "--check", "--json").out)["up_to_date"] is False


def test_check_minds_hashes_and_not_comments(aged, relock):
    aged()
    path = Path("requirements.lock")
    path.write_text(path.read_text().replace("measured", "sibling") + "# Reviewed.\n")
    assert relock("--check").code == 0
    (digest,) = read_pins(path)[0].hashes
    path.write_text(path.read_text().replace(digest, "0" * 64))
    assert relock("--check").code == 1
    path.unlink()
    assert relock("--check").code == 1 and not path.exists()


def test_the_pins_of_another_tools_lock_are_kept(aged, relock):
    aged()
    require("# From pip freeze.", "A==2", "kerns==2", name="requirements.lock")
    relock()
    assert pins() == {"a": "2", "b": "3", "kerns": "2"}


@pytest.mark.parametrize(
    "text",
    ["# cudaresolve lock, format 1\n<<<<<<< HEAD\na==1\n", "# cudaresolve lock, format 2\na==1\n"],
)
def test_a_lock_that_cannot_be_read_is_replaced_only_on_request(aged, relock, text):
    aged()
    Path("requirements.lock").write_text(text)
    result = relock()
    assert result.code == 2 and "--upgrade replaces" in result.err
    assert Path("requirements.lock").read_text() == text
    assert relock("-U").code == 0 and pins()["a"] == "3"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-P absent", "do not bring in absent"),
        ("-P a[x]", "takes a name"),
        ("-o requirements.txt", "is an input"),
        ("-o inner.txt", "is an input"),
        ("-c constraints.txt --format constraints", "is an input"),
        ("-o uv.lock", "another tool's file"),
        ("-o lock.toml", "pylock.NAME.toml"),
        ("-o lock.txt --format pylock", "pylock.NAME.toml"),
        ("--format uv", "there is no pyproject.toml"),
        ("-o - --check", "needs a file"),
        ("-o - --json", "both write to stdout"),
    ],
)
def test_a_bad_request_changes_no_file(index, relock, flags, message):
    index.add("a", "1")
    require("-r inner.txt")
    require("a", name="inner.txt")
    require("a<2", name="constraints.txt")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = relock(*flags.split())
    assert result.code == 2 and message in result.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("output", OUTPUTS)
def test_an_outage_does_not_move_a_vendors_pin(index, serve, relock, monkeypatch, output):
    vendor = serve(Hosts)
    monkeypatch.delenv("CUDARESOLVE_NO_VENDOR_INDEXES")
    monkeypatch.setenv("CUDARESOLVE_MIRROR", f"all={vendor.origin}")
    index.add_torch("2.7.1", 12)
    index.add_torch("2.10.0", 13)
    vendor.add_torch("2.10.0", "cu128")
    require("torch")
    flags = ("--driver", "570", "-o", output)
    assert relock(*flags).code == 0 and pins(output)["torch"] == "2.10.0+cu128"
    assert relock(*flags, "--check").code == 0
    vendor.hooks.insert(0, lambda request: not request.reply(404))
    flags += ("--cache-dir", "../empty")
    require("torch>=2")
    for more in ((), ("--check",)):
        result = relock(*flags, *more)
        assert result.code == 3 and "torch 2.10.0+cu128 still fits" in result.err
    assert relock(*flags, "-U").code == 0 and pins(output)["torch"] == "2.7.1"


@needs_git
@pytest.mark.parametrize("output", OUTPUTS[:2])
def test_a_commit_stays_until_it_is_moved(index, relock, output):
    make_project("../repository", "fromgit")
    first = commit("../repository")
    require(f"fromgit @ git+{Path('../repository').resolve().as_uri()}")
    assert relock("-o", output).code == 0
    make_project("../repository", "fromgit", "2.0")
    second = commit("../repository")
    assert relock("-o", output, "--check").code == 0
    assert relock("-o", output).code == 0 and first in Path(output).read_text()
    assert relock("-o", output, "-P", "fromgit").code == 0 and second in Path(output).read_text()
    require(f"fromgit @ git+{Path('../repository').resolve().as_uri()}@{first}")
    assert relock("-o", output).code == 0 and second not in Path(output).read_text()
