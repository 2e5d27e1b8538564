"""`install environment.yml`, which needs no conda."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from cudaresolve.conda.creating import Linker
from tests.conda.channel import builds, write_environment
from tests.installing import on_linux

pytestmark = on_linux


@pytest.fixture
def install(cli):
    def run(*dependencies, flags=(), gpu="A100", head=""):
        write_environment(*dependencies, head=head)
        return cli("install", "environment.yml", "--gpu", gpu, "--driver", "550", *flags)

    return run


def installed(prefix=".conda"):
    return {path.stem for path in Path(prefix, "conda-meta").glob("*.json")}


def test_the_environment_holds_the_builds_that_run(forge, install):
    result = install("cudnn", gpu="GTX 1080 Ti")
    assert result.code == 0, result.err
    assert installed() == {"cudnn-9.10.2-h0", "cuda-version-12.0-0"}
    assert Path(".conda/lib/libcudnn.so.9").is_file()
    assert builds()["cudnn"] == "9.10.2 h0"


def test_a_second_install_replaces_and_only_sync_removes(forge, install):
    forge.add("tool", "1", files={"bin/tool": b"1", "bin/old": b""})
    forge.add("tool", "2", files={"bin/tool": b"2"})
    assert install("cudnn", "tool=1", flags=["--prefix", "env"]).code == 0
    assert install("tool=2", flags=["--prefix", "env"]).code == 0
    assert installed("env") == {"tool-2-0", "cudnn-9.20.0-h0", "cuda-version-12.0-0"}
    assert (Path("env/bin/tool").read_text(), Path("env/bin/old").exists()) == ("2", False)
    assert install("tool=2", flags=["--prefix", "env", "--sync"]).code == 0
    assert installed("env") == {"tool-2-0"}


def test_a_package_of_the_users_that_would_break_stops_the_install(channel, install):
    channel.add("tool", "1")
    channel.add("tool", "2")
    channel.add("plugin", "1", depends=["tool <2"])
    assert install("tool=1", "plugin").code == 0
    Path("conda-linux-64.lock").unlink()  # So the plugin is one that the user added by hand.
    result = install("tool=2")
    assert (result.code, "plugin needs tool <2" in result.err) == (1, True)
    assert installed() == {"tool-1-0", "plugin-1-0"}
    assert install("tool=2", flags=["--sync"]).code == 0


def test_a_failure_while_linking_leaves_the_old_packages(channel, install, monkeypatch):
    channel.add("tool", "1", files={"bin/tool": b"1"})
    channel.add("tool", "2", files={"bin/tool": b"2", "share/new": b""})
    assert install("tool=1").code == 0
    lock, link = Path("conda-linux-64.lock").read_text(), Linker.link

    def interrupted(self, prefix):
        link(self, prefix)
        if prefix.name == ".conda":
            raise KeyboardInterrupt

    monkeypatch.setattr(Linker, "link", interrupted)
    assert install("tool=2").code == 130
    assert (installed(), Path(".conda/bin/tool").read_text()) == ({"tool-1-0"}, "1")
    assert not Path(".conda/share/new").exists()
    assert Path("conda-linux-64.lock").read_text() == lock


def test_a_dry_run_and_a_refusal_write_nothing(forge, install):
    result = install("cudnn", flags=["--dry-run"])
    assert (result.code, "cudnn 9.20.0 (h0) is added" in result.err) == (0, True)
    assert install("cudnn=9.20", gpu="GTX 1080 Ti").code == 1
    assert [path.name for path in Path().iterdir()] == ["environment.yml"]


def test_a_folder_with_other_files_is_left_alone(forge, install):
    result = install("cudnn", flags=["--prefix", "."])
    assert (result.code, "is not a conda environment" in result.err) == (2, True)
    assert not Path("conda-meta").exists()


def test_a_package_that_differs_from_its_hash_is_not_installed(channel, install):
    channel.add("tool", "1", files={"bin/tool": b"1"})["sha256"] = "a" * 64
    result = install("tool")
    assert (result.code, "cannot install the conda packages" in result.err) == (3, True)
    assert not Path(".conda/bin/tool").exists()


def test_a_channel_gets_its_login_and_the_lock_does_not(channel, install):
    channel.add("tool", "1", channel="team")
    address = channel.origin.replace("://", "://me:SECRET@") + "/team"
    channel.hooks.append(lambda h: "Authorization" not in h.headers and not h.reply(401))
    result = install("tool", head=f"channels: ['{address}']\n")
    assert result.code == 0, result.err
    assert installed() == {"tool-1-0"}
    assert "SECRET" not in Path("conda-linux-64.lock").read_text() + result.err


def test_relax_installs_without_asking_the_retired_channel(forge, install):
    result = install("cudnn", head="channels: [pytorch, nvidia]\n", flags=["--relax"])
    assert result.code == 0, result.err
    assert {path.split("/")[1] for path, _ in forge.requests} == {"conda-forge"}


def test_the_pip_section_goes_on_top(channel, index, install, monkeypatch):
    """The channel's Python is a virtual environment's link to the one that runs the tests."""
    monkeypatch.setenv("PATH", f"{Path(find_uv_bin()).parent}:/usr/bin:/bin")
    script = f'"{sys.executable}" -m venv --without-pip "$PREFIX"\n'.encode()
    version = ".".join(map(str, sys.version_info[:3]))
    channel.add("python", version, "own", {"bin/.python-post-link.sh": script})
    index.add("app", "1", {"app/__init__.py": b"import dep"}, tag="py3-none-any", requires=["dep"])
    index.add("dep", "1", {"dep/__init__.py": b""}, tag="py3-none-any")
    site = f"lib/python{version.rpartition('.')[0]}/site-packages"
    info = f"{site}/cupy-13.0.dist-info"
    files = {f"{info}/METADATA": b"Name: cupy\nVersion: 13.0\n", f"{info}/INSTALLER": b"conda"}
    files |= {f"{site}/cupy/__init__.py": b"", f"{info}/RECORD": b"cupy/__init__.py,,\n"}
    channel.add("cupy", "13.0", files=files, depends=["python"])
    flags = ["--json", "--cpu-ok", "cupy"]
    result = install(f"python={version}=own", "cupy", "pip: [app]", flags=flags)
    assert result.code == 0, result.err
    assert "not in the lock" not in result.err
    assert "app" in json.loads(result.out)["imported"]
    subprocess.run([".conda/bin/python", "-c", "import app"], check=True)
