"""No secret reaches a lock, the cache or a message."""

import re
import shlex
from pathlib import Path

import pytest

from tests import installing
from tests.index.making import add_sdist, dynamic, require_login, static, write
from tests.safety.helping import A100, kept_text
from tests.support import Index, Server

TOKEN = "Zq7SECRET9x"
FORMATS = [
    ("-o", "requirements.lock"),
    ("-o", "pylock.toml"),
    ("-o", "constraints.txt"),
    ("--format", "uv", "-o", "-"),
    ("--json",),
]


@pytest.fixture
def quiet(cli, tmp_path):
    """Runs a command, and asserts that the secret is nowhere but in the user's own input."""

    def run(*words):
        result = cli(*words)
        given = Path("requirements.txt")
        own = given.read_text() if given.exists() else "\0"
        assert "SECRET" not in result.out + result.err + kept_text(tmp_path).replace(own, "")
        return result

    Path("requirements.txt").write_text("tool\n")
    return run


class Entitled(Index):
    """An index whose every address has a token in its path."""

    def __init__(self):
        super().__init__()
        self.url = f"{self.origin}/{TOKEN}/simple/"

    def lookup(self, path, headers):
        inner = path.removeprefix(f"/{TOKEN}")
        return super().lookup(inner, headers) if inner != path else None


@pytest.fixture(params=["relative", "absolute", "html"])
def entitled(request, serve):
    server = serve(Entitled)
    entry = server.add("tool", "1.0")
    server.json = request.param != "html"
    if request.param != "relative":
        entry["url"] = f"{server.origin}/{TOKEN}/files/{entry['filename']}"
    return server


@pytest.mark.parametrize("output", FORMATS)
@pytest.mark.parametrize("password", ["ab SECRET", "a@SECRET", "a#SECRET", "a'b\"SECRET"])
def test_an_odd_password_is_sent_and_not_kept(index, quiet, password, output):
    index.add("tool", "1.0")
    require_login(index, "me", password)
    url = index.url.replace("://", f"://me:{password}@")
    result = quiet("lock", "-i", url, *output, *A100)
    assert result.code == 0, result.err


@pytest.mark.parametrize("password", ["a/SECRET", "SECRET/a", "a@b/SECRET", "12?SECRET"])
def test_a_password_that_cuts_its_url_short_is_refused(index, quiet, password):
    assert quiet("lock", "-i", index.url.replace("://", f"://me:{password}@"), *A100).code == 2


@pytest.mark.parametrize("command", ["lock", "check", "inspect", "why", "install", "doctor"])
@pytest.mark.parametrize(
    "words",
    [
        ["--extra-index=http://me:SECRET@{host}/simple"],
        ["--extra-index=http://me:ab SECRET@{host}/simple"],
        ["--extra-index=http://{host}/SECRET/simple"],
        ["--extra-index=me:SECRET@{host}/simple"],
        ["--extra-index=SECRET@{host}/simple"],
        ["-i", "me:SECRET@{host}/simple"],
        ["-i", "SECRET@{host}/simple"],
        ["-i", "{host}/SECRET/simple"],
        ["-i", "htps://me:SECRET@{host}/simple"],
        ["-i", "http:/me:SECRET@{host}/simple"],
    ],
)
def test_a_mistyped_flag_or_address_is_not_quoted(index, quiet, command, words):
    words = [word.format(host=index.origin.removeprefix("http://")) for word in words]
    Path("requirements.lock").write_text("tool==1.0\n")
    first = ["tool"] if command in ("inspect", "why") else []
    target = A100[4:] if command == "inspect" else A100
    if command in ("install", "doctor"):
        words.append("--no-such-flag")
    assert quiet(command, *first, *words, *target).code == 2


@pytest.mark.parametrize(
    "line",
    [
        "--extra-indx=http://me:SECRET@{host}/simple",
        "--extra-index-url me:SECRET@{host}/simple",
        "-i http://me:ab SECRET@{host}/simple",
        "pip install -i http://me:SECRET@{host}/simple tool",
        "tool @ me:SECRET@{host}/tool-1.0-py3-none-any.whl",
        "me:SECRET@{host}/tool-1.0-py3-none-any.whl",
        "-r me:SECRET@{host}/more.txt",
    ],
)
def test_nor_is_a_mistyped_line(index, quiet, line):
    Path("requirements.txt").write_text(line.format(host=index.origin[7:]) + "\ntool\n")
    assert quiet("lock", *A100).code in (2, 3)


