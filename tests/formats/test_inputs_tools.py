"""A project is read as uv or Poetry reads it."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from cudaresolve.files import read_toml
from cudaresolve.inputs import poetry_versions
from tests.installing import HERE, Venv, commit, make_project, needs_git, on_linux, uv
from tests.support import HOST, Index

HEAD = '[project]\nname = "demo"\nversion = "0"\n'


@pytest.fixture
def private(index, serve):
    """The public index has a stranger's newer `utils`, and the private one has ours."""
    index.add("utils", "9.0")
    for name in ("plain", "tool", "more"):
        index.add(name, "1.0")
        index.add(name, "2.0")
    server = serve(Index)
    server.add("utils", "1.0")
    server.add("plain", "0.5")
    return server


@pytest.fixture
def run(cli):
    def run(text, *flags, host=HOST):
        Path("pyproject.toml").write_text(text)
        return cli("lock", "pyproject.toml", "--gpu", "none", "-U", "--json", *host, *flags)

    return run


def versions(result):
    assert result.code == 0, result.err
    return {pin["name"]: pin["version"] for pin in json.loads(result.out)["pins"]}


def as_uv_has_it(*flags):
    """What the real uv locks for the project, as names and versions."""
    done = uv("export", "-p", sys.executable, "--no-emit-project", "--no-hashes", *flags)
    assert done.returncode == 0, done.stderr
    names = re.findall(r"^(?:-e \./(?:\w+/)*|\./(?:\w+/)*)?(\w+)", done.stdout, re.MULTILINE)
    locked = {
        package["name"]: package.get("version") for package in read_toml("uv.lock")["package"]
    }
    return {name: locked[name] for name in names}


INDEX = '[[tool.uv.index]]\nname = "ours"\nurl = "PRIVATE"\n'
BOTH = 'dependencies = ["utils", "plain"]\n'
AS_UV = {
    "explicit": f'{BOTH}{INDEX}explicit = true\n[tool.uv.sources]\nutils = {{ index = "ours" }}',
    "first-index": BOTH + INDEX,
    "best-match": f'{BOTH}[tool.uv]\nindex-strategy = "unsafe-best-match"\n{INDEX}',
    "path": BOTH + '[tool.uv.sources]\nutils = { path = "libs/utils" }',
    "no-sources": BOTH + '[tool.uv]\nno-sources = true\nsources.utils = { path = "libs/utils" }',
    "workspace": 'dependencies = ["app"]\n[tool.uv]\nworkspace.members = ["libs/*"]\n'
    "[tool.uv.sources]\napp = { workspace = true }\nutils = { workspace = true }",
    "constraint": BOTH + '[tool.uv]\nconstraint-dependencies = ["plain<2"]',
    "override": 'dependencies = ["plain>=2"]\n[tool.uv]\noverride-dependencies = ["plain<2"]',
    "exclude": BOTH + '[tool.uv]\nexclude-dependencies = ["plain"]',
    "dev": BOTH + '[dependency-groups]\ndev = ["tool"]\ndocs = ["more"]\n[tool.uv]',
    "older-dev": BOTH + '[tool.uv]\ndev-dependencies = ["tool"]',
    "groups": BOTH + '[dependency-groups]\ndev = ["tool"]\ndocs = ["more"]\n'
    '[tool.uv]\ndefault-groups = ["docs"]',
    "cut-off": 'dependencies = ["plain"]\n[tool.uv]\nexclude-newer = "2 days"',
}


@pytest.mark.parametrize("case", AS_UV)
def test_the_lock_is_what_uv_itself_takes(index, private, run, case):
    make_project("libs/utils", "utils", "0.1", requires=["more"])
    make_project("libs/app", "app", "0.2", requires=["utils"])
    index.add("plain", "3.0", uploaded="2999-01-01T00:00:00Z")
    ours = versions(run(HEAD + AS_UV[case].replace("PRIVATE", private.url)))
    assert ours == as_uv_has_it()


@on_linux
@pytest.mark.parametrize("case", ["explicit", "first-index", "workspace"])
def test_pip_installs_such_a_lock_from_the_same_sources(private, run, case):
    make_project("libs/utils", "utils", "0.1", requires=["more"])
    make_project("libs/app", "app", "0.2", requires=["utils"])
    ours = versions(run(HEAD + AS_UV[case].replace("PRIVATE", private.url), host=HERE))
    venv = Venv("pip")
    for command in re.findall("install: pip install (.*)", Path("requirements.lock").read_text()):
        installed = venv.install(*shlex.split(command))
    assert installed == ours


