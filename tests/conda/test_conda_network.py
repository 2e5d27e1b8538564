"""What py-rattler is told: the processor, certificates and proxies."""

import shutil
import ssl
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conda.channel import HOST, Channels, builds, write_environment
from tests.support import ROOT


def test_a_build_may_ask_for_a_level_of_processor(channel, cli, monkeypatch):
    monkeypatch.setattr("cudaresolve.target.machine.this_platform", lambda: "macos-arm64")
    for version, level in (("1", "x86_64"), ("2", "x86_64_v3"), ("3", "x86_64_v4")):
        channel.add("fast", version, depends=[f"__archspec 1.* {level}"])
    write_environment("fast")
    assert cli("lock", "environment.yml", "--gpu", "none", *HOST).code == 0
    assert builds() == {"fast": "2 0"}


@pytest.fixture
def secure(serve, tmp_path, monkeypatch):
    """A channel behind a certificate that nothing trusts. Returns its authority's file."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    leaf = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    for more in (
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        f"-subj /CN=channel -keyout own.key -out own.pem -CA ca.pem -CAkey ca.key {leaf}",
    ):
        subprocess.run(f"{new} {more}".split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "own.pem", tmp_path / "own.key")
    server = serve(Channels)
    accept = server._server.get_request

    def accept_securely():
        connection, address = accept()
        return context.wrap_socket(connection, server_side=True), address

    server._server.get_request = accept_securely
    server.add("fast", "1", files={"lib/libfast.so": "sm80.so"}, depends=["__cuda"])
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.origin.replace("http:", "https:"))
    return tmp_path / "ca.pem"


@pytest.mark.parametrize(("setting", "code"), [("true", 3), ("false", 0), ("~/ca.pem", 0)])
def test_ssl_verify(secure, solve, tmp_path, setting, code):
    (tmp_path / ".condarc").write_text(f"ssl_verify: {setting}\n")
    result = solve("fast")
    assert result.code == code, result.err


class Proxy(Channels):
    """Answers in the place of the server that a request names."""

    def lookup(self, path, headers):
        return super().lookup("/" + path.split("/", 3)[3], headers)


@pytest.mark.parametrize("variable", [None, "http_proxy"])
def test_proxy_servers(channel, serve, solve, tmp_path, monkeypatch, variable):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    if variable:
        monkeypatch.setenv(variable, channel.origin)
    proxy = serve(Proxy)
    proxy.add("fast", "1", files={"lib/libfast.so": "sm80.so"}, depends=["__cuda"])
    (tmp_path / ".condarc").write_text(f"proxy_servers: {{http: '{proxy.origin}'}}\n")
    result = solve("fast")
    assert result.code == 0, result.err
    assert proxy.fetched() == {"fast-1-0.conda"}
    assert not channel.requests


def test_a_refusal_exits_with_its_own_code(forge, monkeypatch):
    """py-rattler's threads can crash an interpreter that shuts down in the ordinary way."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    write_environment("pytorch=2.8")
    command = [sys.executable, "-m", "cudaresolve", "lock", "--gpu", "P100", "--driver", "550"]
    done = subprocess.run([*command, *HOST], capture_output=True, text=True, check=False)
    assert (done.returncode, "P100" in done.stderr) == (1, True), done.stderr
    assert not Path("conda-linux-64.lock").exists()
