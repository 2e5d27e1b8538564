"""What GitHub, pip and conda expect of a client."""

import shutil
import ssl
import subprocess
from pathlib import Path

import pytest

from tests import installing
from tests.conda.channel import builds, write_environment
from tests.index.making import write
from tests.safety.helping import A100, kept_text
from tests.support import HOST, Server, make_wheel
from tests.vendors.hosts import Hosts, pins

VERSION = "2.8.3+cu12torch2.8cxx11abitrue"


@pytest.fixture
def github(index, serve, monkeypatch):
    """A server that stands for GitHub's API. Its `assets` are on another, as GitHub's are."""
    api, assets = serve(Server), serve(Hosts)
    monkeypatch.delenv("CUDARESOLVE_NO_VENDOR_INDEXES")
    monkeypatch.setenv(
        "CUDARESOLVE_MIRROR", f"all={assets.origin},flash-attn={api.origin}/flash-attn"
    )
    monkeypatch.setattr("cudaresolve.index.vendors.github.API", api.origin)
    for name in ("GITHUB_TOKEN", "GH_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    index.add_torch("2.8.0", 12)
    assets.add_torch("2.8.0", "cu128")
    files = {"flash_attn/_C.so": "extension_cu12.so"}
    assets.add("flash-attn", "flash-attn", VERSION, files, requires=["torch"])
    api.lookup, api.assets = assets.lookup, assets
    return api


def logins(*servers):
    return {headers.get("Authorization") for server in servers for _, headers in server.requests}


@pytest.mark.parametrize("variable", ["GITHUB_TOKEN", "GH_TOKEN"])
def test_a_token_goes_to_githubs_api_alone(github, index, lock, monkeypatch, tmp_path, variable):
    monkeypatch.setenv(variable, "ghp_SECRET")
    result = lock("torch flash-attn")
    assert pins(result)["flash-attn"] == VERSION
    assert (logins(github), logins(index, github.assets)) == ({"Bearer ghp_SECRET"}, {None})
    assert "SECRET" not in f"{result}{kept_text(tmp_path)}"


def test_a_mirror_of_github_gets_no_token(github, lock, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "ghp_SECRET")
    monkeypatch.setenv("CUDARESOLVE_MIRROR", f"all={github.assets.origin}")
    assert pins(lock("torch flash-attn"))["flash-attn"] == VERSION
    assert logins(github.assets) == {None}


@pytest.mark.parametrize("status", [403, 429])
def test_the_rate_limit_is_named(github, lock, status):
    spent = {"X-RateLimit-Remaining": "0"}
    github.hooks.append(lambda handler: handler.reply(status, headers=spent) or True)
    result = lock("torch flash-attn")
    assert result.code == 3
    assert "rate limit" in result.err
    assert "GITHUB_TOKEN" in result.err


@installing.on_linux
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_pylock_installs_a_wheel_whose_metadata_lacks_its_label(index, cli, installer):
    name, data, _ = make_wheel("kerns", "1.0", {"kerns/_C.so": "sm80.so"}, tag=installing.TAG)
    index.add_file("kerns", name.replace("1.0", "1.0+cu12", 1), data)
    result = cli("lock", "kerns", "-o", "pylock.toml", *installing.A100)
    assert result.code == 0, result.err
    assert installing.Venv(installer).install("-r", "pylock.toml") == {"kerns": "1.0"}
    assert cli("check", "pylock.toml", *installing.A100).code == 0


def test_conda_knows_the_processor(channel, cli):
    channel.add("_x86_64-microarch-level", "1", "a", depends=["__archspec 1.* x86_64"])
    channel.add("_x86_64-microarch-level", "1", "b", depends=["__archspec 1.* x86_64_v3"])
    level = ["_x86_64-microarch-level >=1"]
    channel.add("tensorflow", "2.19.0", "cpu", depends=level)
    channel.add("awkward-cpp", "30")
    channel.add("awkward-cpp", "50", depends=level)
    write_environment("python", "tensorflow>=2.19", "awkward-cpp")
    result = cli("lock", "environment.yml", "--gpu", "none", *HOST)
    assert result.code == 0, result.err
    assert (builds()["tensorflow"], builds()["awkward-cpp"]) == ("2.19.0 cpu", "50 0")


def test_condas_proxy_servers(channel, serve, cli, tmp_path, monkeypatch):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    proxy = serve(Server)
    proxy.lookup = lambda url, headers: channel.lookup(url.removeprefix(channel.origin), headers)
    (tmp_path / ".condarc").write_text(f"proxy_servers:\n  http: {proxy.origin}\n")
    channel.add("fast", "1", "h0", {"lib/libfast.so": "sm80.so"}, depends=["__cuda"])
    write_environment("python", "fast")
    result = cli("lock", "environment.yml", *A100)
    assert result.code == 0, result.err
    assert any(path.endswith("fast-1-h0.conda") for path, _ in proxy.requests)
    assert not channel.requests


@pytest.fixture
def secure(channel, monkeypatch):
    """The channel over TLS, with a certificate of its own in cert.pem."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -keyout key.pem"
    command += (
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -out cert.pem"
    )
    subprocess.run(command.split(), check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    accept = channel._server.socket.accept

    def get_request():
        connection, address = accept()
        return context.wrap_socket(connection, True, do_handshake_on_connect=False), address

    channel._server.get_request = get_request
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", channel.origin.replace("http:", "https:"))
    channel.add("fast", "1", "h0", {"lib/libfast.so": "sm80.so"}, depends=["__cuda"])
    write_environment("python", "fast")
    return channel


@pytest.mark.parametrize(("setting", "code"), [("true", 3), ("false", 0), ("{}/cert.pem", 0)])
def test_condas_ssl_verify(secure, cli, tmp_path, setting, code):
    (tmp_path / ".condarc").write_text(f"ssl_verify: {setting.format(Path.cwd())}\n")
    result = cli("lock", "environment.yml", *A100)
    assert result.code == code, result.err
    assert ("fast-1-h0.conda" in secure.fetched()) == (code == 0)


@pytest.mark.parametrize("name", [".condarc", "condarc", "condarc.d/site.yaml"])
def test_condas_system_wide_settings(channel, cli, tmp_path, monkeypatch, name):
    monkeypatch.setattr("cudaresolve.conda.condarc.SYSTEM_FOLDERS", [tmp_path / "etc"])
    write(tmp_path / "etc", {name: "channels: [site, conda-forge]\n"})
    channel.add("inhouse", "1", channel="site")
    write_environment("python", "inhouse")
    result = cli("lock", "environment.yml", *A100)
    assert result.code == 0, result.err
    assert builds()["inhouse"] == "1 0"