def test_a_source_holds_under_its_marker_and_its_extra(private, run):
    text = f"""{HEAD}{BOTH}optional-dependencies.own = ["plain"]
[tool.uv.sources]
utils = [{{ index = "ours", marker = "sys_platform == 'linux'" }}]
plain = [{{ index = "ours", extra = "own" }}]
{INDEX.replace("PRIVATE", private.url)}explicit = true
"""
    assert versions(run(text)) == {"utils": "1.0", "plain": "0.5"}
    assert private.origin in Path("requirements.lock").read_text()
    mac = ("--python-version", "3.11", "--platform", "macos-arm64")
    assert versions(run(text, "--extra", "own", host=mac)) == {"utils": "9.0", "plain": "0.5"}


def test_a_member_has_its_roots_sources_and_a_root_has_its_members(private, run, cli, monkeypatch):
    make_project("libs/app", "app", requires=["utils"])
    root = '[tool.uv]\nworkspace.members = ["libs/*"]\nsources.utils = { index = "ours" }\n'
    root += INDEX.replace("PRIVATE", private.url) + "explicit = true\n"
    assert versions(run(root)) == {"app": "1.0", "utils": "1.0"}
    monkeypatch.chdir("libs/app")
    assert versions(cli("lock", "pyproject.toml", "--gpu", "none", "--json", *HOST)) == {
        "utils": "1.0"
    }


def test_a_folder_that_is_no_package_gives_only_its_requirements(private, run):
    Path("utils").mkdir()
    inner = '[project]\nname = "utils"\nversion = "1"\ndependencies = ["more"]\n'
    Path("utils/pyproject.toml").write_text(inner + "[tool.uv]\npackage = false\n")
    text = HEAD + BOTH + '[tool.uv.sources]\nutils = { path = "utils" }'
    assert versions(run(text)) == {"more": "2.0", "plain": "2.0"}


@needs_git
@pytest.mark.parametrize(
    "text",
    [
        HEAD + 'dependencies = ["utils"]\n[tool.uv.sources]\nutils = SOURCE',
        "[tool.poetry.dependencies]\nutils = SOURCE",
    ],
)
def test_a_repository_is_taken_at_its_revision(private, run, text):
    make_project("../repository/inner", "utils", "0.1")
    first = commit("../repository")
    make_project("../repository/inner", "utils", "0.2")
    commit("../repository")
    url = Path("../repository").resolve().as_uri()
    source = f'{{ git = "{url}", rev = "{first}", subdirectory = "inner" }}'
    assert versions(run(text.replace("SOURCE", source))) == {"utils": "0.1"}


def test_uv_toml_and_uvs_variables_name_indexes(private, run, monkeypatch):
    Path("uv.toml").write_text(f'[[index]]\nurl = "{private.url}"\n')
    assert versions(run(HEAD + BOTH))["utils"] == "1.0"
    Path("uv.toml").write_text("")
    monkeypatch.setenv("UV_INDEX", private.url)
    assert versions(run(HEAD + BOTH))["utils"] == "1.0"


def test_an_indexs_login_comes_from_uvs_variables(private, run, monkeypatch):
    private.hooks.append(
        lambda asked: "Authorization" not in asked.headers and not asked.reply(401)
    )
    monkeypatch.setenv("UV_INDEX_OURS_USERNAME", "me")
    monkeypatch.setenv("UV_INDEX_OURS_PASSWORD", "hunter2")
    text = HEAD + AS_UV["explicit"].replace("PRIVATE", private.url)
    assert versions(run(text))["utils"] == "1.0"
    assert "hunter2" not in Path("requirements.lock").read_text()


def test_default_groups_are_the_tools_and_can_be_left_out(private, run):
    text = HEAD + AS_UV["dev"]
    assert "tool" not in versions(run(text, "--no-default-groups"))
    assert "tool" not in versions(run(text.removesuffix("[tool.uv]")))


def test_a_default_group_gives_way_to_one_that_conflicts_with_it(private, run):
    text = HEAD + (
        '[dependency-groups]\nusual = ["plain<2"]\nnew = ["plain>=2"]\n[tool.uv]\n'
        'default-groups = ["usual"]\nconflicts = [[{ group = "usual" }, { group = "new" }]]'
    )
    assert versions(run(text)) == {"plain": "1.0"}
    assert versions(run(text, "--group", "new")) == {"plain": "2.0"}


POETRY = """\
[tool.poetry]
package-mode = false
[tool.poetry.dependencies]
python = "^3.10"
utils = { version = "*", source = "ours" }
plain = [{ version = "^1", python = "<3.12" }, { version = "^2", python = ">=3.12" }]
more = { version = "~1.0", optional = true }
absent = { version = "1", platform = "win32" }
[tool.poetry.extras]
all = ["more"]
[tool.poetry.group.dev.dependencies]
tool = "1.0"
[tool.poetry.group.docs]
optional = true
dependencies = { more = ">=2" }
[[tool.poetry.source]]
name = "ours"
url = "PRIVATE"
priority = "explicit"
"""


