import io
import sys
from pathlib import Path

import pytest

from cudaresolve.errors import InputError
from cudaresolve.inputs.reading import MAX_DEPTH, read_inputs
from tests.index.making import dynamic, write
from tests.support import HOST, Index, Result

TEXT = 'alpha[fast]>=1,<3\nbeta ; python_version >= "3.8"\nabsent ; os_name == "nt"\n'
PINS = {"alpha": "2.0", "beta": "1.0", "gamma": "1.0"}
PROJECT = """
[project]
name = "app"
dynamic = ["version"]
dependencies = ["alpha[fast]>=1,<3"]
[project.optional-dependencies]
More_Things = ["beta; python_version >= '3.8'"]
windows = ["absent"]
all = ["app[more-things]", "app[windows]; os_name == 'nt'"]
[dependency-groups]
base = ["beta"]
dev = [{ include-group = "base" }]
loop = [{ include-group = "loop" }]
"""


@pytest.fixture
def run(index, cli):
    for version in ("1.0", "2.0", "3.0"):
        index.add("alpha", version, requires=["gamma<2 ; extra == 'fast'"])
        index.add("gamma", version)
    index.add("beta", "1.0")
    return lambda *words: cli("lock", "-o", "-", "--gpu", "T4", "--driver", "580", *HOST, *words)


def body(result: Result):
    assert result.code == 0, result.err
    return [line for line in result.out.splitlines() if not line.lstrip().startswith("#")]


FORMS = {
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "bom": TEXT.encode("utf-8-sig"),
    "powershell": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": f"\ufeff{TEXT}".encode("utf-16-be"),
    "latin-1-comment": f"# café\n{TEXT}".encode("latin-1"),
    "comments": ("# a \\\n\n" + TEXT.replace("\n", "  # why --pre\n\t\n")).encode(),
    "continued": TEXT.replace(",", "\\\r\n   ,").replace(";", "\\\n ;").encode(),
    "no-last-newline": TEXT.strip().encode(),
    "variable": TEXT.replace("<3", "<${LIMIT}").encode(),
    "spelling": TEXT.replace("alpha[fast]", " Alpha [ FAST ] ").encode(),
    "included": b"-r sub/one.txt\n",
    "included-long": b'--requirement="sub/one.txt"\n',
    "constrained": b"alpha[fast]\nbeta\n-csub/limits.txt\n",
    "harmless-options": f"{TEXT}--only-binary :all:\n--use-feature=truststore\n".encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_saved_form_gives_the_same_lock(run, form, monkeypatch):
    monkeypatch.setenv("LIMIT", "3")
    write(".", {"plain.txt": TEXT, "sub/one.txt": "-r ../plain.txt", "sub/limits.txt": "alpha<3"})
    Path("form.txt").write_bytes(FORMS[form])
    assert run("plain.txt").pins == PINS
    assert body(run("form.txt")) == body(run("plain.txt"))


def test_so_do_stdin_a_url_a_project_and_the_lock_itself(run, index, monkeypatch):
    write(".", {"plain.txt": TEXT, "pyproject.toml": PROJECT})
    write("built", dynamic("app", "1.0", *TEXT.splitlines()))
    expected = body(run("plain.txt"))
    Path("again.txt").write_text(run("plain.txt").out)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode("utf-16"))))
    index.files |= {"/r/top.txt": b"-r inner.txt", "/r/inner.txt": TEXT.encode()}
    for words in (
        ["-"],
        [f"{index.origin}/r/top.txt"],
        ["again.txt"],
        ["pyproject.toml", "--extra", "more.things"],
        ["--extra", "all"],
        ["--group", "dev"],
        ["--group", "pyproject.toml:base"],
        ["built/pyproject.toml"],
    ):
        assert body(run(*words)) == expected, words


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--extra", "nope"], "pyproject.toml has no extra 'nope'"),
        (["--group", "nope"], "it has: base, dev, loop"),
        (["--group", "loop"], "it includes loop"),
        (["plain.txt", "--extra", "all"], "--extra needs a pyproject.toml"),
        (["tools.toml"], "tools.toml has no [project] table"),
        (["bad.toml"], "bad.toml:3: 'a b' is not a requirement"),
    ],
)
def test_project_errors(run, words, message):
    bad = '[project]\ndependencies = [\n"a b"]'
    write(".", {"plain.txt": TEXT, "pyproject.toml": PROJECT, "tools.toml": "", "bad.toml": bad})
    result = run(*words)
    assert (result.code, message in result.err) == (2, True), result.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("alpha=1.0", "pin a version with =="),
        ("pip install alpha", "leave out the command"),
        ("alpha beta", "is not a requirement"),
        ("--upgrade", "--upgrade is not an option"),
        ("--index-url", "needs a value"),
        ("--pre alpha", "a line of its own"),
        ("--hash=sha256:" + "0" * 64, "has no requirement"),
        ("alpha --hash=md5:00", "is not a hash"),
        ("alpha==${UNSET_NAME}", "UNSET_NAME is not set"),
        ("-r missing.txt", "cannot read missing.txt"),
        ("-r requirements.txt", "includes itself"),
        ("hg+https://example.invalid/x", "cannot be locked"),
        ('-f "unclosed', "No closing quotation"),
    ],
)
def test_a_line_that_is_not_understood_is_an_error_with_its_place(run, line, message):
    Path("requirements.txt").write_text(f"beta \\\n  >=1\n{line}\n")
    result = run()
    assert (result.code, result.out) == (2, "")
    assert result.err.startswith("error: requirements.txt:3: ")
    assert message in result.err


