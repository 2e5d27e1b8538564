"""No secret reaches a lock, the cache or a message."""

import io
import re
import shlex
from pathlib import Path

import pytest

from cudaresolve.net.blanking import blanked
from cudaresolve.net.credentials import Credentials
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


UV_PROJECT = '[project]\nname = "mine"\nversion = "1"\ndependencies = ["tool"]\n[tool.uv]\n'


@pytest.mark.parametrize("output", ["requirements.lock", "pyproject.toml", "constraints.txt"])
@pytest.mark.parametrize(
    ("place", "text"),
    [
        ("XDG_CONFIG_HOME", '[[index]]\nurl = "URL"'),
        ("XDG_CONFIG_HOME", 'index-url = "URL"'),
        ("XDG_CONFIG_DIRS", '[[index]]\nurl = "URL"\ndefault = true'),
        ("UV_INDEX", "ours=URL"),
        ("UV_EXTRA_INDEX_URL", "URL URL"),
        ("UV_FIND_LINKS", "URLtool/"),
    ],
)
def test_a_token_in_uvs_personal_settings(index, serve, quiet, monkeypatch, place, text, output):
    server = serve(Entitled)
    server.add("tool", "1.0", {"tool/_C.so": "sm80.so"})
    text = text.replace("URL", server.url)
    if place.startswith("XDG"):
        text = str(write("../config", {"uv/uv.toml": text}).absolute())
    monkeypatch.setenv(place, text)
    Path("pyproject.toml").write_text(UV_PROJECT)
    result = quiet("lock", "pyproject.toml", "-o", output, *A100)
    # Constraints bind a GPU file by its address, since they can hold no --hash.
    assert result.code == (2 if output == "constraints.txt" else 0), result.err


@pytest.fixture
def gitlab(index, serve):
    """It wants ?private_token= on every request."""
    server = serve(Index)
    server.wheel = server.add("tool", "1.0")["filename"]
    server.files["/links.html"] = f'<a href="files/{server.wheel}?private_token={TOKEN}">'.encode()
    server.files["/more.txt"] = b"plain\n"
    index.add("plain", "1.0")

    def guard(handler):
        is_allowed, handler.path = TOKEN in handler.path, handler.path.partition("?")[0]
        return not is_allowed and (handler.reply(401) or True)

    server.hooks.append(guard)
    return server


@pytest.mark.parametrize("output", FORMATS)
@pytest.mark.parametrize("in_a_file", [False, True])
@pytest.mark.parametrize("words", ["tool\n-f LINKS", "tool@WHEEL", "plain\n-c MORE"])
def test_a_token_in_a_query(gitlab, quiet, words, in_a_file, output):
    paths = {"LINKS": "links.html", "WHEEL": f"files/{gitlab.wheel}", "MORE": "more.txt"}
    urls = {key: f"{gitlab.origin}/{p}?ref=main&private_token={TOKEN}" for key, p in paths.items()}
    given = re.sub("[A-Z]+", lambda key: urls[key[0]], words)
    if in_a_file:
        Path("requirements.txt").write_text(given.replace("-c", "-r"))
    result = quiet("lock", *([] if in_a_file else given.split()), *output, *A100)
    assert result.code == 0 or "cannot hold ${URL_TOKEN_" in result.err, result.err


@installing.on_linux
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_such_a_lock_says_which_variable_installs_it(gitlab, quiet, monkeypatch, installer):
    installing.require(f"tool @ {gitlab.origin}/files/{gitlab.wheel}?private_token={TOKEN}")
    for _ in range(2):
        assert quiet("lock", *installing.A100).code == 0
    variable = re.search(r"to install, set (\w+) ", Path("requirements.lock").read_text())[1]
    assert f"{variable} is not set" in quiet("check", *installing.A100).out
    monkeypatch.setenv(variable, TOKEN)
    assert quiet("check", *installing.A100).code == 0
    assert installing.Venv(installer).install("-r", "requirements.lock") == {"tool": "1.0"}


def test_a_build_that_prints_its_surroundings(entitled, quiet, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("machine elsewhere login me password netrcSECRET")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("PIP_INDEX_URL", entitled.url)
    monkeypatch.setenv("UV_INDEX", "http://me:uvSECRET@127.0.0.1:1/pathSECRET1/simple")
    monkeypatch.setenv("UV_INDEX_OURS_PASSWORD", "otherSECRET")
    values = "*(os.environ[k] for k in ('UV_INDEX', 'UV_INDEX_OURS_PASSWORD'))"
    netrc = "open(os.environ['NETRC']).read()"
    action = f"print({values}, {netrc}, 'url: /{TOKEN}/simple'); raise SystemExit(1)"
    add_sdist(entitled, "source", "1.0", dynamic("source", action=action))
    result = quiet("lock", "source", *A100)
    assert "password **** url: /****/simple" in result.err


def test_a_programs_output_is_blanked_as_it_comes():
    credentials, sink = Credentials(use_keyring=False), io.BytesIO()
    credentials.adopt("https://me:p%40ssSECRET@host/simple")
    credentials.hide_path(f"https://host/{TOKEN}/torch/simple")
    said = f"p@ssSECRET p%40ssSECRET\r{TOKEN} torch https://host/torch/x \xff"
    with blanked(sink, credentials.blank) as pipe:
        pipe.write(said.encode("latin-1"))
    assert sink.getvalue() == b"**** ****\r**** torch https://host/****/x \xff"


@pytest.mark.parametrize("variable", ["CUDARESOLVE_MIRROR", "PIP_CONSTRAINT"])
def test_a_token_in_another_variables_address(index, serve, quiet, monkeypatch, variable):
    index.add("tool", "1.0")
    server = serve(Server)
    server.files[f"/{TOKEN}/limits.txt"] = b"tool<1\n"
    start = "pytorch=" if variable == "CUDARESOLVE_MIRROR" else ""
    monkeypatch.setenv(variable, f"{start}{server.origin}/{TOKEN}/limits.txt")
    assert quiet("lock", *A100).code == (2 if start else 1)
    server.files.clear()
    assert quiet("lock", "-U", *A100).code == (2 if start else 3)