def test_poetrys_tables_are_read_with_no_build(private, run):
    text, usual = POETRY.replace("PRIVATE", private.url), {"utils": "1.0", "plain": "1.0"}
    assert versions(run(text)) == usual | {"tool": "1.0"}
    assert versions(run(text, "--no-default-groups", "--extra", "all")) == usual | {"more": "1.0"}
    assert versions(run(text, "--group", "docs"))["more"] == "2.0"


def test_poetrys_supplemental_source_has_only_what_the_others_lack(index, private, run):
    private.add("tool", "3.0")
    private.add("rare", "1.0")
    text = '[tool.poetry.dependencies]\ntool = "*"\nrare = "*"\n'
    for name, url in (("primary", index.url), ("supplemental", private.url)):
        text += f'[[tool.poetry.source]]\nname = "{name}"\nurl = "{url}"\npriority = "{name}"\n'
    assert versions(run(text)) == {"tool": "2.0", "rare": "1.0"}
    assert versions(run(text.replace('y = "supplemental"', 'y = "primary"')))["tool"] == "3.0"


def test_poetrys_table_adds_sources_to_the_standard_one(private, run):
    source = POETRY[POETRY.index("[[") :].replace("PRIVATE", private.url)
    text = HEAD + BOTH + '[tool.poetry.dependencies]\nutils = { source = "ours" }\n' + source
    assert versions(run(text)) == {"utils": "1.0", "plain": "2.0"}
    moved = '[build-system]\nbuild-backend = "hatchling.build"\n'
    assert versions(run(text + moved))["utils"] == "9.0"


@pytest.mark.parametrize(
    ("text", "standard"),
    [
        ("^1.2.3", ">=1.2.3,<2"),
        ("^0.2.3", ">=0.2.3,<0.3"),
        ("^0.0.3", ">=0.0.3,<0.0.4"),
        ("^0.0", ">=0.0,<0.1"),
        ("^0", ">=0,<1"),
        ("^21.7b0", ">=21.7b0,<22"),
        ("~1.2.3", ">=1.2.3,<1.3"),
        ("~1", ">=1,<2"),
        ("1.2.x", "==1.2.*"),
        ("1.9.0+cu111", "==1.9.0+cu111"),
        (">= 1.2 < 1.5, != 1.3", ">=1.2,<1.5,!=1.3"),
        ("*", ""),
    ],
)
def test_poetrys_versions(text, standard):
    assert poetry_versions.ranges(text) == [standard]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[tool.uv]\nresolution = "least"', "resolution is one of highest, lowest"),
        ('[[tool.uv.dependency-metadata]]\nversion = "1"', "needs that package's name"),
        ('[tool.uv]\nexclude-newer = "soon"', "exclude-newer takes a date"),
        ('[tool.uv.sources]\nutils = { index = "no" }', "the index 'no', which is not there"),
        ('[tool.uv.sources]\nutils = { path = "no" }', "/no does not exist"),
        ("[tool.uv.sources]\nutils = { workspace = true }", "not a member of the workspace"),
        ("[tool.uv.sources]\nutils = {}", "needs exactly one of"),
        ("[tool.uv.sources]\nutils = 1", "must be a table"),
        ('[tool.poetry.dependencies]\nutils = "^x"', "versions of utils cannot be read"),
        ('[tool.poetry.dependencies]\nutils = { source = "no" }', "no source named 'no'"),
        ('requires-python = ">=3.12"', "requires Python >=3.12, but the target has 3.11"),
    ],
)
def test_what_cannot_be_followed_is_an_error(private, run, text, message):
    result = run(HEAD + BOTH + text)
    assert (result.code, message in result.err) == (2, True), result.err


def test_the_project_chooses_the_python(private, run):
    def python(text, *flags):
        assert run(text, *flags, host=()).code == 0
        return re.search(r"Python (\d+\.\d+)", Path("requirements.lock").read_text())[1]

    assert python(HEAD + BOTH + 'requires-python = "<3.10"') == "3.9"
    assert python('[tool.poetry.dependencies]\npython = "~3.8"\nplain = "*"') == "3.8"
    Path(".python-version").write_text("# Ours.\ncpython-3.13\n")
    assert python(HEAD + BOTH) == "3.13"
    assert python(HEAD + BOTH, "--python-version", "3.12") == "3.12"
