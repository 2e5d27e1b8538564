"""A package comes from where the user meant it to."""

import json
from pathlib import Path

import pytest

from tests.safety.helping import A100, kept_text
from tests.support import Index, Server
from tests.vendors.hosts import Hosts, pins

HTML, JSON = "text/html", "application/json"
SIGN_IN = {
    "form": (b"<html><form><input name=user></form><a href='/help'>Help</a></html>", HTML),
    "script": (b"<html><script src='/app.js'></script></html>", HTML),
    "refresh": (b"<html><meta http-equiv=refresh content='0; url=/sso'></html>", HTML),
    "words": (b"<html><p>Your session has expired.</p></html>", HTML),
    "words that name it": (b"<html><p>Sign in to see acme today</p></html>", HTML),
    "a link alone": (b"<html><a href='/sso'>Sign in</a></html>", HTML),
    "a link to the company": (b"<html><form></form><a href='/acme-corp'>Home</a></html>", HTML),
    "text": (b"Unauthorized", "text/plain"),
    "json": (b'{"error": "login required"}', JSON),
    "another project": (b'{"name": "login", "files": []}', JSON),
}


@pytest.fixture
def private(index, serve):
    """The user's own index has acme 1.0, and the extra one has a stranger's 0.0.1."""
    stranger = serve(Index)
    stranger.add("acme", "0.0.1")
    index.add("acme", "1.0")
    Path("requirements.txt").write_text(f"--extra-index-url {stranger.url}\nacme\n")
    return index


@pytest.mark.parametrize("page", SIGN_IN)
@pytest.mark.parametrize("redirects", [True, False])
def test_a_sign_in_page_is_unfinished_and_is_not_cached(private, serve, cli, page, redirects):
    assert cli("lock", *A100).code == 0
    before, (body, kind) = Path("requirements.lock").read_text(), SIGN_IN[page]
    headers = {"Content-Type": kind, "Cache-Control": "max-age=600"}
    portal = serve(Server)
    portal.hooks.append(lambda handler: handler.reply(200, body, headers) or True)
    moved = {"Location": f"{portal.origin}/login?next=/simple/acme/"}
    redirect = [lambda handler: handler.reply(302, headers=moved) or True]
    private.hooks += redirect if redirects else portal.hooks
    result = cli("lock", "-U", *A100)
    assert result.code == 3, result.err
    assert Path("requirements.lock").read_text() == before
    private.hooks.clear()
    for flags in (["--offline"], []):
        assert cli("lock", "-o", "-", *flags, *A100).pins == {"acme": "1.0"}


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"<html><body></body></html>",
        b"<html><head><title>Links for acme</title></head><h1>Links for acme</h1></html>",
        b"<html><title>root/pypi: links for acme</title><h1>root/pypi: links for acme</h1></html>",
        b"<html><title>Index of /simple/acme/</title><a href='../'>../</a></html>",
        b"<html><h1>acme</h1></html>",
        b"<html><a href='acme-1.0-py2.7.egg'>acme-1.0-py2.7.egg</a></html>",
    ],
)
def test_a_project_with_no_files_is_no_sign_in_page(private, cli, body):
    del private.projects["acme"]
    private.files["/simple/acme/"] = body
    assert cli("lock", "-o", "-", *A100).pins == {"acme": "0.0.1"}


@pytest.mark.parametrize("pep658", [True, False])
def test_a_sign_in_page_in_place_of_a_file(private, cli, pep658):
    def sign_in(handler):
        if handler.path.startswith("/files/"):
            handler.reply(200, SIGN_IN["form"][0], {"Content-Type": HTML})
        return handler.path.startswith("/files/")

    private.pep658 = pep658
    private.hooks.append(sign_in)
    result = cli("lock", "-o", "-", *A100)
    assert (result.code, result.pins) == (3, {}), result.err
    private.hooks.clear()
    assert cli("lock", "-o", "-", *A100).pins == {"acme": "1.0"}


def test_a_sign_in_page_in_place_of_a_page_of_links(index, serve, lock, tmp_path):
    index.add("acme", "0.0.1")
    links = serve(Server)
    links.files["/wheels/"] = SIGN_IN["form"][0]
    assert lock("acme", "-f", f"{links.origin}/wheels/").code == 3
    assert "/help" not in kept_text(tmp_path)


