"""What a user behind a company's network is told, and what installers are handed."""

import ntpath
import os
import re
import shlex
import subprocess
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import pytest
from uv import find_uv_bin

from cudaresolve import Settings, data, paths
from cudaresolve.errors import InputError
from cudaresolve.net import handover, remote
from cudaresolve.net.credentials import Credentials, Login
from cudaresolve.workspace import Workspace
from tests.index.making import write
from tests.index.servers import Proxy, unused_port, with_tls
from tests.installing import A100, Venv, add_kernels, make_project, on_linux, require
from tests.safety.helping import program
from tests.support import Index

PROJECT = '[project]\nname = "a"\nversion = "1"\ndependencies = ["tool"]\n'


@pytest.fixture(autouse=True)
def plain(index, monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith(("_proxy", "_ca_bundle")) or name.startswith("SSL_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_RETRIES", "0")
    index.add("tool", "1.0")
    require("tool")


@pytest.mark.parametrize(
    ("place", "text", "said"),
    [
        ("PIP_EXTRA_INDEX_URL", "URL", "the variable PIP_EXTRA_INDEX_URL"),
        ("PIP_FIND_LINKS", "URL", "the variable PIP_FIND_LINKS"),
        ("CUDARESOLVE_EXTRA_INDEX_URL", "URL", "the variable CUDARESOLVE_EXTRA_INDEX_URL"),
        ("pip.conf", "[global]\nextra-index-url = URL", "extra-index-url in pip.conf"),
        ("requirements.txt", "tool\n--extra-index-url URL", "requirements.txt:2"),
        ("pyproject.toml", PROJECT + '[[tool.uv.index]]\nurl = "URL"', "pyproject.toml"),
        ("--extra-index-url", "URL", "the flag --extra-index-url"),
    ],
)
def test_a_dead_source_says_where_it_is_set(cli, monkeypatch, place, text, said):
    text = text.replace("URL", f"http://127.0.0.1:{unused_port()}/simple")
    words = ["pyproject.toml" if place == "pyproject.toml" else "requirements.txt"]
    if place.startswith("--"):
        words += [place, text]
    elif "." in place:
        Path(place).write_text(text)
        monkeypatch.setenv("PIP_CONFIG_FILE", place if place == "pip.conf" else os.devnull)
        monkeypatch.setenv("XDG_CONFIG_DIRS", "nowhere")
    else:
        monkeypatch.setenv(place, text)
    result = cli("lock", *words, *A100)
    assert result.code == 3
    assert f"is set by {said}\n" in result.err and f"take it out of {said}\n" in result.err


def test_a_retired_index_is_not_asked_and_not_written(serve, lock, monkeypatch):
    (shipped,) = data.table("sources")["retired"]
    assert shipped["server"] == "pypi.ngc.nvidia.com"
    retired = serve(Index)
    monkeypatch.setitem(shipped, "server", retired.origin.removeprefix("http://"))
    result = lock(["tool", f"--extra-index-url {retired.origin}"])
    assert result.pins == {"tool": "1.0"}
    assert "which requirements.txt:2 names: NVIDIA has retired" in result.err
    assert not retired.requests and retired.origin not in result.out


def test_a_login_holds_where_its_server_spells_out_the_port_or_moves_to_https():
    credentials = Credentials(use_keyring=False)
    credentials.adopt("https://me:word@secure.example/simple")
    credentials.adopt("http://you:word@plain.example/simple")
    assert credentials.login("https://secure.example:443/files/x") == Login("me", "word")
    assert credentials.login("https://plain.example/simple/x/") == Login("you", "word")
    assert not credentials.login("http://secure.example/simple/x/")
    assert not credentials.login("https://secure.example:8443/simple/x/")


@on_linux
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_an_installer_trusts_and_proxies_as_we_do(index, serve, monkeypatch, tmp_path, installer):
    company, proxy, venv = serve(Index), serve(Proxy), Venv(installer)
    company.add("private", "1.0")
    monkeypatch.setenv("SSL_CERT_FILE", with_tls(index, "system"))
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    settings = {"PIP_CERT": with_tls(company, "company"), "PIP_PROXY": f"http://{proxy.address}"}
    with monkeypatch.context() as ours:
        for name, value in settings.items():
            ours.setenv(name, value)
        with Workspace(Settings(cache_dir=tmp_path)) as workspace:
            variables = handover.pip_variables(workspace.client)
            if installer == "uv":
                variables = handover.uv_variables(workspace.client, tmp_path)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    found = venv.install("tool", "private", "--extra-index-url", company.url)
    assert found == {"tool": "1.0", "private": "1.0"}
    assert len(set(proxy.ports)) == 2


@on_linux
@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize("is_named", [True, False], ids=["named", "active"])
def test_install_follows_the_pip_conf_of_its_environment(
    index, serve, cli, monkeypatch, tmp_path, installer, is_named
):
    """The machine's own settings name an index with a stranger's newer release."""
    company, proxy, venv = serve(Index), serve(Proxy), Venv("uv")
    company.add("tool", "0.5")
    cert = with_tls(company, "company")
    settings = f"index-url = {company.url}\ncert = {cert}\nproxy = http://{proxy.address}"
    (venv.folder / "pip.conf").write_text(f"[global]\n{settings}\n")
    write(tmp_path / "config" / "pip", {"pip.conf": f"[global]\nindex-url = {index.url}\n"})
    Path("plain.conf").write_text("[install]\nextra-index-url =\nfind-links =\n")
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "config"))
    monkeypatch.setenv("PIP_CONFIG_FILE", str(Path("plain.conf").absolute()))
    monkeypatch.delenv("PIP_INDEX_URL")
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    monkeypatch.setenv("VIRTUAL_ENV", str((tmp_path if is_named else venv.folder).absolute()))
    named = ["--python", venv.python] if is_named else []
    result = cli("install", *named, "--installer", installer, "--gpu", "A100", "--driver", "580")
    assert result.code == 0, result.err
    assert venv.installed()["tool"].version == "0.5"
    assert proxy.ports and not index.requests


