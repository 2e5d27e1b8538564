"""Under each set-up of the table, the real pip, uv or Poetry and we give the same answer."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from packaging.markers import Marker

import cudaresolve
from cudaresolve import data
from cudaresolve.files import read_toml
from tests.index.setups import REFUSED, TABLE, World
from tests.installing import Venv, on_linux, run, uv

pytestmark = on_linux


class Stage(World):
    prefix = None
    witness = None
    """A list that has to grow, for a set-up whose answer alone would prove nothing."""

    def environment(self):
        self.prefix = Venv("pip").folder
        return self.prefix

    def rehash(self, folder):
        subprocess.run(["openssl", "rehash", folder], check=True, capture_output=True)

    def retire(self, server):
        self.monkeypatch.setitem(data.table("sources"), "retired", [{"server": server, "why": ""}])


@pytest.fixture
def stage(index, serve, monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.lower().endswith(("_proxy", "_ca_bundle")) or name.startswith("SSL_"):
            monkeypatch.delenv(name)
    for name in ("XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "NETRC"):
        monkeypatch.setenv(name, str(tmp_path / "config"))
    quick = {"PIP_RETRIES": "0", "UV_HTTP_RETRIES": "0", "PIP_KEYRING_PROVIDER": "disabled"}
    quick |= {"POETRY_VIRTUALENVS_CREATE": "false", "POETRY_KEYRING_ENABLED": "false"}
    for name, value in quick.items():
        monkeypatch.setenv(name, value)
    with ExitStack() as stack:
        yield Stage(index, serve, monkeypatch, stack)


def by_pip(stage):
    chosen = ["--python", stage.prefix] if stage.prefix else []
    flags = ["--dry-run", "--ignore-installed", "--no-input", "--quiet", "--report", "-"]
    done = run(sys.executable, "-m", "pip", *chosen, "install", *flags, "-r", "requirements.txt")
    if done.returncode:
        return REFUSED, done.stderr
    found = [item["metadata"] for item in json.loads(done.stdout)["install"]]
    return {one["name"]: one["version"] for one in found}, done.stderr


def by_uv(flags):
    done = uv("export", "-p", sys.executable, "--no-emit-project", "--no-hashes", *flags)
    if done.returncode:
        return REFUSED, done.stderr
    locked = {one["name"]: one.get("version") for one in read_toml("uv.lock")["package"]}
    Path("uv.lock").unlink()
    found = dict(re.findall(r"^([\w-]+)==(\S+)", done.stdout, re.MULTILINE))
    # uv keeps no version for a folder whose version is dynamic.
    folders = re.findall(r"^\./(\w+)", done.stdout, re.MULTILINE)
    return found | {name: locked[name] for name in folders}, done.stderr


def by_poetry():
    if not shutil.which("poetry"):
        pytest.skip("needs poetry on PATH")
    done = run("poetry", "lock", "--no-cache")
    assert done.returncode == 0, done.stderr
    locked = read_toml("poetry.lock")["package"]
    here = [one for one in locked if Marker(one.get("markers", "os_name != ''")).evaluate()]
    return {one["name"]: one["version"] for one in here}, done.stderr


def by_us(stage, setup):
    file = "requirements.txt" if setup.tool == "pip" else "pyproject.toml"
    target = cudaresolve.make_target("none")
    settings = cudaresolve.Settings(prefix=stage.prefix, cache_dir=Path("../cache"))
    try:
        lock = cudaresolve.lock([], target, files=file, extras=setup.flags[1::2], settings=settings)
    except cudaresolve.CudaResolveError as error:
        return REFUSED, str(error)
    return {pin.name: str(pin.version) for pin in lock}, ""


@pytest.mark.parametrize("name", TABLE)
def test_the_same_answer(stage, name):
    setup = TABLE[name]
    setup.prepare(stage)
    ours, our_words = by_us(stage, setup)
    assert ours == setup.answer, our_words
    assert stage.witness is None or stage.witness
    if setup.tool == "uv":
        theirs, their_words = by_uv(setup.flags)
        theirs = theirs and {name: version or ours[name] for name, version in theirs.items()}
    elif setup.tool == "pip":
        theirs, their_words = by_pip(stage)
    else:
        theirs, their_words = by_poetry()
    assert theirs == ours, their_words