def test_a_third_partys_builds_are_used_only_on_request(index, serve, lock, monkeypatch):
    hosts = serve(Hosts)
    monkeypatch.delenv("CUDARESOLVE_NO_VENDOR_INDEXES")
    monkeypatch.setenv("CUDARESOLVE_MIRROR", f"all={hosts.origin}")
    index.add_torch("2.99.0", 12)
    hosts.add_torch("2.99.0", "cu128")
    version, files = "2.8.3+cu.12.8.torch.2.99", {"flash_attn/_C.so": "extension_cu12.so"}
    hosts.add("astral/cu128", "flash-attn", version, files, requires=["torch"])
    assert lock("torch flash-attn").code != 0
    assert not hosts.paths("/astral")
    asked = lock("torch flash-attn", "--third-party", "astral")
    assert pins(asked)["flash-attn"] == version
    assert "a third party's rebuild, from the astral index" in asked.err


HEAD = '[project]\nname = "mine"\nversion = "1"\n'
UV_TIE = (
    '[tool.uv.sources]\nacme = { index = "ours" }\n'
    '[[tool.uv.index]]\nname = "ours"\nurl = "OURS"\nexplicit = true\n'
)
POETRY_TIE = (
    '[tool.poetry.dependencies]\napp = "*"\n[tool.poetry.group.docs]\noptional = true\n'
    'dependencies.acme = { source = "ours" }\n'
    '[[tool.poetry.source]]\nname = "ours"\nurl = "OURS"\npriority = "explicit"\n'
)
DECLARED = '[[tool.cudaresolve.sources]]\nname = "ours"\nurl = "OURS"\nprojects = ["%s"]\n'
WHEEL = "OURS../files/acme-1.0-py3-none-any.whl"
GIVEN_A_SOURCE = {
    "--index-url on its line": ("acme --index-url OURS", ""),
    "--extra-index-url on its line": ("acme --extra-index-url OURS", ""),
    "--find-links on its line": ("acme -f OURSacme/", ""),
    "a source that lists it": ("app", DECLARED % "acme"),
    "a source whose wildcard matches it": ("app", DECLARED % "a*"),
    "uv's, and only a package requires it": ("", f'{HEAD}dependencies = ["app"]\n{UV_TIE}'),
    "uv's, for a folder": ("-e .", f'{HEAD}dependencies = ["acme"]\n{UV_TIE}'),
    "uv's URL, in another extra": (
        "",
        f'{HEAD}dependencies = ["app"]\noptional-dependencies.dev = ["acme"]\n'
        f'[tool.uv.sources]\nacme = {{ url = "{WHEEL}" }}',
    ),
    "Poetry's, in an optional group": ("", POETRY_TIE),
}


@pytest.fixture(params=GIVEN_A_SOURCE)
def ours(request, index, serve):
    """It has acme 1.0, and the public index has a stranger's 9.0."""
    index.add("acme", "9.0")
    index.add("app", "1.0", requires=["acme"])
    server = serve(Index)
    server.add("acme", "1.0")
    names = ("requirements.txt", "pyproject.toml")
    for name, text in zip(names, GIVEN_A_SOURCE[request.param], strict=True):
        if text:
            text = text.replace("OURS../", f"{server.origin}/").replace("OURS", server.url)
            Path(name).write_text(text)
    return server


def test_a_source_that_is_given_for_a_project_is_its_only_one(ours, cli):
    named = "requirements.txt" if Path("requirements.txt").exists() else "pyproject.toml"
    result = cli("lock", named, "--json", *A100)
    assert result.code == 0, result.err
    assert {pin["name"]: pin["version"] for pin in json.loads(result.out)["pins"]}["acme"] == "1.0"


def test_and_no_other_stands_in_while_it_is_down(ours, cli, monkeypatch):
    monkeypatch.setenv("PIP_RETRIES", "0")
    ours.hooks.append(lambda handler: handler.reply(503) or True)
    named = "requirements.txt" if Path("requirements.txt").exists() else "pyproject.toml"
    assert cli("lock", named, *A100).code == 3


def test_a_page_of_links_on_a_line_may_be_there_for_what_that_requires(index, serve, lock):
    index.add("jaxy", "1.0", requires=["jaxylib"])
    links = serve(Index)
    links.add("jaxylib", "1.0")
    assert lock([f"jaxy -f {links.url}jaxylib/"]).pins == {"jaxy": "1.0", "jaxylib": "1.0"}
    assert lock([f"jaxy --index-url {links.url}"]).code == 1