@pytest.mark.parametrize("variable", ["PIP_INDEX_URL", "CUDARESOLVE_INDEX_URL"])
@pytest.mark.parametrize("output", FORMATS)
def test_a_token_in_the_path_of_a_configured_index(entitled, quiet, monkeypatch, variable, output):
    monkeypatch.setenv(variable, entitled.url)
    result = quiet("lock", *output, *A100)
    # A pylock.toml must give each file's address, and can hold no variable.
    assert result.code == (2 if "pylock.toml" in output else 0), result.err


def test_nor_does_it_reach_a_lock_with_an_editable_folder(entitled, quiet, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", entitled.url)
    write("mine", static("mine", "1.0", "tool"))
    Path("requirements.txt").write_text("-e ./mine\n")
    result = quiet("lock", *A100)
    assert result.code == 0, result.err
    assert "tool==1.0" in Path("requirements.lock").read_text()


@installing.on_linux
@pytest.mark.parametrize("line", ["", "-i ${PIP_INDEX_URL}", "-i ORIGIN/${ENTITLEMENT}/simple"])
def test_such_a_lock_installs_by_its_own_lines(serve, quiet, monkeypatch, line):
    server = serve(Entitled)
    server.add("tool", "1.0")
    monkeypatch.setenv("PIP_INDEX_URL", server.url)
    monkeypatch.setenv("ENTITLEMENT", TOKEN)
    installing.make_project("mine", "mine", requires=["tool"])
    installing.require(line.replace("ORIGIN", server.origin), "-e ./mine")
    assert quiet("lock", *installing.A100).code == 0
    env, text = installing.Venv("pip"), Path("requirements.lock").read_text()
    for words in re.findall(r"# install: pip install (.*)", text):
        env.install(*shlex.split(words))
    assert env.installed().keys() == {"mine", "tool"}


def test_nor_any_report_or_error(entitled, quiet, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", entitled.url)
    Path("a.txt").write_text("tool==1.0\n")
    assert quiet("check", "a.txt", "--json", *A100).code == 0
    assert quiet("inspect", "tool", "--json", *A100[4:]).code == 0
    assert quiet("inspect", "absent", *A100[4:]).code == 2
    add_sdist(entitled, "source", "1.0", dynamic("source", tools=["absent"]))
    assert quiet("lock", "source", *A100).code != 0
    entitled.hooks.append(lambda handler: handler.reply(401) or True)
    assert quiet("lock", *A100).code == 3


@pytest.mark.parametrize("editable", ["", "-e ./mine\n"])
@pytest.mark.parametrize("address", ["{origin}/${{ENTITLEMENT}}/simple/", "${{INDEX_URL}}"])
def test_a_variable_stays_a_variable(entitled, quiet, monkeypatch, address, editable):
    monkeypatch.setenv("ENTITLEMENT", TOKEN)
    monkeypatch.setenv("INDEX_URL", entitled.url)
    address = address.format(origin=entitled.origin)
    write("mine", static("mine"))
    Path("requirements.txt").write_text(f"-i {address}\ntool\n{editable}")
    result = quiet("lock", *A100)
    assert result.code == 0, result.err
    assert f"--index-url {address.rstrip('/')}" in Path("requirements.lock").read_text()
    assert quiet("check", *A100).code == 0


@pytest.mark.parametrize(
    "line",
    [
        "--extra-index-url {origin}/${{AWS_SECRET_ACCESS_KEY}}/",
        "-f {origin}/?key=${{AWS_SECRET_ACCESS_KEY}}",
        "-r {origin}/${{AWS_SECRET_ACCESS_KEY}}.txt",
        "-r ${{AWS_SECRET_ACCESS_KEY}}.txt",
        "-r {origin}/$\\\n{{AWS_SECRET_ACCESS_KEY}}.txt",
        "-r '{origin}/$''{{AWS_SECRET_ACCESS_KEY}}.txt'",
        "-r {origin}/$\\{{AWS_SECRET_ACCESS_KEY}}.txt",
        "x @ {origin}/${{AWS_SECRET_ACCESS_KEY}}/x-1-py3-none-any.whl",
    ],
)
def test_a_remote_file_cannot_name_a_variable(index, serve, lock, monkeypatch, line):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", TOKEN)
    index.add("tool", "1.0")
    remote = serve(Server)
    remote.files["/r.txt"] = f"{line.format(origin=remote.origin)}\ntool\n".encode()
    result = lock([f"-r {remote.origin}/r.txt"])
    assert remote.requests
    assert TOKEN not in f"{remote.requests}{index.requests}{result}"
    assert "${AWS" not in result.out
