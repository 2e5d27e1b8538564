"""pip's configuration, and where credentials may and may not go."""

import os
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

import pytest

from tests.index.making import basic, cached_bytes, require_login
from tests.support import Index

SECRET = "s3cret-word"


@pytest.fixture(autouse=True)
def no_personal_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("PIP_KEYRING_PROVIDER", "disabled")
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def private(index):
    index.add("tool", "1.0", {"tool/x.so": "plain.so"})
    require_login(index, "me", SECRET)
    return index


def signed(url, login=f"me:{SECRET}"):
    return url.replace("://", f"://{login}@")


def assert_locked_in_secrecy(result, tmp_path):
    assert result.pins == {"tool": "1.0"}, result.err
    assert SECRET.encode() not in (result.out + result.err).encode() + cached_bytes(tmp_path)


def test_pip_conf_then_variables_then_flags(serve, lock, monkeypatch):
    servers = [serve(Index) for _ in range(3)]
    for number, server in enumerate(servers):
        server.add("tool", str(number))
    Path("pip.conf").write_text(f"[global]\nindex-url = x\n[install]\nindex-url = {servers[0].url}")
    monkeypatch.setenv("PIP_CONFIG_FILE", "pip.conf")
    monkeypatch.delenv("PIP_INDEX_URL")
    assert lock("tool").pins == {"tool": "0"}
    monkeypatch.setenv("PIP_INDEX_URL", servers[1].url)
    assert lock("tool").pins == {"tool": "1"}
    assert lock("tool", "-i", servers[2].url).pins == {"tool": "2"}


def test_a_login_in_a_flag_or_a_file(private, lock, tmp_path):
    assert_locked_in_secrecy(lock("tool", "--index-url", signed(private.url)), tmp_path)
    assert_locked_in_secrecy(lock(["tool", f"-i {signed(private.url)}"]), tmp_path)
    wheel = signed(f"{private.origin}/files/{private.projects['tool'][0]['filename']}")
    assert SECRET not in "".join(map(str, vars(lock([f"tool @ {wheel}"], gpu="T4")).values()))


def test_a_login_from_variables_stays_a_variable(private, lock, tmp_path, monkeypatch):
    monkeypatch.setenv("PW", SECRET)
    url = signed(private.url, "me:${PW}")
    result = lock(["tool", f"-i {url}"])
    assert_locked_in_secrecy(result, tmp_path)
    assert url in result.out


def test_so_does_a_token_in_a_path(index, lock, tmp_path, monkeypatch):
    entry = index.add("tool", "1.0", {"tool/x.so": "plain.so"})
    entry["url"] = f"{index.origin}/{SECRET}/files/{entry['filename']}"

    def behind_token(handler):
        found, handler.path = SECRET in handler.path, handler.path.removeprefix(f"/{SECRET}")
        return not found and (handler.reply(404) or True)

    index.hooks.append(behind_token)
    monkeypatch.setenv("REPO_TOKEN", SECRET)
    url = index.origin + "/${REPO_TOKEN}/simple/"
    result = lock(["tool", f"-i {url}"])
    assert_locked_in_secrecy(result, tmp_path)
    assert url in result.out
    assert SECRET not in lock(["absent", f"-i {url}"]).err


def test_a_page_cannot_have_a_variable_expanded(index, serve, lock, monkeypatch):
    other = serve()
    index.add("tool", "1.0")["url"] = other.origin + "/${MY_TOKEN}/tool.whl"
    monkeypatch.setenv("MY_TOKEN", SECRET)
    lock(["tool", "-i " + signed(index.url, "me:${MY_TOKEN}")])
    assert other.requests
    assert SECRET not in str(other.requests)


def test_netrc(private, lock, tmp_path):
    (tmp_path / "netrc").write_text(f"default login me password {SECRET}")
    assert "needs a login" in lock("tool").err
    (tmp_path / "netrc").write_text(f"machine 127.0.0.1 login me password {SECRET}")
    assert_locked_in_secrecy(lock("tool"), tmp_path)


@pytest.mark.skipif(os.name == "nt", reason="the stand-in is a script")
def test_keyring(private, lock, tmp_path, monkeypatch):
    program = tmp_path / "bin" / "keyring"
    program.parent.mkdir()
    check = f"import sys; assert sys.argv[1:] == ['get', {private.url!r}, 'me']; print({SECRET!r})"
    program.write_text(f"#!{sys.executable}\n{check}")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)
    assert lock("tool", "-i", signed(private.url, "me")).code == 3
    monkeypatch.delenv("PIP_KEYRING_PROVIDER")
    assert_locked_in_secrecy(lock("tool", "-i", signed(private.url, "me")), tmp_path)