def test_includes_are_limited_in_depth_and_in_number():
    write(".", {f"{n}.txt": f"-r {n + 1}.txt\n-r {n + 1}.txt" for n in range(MAX_DEPTH + 1)})
    with pytest.raises(InputError, match="past the limit"):
        read_inputs(["0.txt"])
    Path("30.txt").write_text("alpha")
    with pytest.raises(InputError, match="past the limit"):
        read_inputs(["0.txt"])


def test_index_options_count_wherever_they_stand(run, serve):
    other = serve(Index)
    other.add("delta", "1.0")
    other.add("beta", "2.0rc1")
    for text in (
        f"delta\nbeta\n--extra-index-url={other.url} --pre",
        f"-i http://127.0.0.1:9/\ndelta\nbeta\n-i {other.url}",
        f"delta --index-url {other.url}\nbeta\n--all-releases beta",
    ):
        Path("requirements.txt").write_text(text)
        result = run()
        assert result.pins == {"delta": "1.0", "beta": "2.0rc1"}
        assert f"index-url {other.url}" in result.out


def test_find_links_is_looked_for_beside_its_file(run, index):
    write("deploy", {"in.txt": "--no-index\n-f wheels\nalpha"})
    Path("deploy/wheels").mkdir()
    name = "alpha-1.0-py3-none-any.whl"
    Path("deploy/wheels", name).write_bytes(index.files[f"/files/{name}"])
    assert run("deploy/in.txt").pins == {"alpha": "1.0"}


def test_a_hash_chooses_the_file(run, index):
    digest = index.projects["alpha"][0]["hashes"]["sha256"]
    Path("requirements.txt").write_text(f"alpha \\\n --hash sha256:{digest.upper()}")
    assert run().pins == {"alpha": "1.0"}


def test_an_override_replaces_a_packages_own_pin(run):
    write(".", {"requirements.txt": "alpha[fast]", "fix.txt": "gamma>=3"})
    assert run("--override", "fix.txt").pins["gamma"] == "3.0"


def test_the_later_of_no_binary_and_only_binary_wins():
    write(".", {"in.txt": "--no-binary x\n--only-binary :all:\n--no-binary A_b,c\n--only-binary c"})
    inputs = read_inputs(["in.txt"])
    assert (inputs.named["no-binary"], inputs.named["only-binary"]) == ({"a-b"}, {":all:", "c"})


def test_an_option_without_effect_is_not_dropped_in_silence(run):
    Path("requirements.txt").write_text("beta --config-settings a=b")
    assert "warning: requirements.txt:1: --config-settings is not kept" in run().err


def test_nor_is_an_empty_file(run):
    Path("requirements.txt").touch()
    assert "warning: there is no requirement in requirements.txt" in run().err
