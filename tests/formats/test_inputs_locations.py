"""Requirements given by URL, path or repository."""

import shutil
from pathlib import Path

import pytest

from tests.index.making import (
    cached_bytes,
    commit,
    dynamic,
    git,
    require_login,
    static,
    tarball,
    write,
)
from tests.support import make_wheel, sha256

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


@pytest.fixture(autouse=True)
def dependency(index):
    index.add("dep", "1.0")
    index.add("more", "1.0")


def publish(server, *args, **kwargs):
    filename, data, _ = make_wheel(*args, **kwargs)
    server.files[f"/{filename}"] = data
    return f"{server.origin}/{filename}", sha256(data)


@pytest.mark.parametrize(
    "form", ["{}[x]", "Tool[x] @ {}", "tool[x]@{} ; os_name == 'posix'", "{}#egg=tool[x]"]
)
def test_a_wheel_url(lock, serve, form):
    url, digest = publish(serve(), "tool", "1.0", requires=["dep", "more ; extra == 'x'"])
    result = lock([form.format(url)])
    assert result.pins == {"dep": "1.0", "more": "1.0"}, result.err
    assert f"tool @ {url}" in result.out
    assert digest in result.out


def test_markers_choose_among_urls_for_the_target(lock, serve):
    server = serve()
    linux, _ = publish(server, "tool", "1.0")
    windows, _ = publish(server, "tool", "2.0")
    lines = [f"{linux}; sys_platform == 'linux'", f'tool @ {windows} ; sys_platform == "win32"']
    result = lock(lines, "--platform", "windows-x86_64", "--glibc", "")
    assert f"tool @ {windows}" in result.out, result.err
    assert not any("1.0" in path for path, _ in server.requests)
    assert f"tool @ {linux}" in lock(lines).out
    assert "two different locations" in lock([linux, windows]).err


def test_a_wheel_url_is_judged_like_any_other_file(lock, serve):
    url, _ = publish(serve(), "tool", "1.0", {"tool/k.so": "sm80.so"})
    assert lock([url]).code == 0
    refusal = lock([url], gpu="T4")
    assert (refusal.code, "sm_75" in refusal.err) == (1, True)


def test_a_url_is_fetched_again_only_if_its_server_reports_a_change(lock, serve):
    server, tag = serve(), ["one"]
    url, first = publish(server, "tool", "1.0")

    def with_etag(handler):
        reply = handler.reply
        if "reply" not in vars(handler):
            handler.reply = lambda s, b=b"", h=None: reply(s, b, {**(h or {}), "ETag": tag[0]})

    server.hooks.append(with_etag)
    assert first in lock([url]).out
    assert first in lock([url]).out
    assert first in lock([url], "--offline").out
    assert len(server.downloads()) == 1
    _, second = publish(server, "tool", "1.0", requires=["dep"])
    tag[0] = "two"
    assert second in lock([url]).out


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ("{url}#sha256=" + "0" * 64, "is not the one given"),
        ("{url} --hash=sha256:" + "0" * 64, "is not the one given"),
        ("other @ {url}", "holds tool, not other"),
        ("-e {url}", "-e takes a folder or a repository"),
        ("./nowhere", "does not exist"),
    ],
)
def test_a_location_that_is_not_what_its_line_says(lock, serve, form, message):
    result = lock([form.format(url=publish(serve(), "tool", "1.0")[0])])
    assert result.code == 2
    assert message in result.err
    assert "requirements.txt:1" in result.err


@pytest.mark.parametrize(
    "line",
    [
        "./my tool",
        "-e ./my tool",
        '-e "my tool"',
        "tool @ file:my%20tool",
        "-e my tool ; os_name == 'posix'",
    ],
)
def test_a_folder(lock, line):
    write("my tool", static("tool", "1.0", "dep"))
    result = lock([line], "--only-binary", ":all:")
    assert result.pins == {"dep": "1.0"}, result.err
    assert ("\n# also: -e " in result.out) == line.startswith("-e")


def test_a_folder_is_read_anew_and_may_name_urls_itself(lock, serve):
    url, _ = publish(serve(), "inner", "1.0", requires=["more"])
    write("tool", static("tool", "1.0", "dep"))
    assert lock(["./tool"]).pins == {"dep": "1.0"}
    write("tool", static("tool", "1.0", f"inner @ {url}"))
    result = lock(["./tool"])
    assert result.pins == {"more": "1.0"}
    assert f"inner @ {url}" in result.out


def test_local_archives_and_a_subdirectory(lock, serve):
    filename, wheel, _ = make_wheel("one", "1.0", requires=["dep"])
    Path(filename).write_bytes(wheel)
    server = serve()
    server.files["/main.tar.gz"] = source = tarball(dynamic("two", "1.0", "more"), "repo/py/")
    result = lock([filename, f"{server.origin}/main.tar.gz#subdirectory=py"])
    assert result.pins == {"dep": "1.0", "more": "1.0"}, result.err
    assert sha256(wheel) in result.out
    assert sha256(source) in result.out
    assert "subdirectory=py" in result.out


@needs_git
def test_a_repository_is_pinned_to_a_commit(lock, tmp_path):
    folder = tmp_path / "repo"
    old = commit(folder, static("tool", "1.0", "dep"))
    git(folder, "tag", "-a", "v1", "-m", "annotated")
    git(folder, "branch", "stable/one")
    new = commit(
        folder,
        static("tool", "2.0", "more") | {"sub/pyproject.toml": static("part")["pyproject.toml"]},
    )
    url = f"git+{folder.as_uri()}"
    for line, pinned, pins in [
        (url, new, ["more"]),
        (f"tool @ {url}@v1", old, ["dep"]),
        (f"{url}@stable/one#egg=tool", old, ["dep"]),
        (f"{url}@{old[:8]}", old, ["dep"]),
        (f"-e {url}@{old}#egg=tool", old, ["dep"]),
        (f"{url}#subdirectory=sub", f"{new}#subdirectory=sub", []),
    ]:
        result = lock([line])
        assert f"{url}@{pinned}" in result.out, (line, result.err)
        assert list(result.pins) == pins
    assert "no branch, tag or commit named v9" in lock([f"{url}@v9"]).err
    assert lock([f"{url}@--upload-pack=x"]).code == 2


@needs_git
def test_a_private_repository_gets_its_login_and_the_lock_does_not(
    lock, serve, tmp_path, monkeypatch
):
    head = commit(tmp_path / "repo", static("tool"))
    git(tmp_path / "repo", "update-server-info")
    server, store = serve(), tmp_path / "repo" / ".git"
    for path in filter(Path.is_file, store.rglob("*")):
        server.files[f"/r.git/{path.relative_to(store).as_posix()}"] = path.read_bytes()
    server.files["/r.git/info/refs?service=git-upload-pack"] = server.files["/r.git/info/refs"]
    require_login(server, "me", "s3cret")
    monkeypatch.setenv("GIT_TOKEN", "s3cret")
    line = f"git+{server.origin}/r.git".replace("://", "://me:${GIT_TOKEN}@")
    result = lock([line])
    assert f"tool @ git+{server.origin}/r.git@{head}" in result.out, result.err
    assert b"s3cret" not in (result.out + result.err).encode() + cached_bytes(tmp_path)
    assert lock([line], "--offline").out == result.out