def test_no_other_server_gets_the_login(private, serve, lock, tmp_path):
    storage, extra = serve(), serve(Index)
    storage.files = private.files

    def redirect(handler):
        if handler.path.startswith("/files/"):
            return handler.reply(302, headers={"Location": storage.origin + handler.path}) or True
        return False

    private.hooks.append(redirect)
    private.projects["tool"][0]["url"] = (
        signed(f"{private.origin}/files/") + private.projects["tool"][0]["filename"]
    )
    assert_locked_in_secrecy(
        lock("tool", "-i", signed(private.url), "--extra-index-url", extra.url), tmp_path
    )
    for server in (storage, extra):
        assert server.requests
        assert not any("Authorization" in headers for _, headers in server.requests)


def test_two_indexes_on_one_server_keep_their_own_logins(index, lock):
    index.add("tool", "1.0")
    lock(
        "tool",
        "-i",
        signed(index.url, "a:1"),
        "--extra-index-url",
        signed(f"{index.origin}/b/", "b:2"),
    )
    seen = {path: headers["Authorization"] for path, headers in index.requests}
    assert (seen["/simple/tool/"], seen["/b/tool/"]) == (basic("a", "1"), basic("b", "2"))


@pytest.mark.parametrize(
    "login", [f"you:{SECRET}", f"me:{SECRET}/x", f"me:{SECRET}#x", f"me:[{SECRET}"]
)
def test_no_error_shows_a_password(private, lock, login):
    result = lock("tool", "-i", signed(private.url, login))
    assert result.code in (2, 3)
    assert SECRET not in result.err


def test_a_bucket_answers_403_for_what_it_lacks_but_a_refusal_is_not_passed_over(
    index, serve, lock
):
    index.add("tool", "1.0")
    bucket = serve(Index)
    bucket.missing_status = 403
    assert lock("tool", "--extra-index-url", bucket.url).code == 3
    bucket.files["/simple/"] = b"<html></html>"
    assert lock("tool", "--extra-index-url", bucket.url).pins == {"tool": "1.0"}
    assert lock("tool", "--extra-index-url", bucket.url, "--offline").pins == {"tool": "1.0"}


@pytest.mark.parametrize("variable", ["PIP_PROXY", "http_proxy"])
def test_a_proxy(index, serve, lock, monkeypatch, variable, tmp_path):
    proxy = serve(Index)
    proxy.add("tool", "1.0")
    proxy.hooks.append(lambda h: setattr(h, "path", h.path.removeprefix(index.origin)))
    monkeypatch.setenv(variable, signed(proxy.origin))
    assert_locked_in_secrecy(lock("tool"), tmp_path)
    assert proxy.requests[0][1]["Proxy-Authorization"] == basic("me", SECRET)
    assert not index.requests


@pytest.fixture
def secure(index, tmp_path):
    """The index's URL over TLS, with a certificate of its own; and the server's context."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(command.split(), check=True, capture_output=True)
    Path("both.pem").write_text(Path("cert.pem").read_text() + Path("key.pem").read_text())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("both.pem")
    accept = index._server.socket.accept

    def get_request():
        connection, address = accept()
        return context.wrap_socket(connection, True, do_handshake_on_connect=False), address

    index._server.get_request = get_request
    index.add("tool", "1.0")
    return index.url.replace("http:", "https:"), context


def test_certificates(secure, lock, monkeypatch):
    url, context = secure
    assert "PIP_CERT" in lock("tool", "-i", url).err
    assert lock(["tool", "--trusted-host 127.0.0.1"], "-i", url).code == 0
    monkeypatch.setenv("PIP_CERT", "missing.pem")
    assert "cannot use the certificates in missing.pem" in lock("tool", "-i", url).err
    monkeypatch.setenv("PIP_CERT", "cert.pem")
    monkeypatch.setenv("PIP_RETRIES", "0")
    assert lock("tool", "-i", url).code == 0
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations("cert.pem")
    assert lock("tool", "-i", url).code == 3
    monkeypatch.setenv("PIP_CLIENT_CERT", "both.pem")
    assert lock("tool", "-i", url).code == 0


def test_https_is_not_redirected_to_http(secure, index, serve, lock, monkeypatch):
    plain = serve()
    monkeypatch.setenv("PIP_CERT", "cert.pem")
    index.hooks.append(lambda h: h.reply(301, headers={"Location": plain.origin}) or True)
    assert "is not HTTPS" in lock("tool", "-i", secure[0]).err
    assert not plain.requests