@on_linux
def test_uv_takes_from_its_cache_what_a_lock_with_a_folder_pins(index, cli, tmp_path):
    wheel = add_kernels(index)["filename"]
    make_project("mine", "mine", requires=["kerns"])
    require("-e ./mine")
    assert cli("lock", *A100).code == 0

    def cacheable(handler):
        reply = handler.reply
        lasting = {"Cache-Control": "max-age=600"}
        handler.reply = lambda code, body=b"", more=None: reply(code, body, lasting | (more or {}))

    index.hooks.append(cacheable)

    def install(venv, words):
        command = [find_uv_bin(), "pip", "install", "-p", venv.python, "-i", index.url, *words]
        subprocess.run([*command, "--cache-dir", tmp_path / "uv"], check=True, capture_output=True)

    install(Venv("uv"), ["kerns"])
    index.requests.clear()
    venv = Venv("uv")
    for words in re.findall("# install: pip install (.*)", Path("requirements.lock").read_text()):
        install(venv, shlex.split(words))
    assert venv.installed().keys() == {"kerns", "mine"}
    assert wheel not in index.downloads()


def test_a_run_that_makes_no_request_does_not_import_requests(cli):
    assert cli("lock", *A100).code == 0
    guard = "import sys; sys.modules.update(dict.fromkeys(['requests', 'urllib3', 'truststore']))"
    for words in (["--help"], ["lock", *A100], ["lock", "-U", "--offline", *A100]):
        done = program(*words, before=guard)
        assert done.returncode == 0, done.stderr
    assert "ModuleNotFoundError" in program("lock", "absent", "-o", "-", *A100, before=guard).stderr


@pytest.mark.parametrize(
    ("url", "path"),
    [
        ("file://server/share/my%20wheels/x.whl", r"\\server\share\my wheels\x.whl"),
        ("file:////server/share/a%23b", r"\\server\share\a#b"),
        ("file://///server/share/x.whl", r"\\server\share\x.whl"),
        ("file:///C:/my%20wheels/x.whl", r"C:\my wheels\x.whl"),
        ("file://C:/wheels", r"C:\wheels"),
    ],
)
def test_a_windows_path_comes_back_from_its_url(monkeypatch, url, path):
    monkeypatch.setattr("urllib.request.os", SimpleNamespace(name="nt"))
    monkeypatch.setattr(remote, "Path", PureWindowsPath)
    monkeypatch.setattr(remote, "sys", SimpleNamespace(platform="win32"))
    assert str(remote.local_path(url)) == path


@pytest.mark.skipif(os.name == "nt", reason="Windows can open it")
def test_elsewhere_a_host_in_a_file_url_is_not_dropped():
    assert remote.local_path("file://localhost/wheels") == Path("/wheels")
    assert remote.local_path("file:////srv/wheels").resolve() == Path("/srv/wheels").resolve()
    assert remote.local_path("file:my%20wheels") == Path("my wheels")
    with pytest.raises(InputError, match="names the host server"):
        remote.local_path("file://server/wheels")


def test_a_path_on_another_drive_stays_whole(monkeypatch):
    with monkeypatch.context() as windows:
        windows.setattr(os, "path", ntpath)
        found = [paths.path_from(path, r"C:\work") for path in (r"D:\wheels", r"C:\wheels")]
    assert found == [r"D:\wheels", r"..\wheels"]
