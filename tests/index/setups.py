"""Set-ups under which pip, uv or Poetry gives an answer, each with that answer.

Every function prepares the working folder, the environment and loopback servers in `w`.
"""

import gzip
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from tests.index.making import require_login, write
from tests.index.servers import Proxy, devpi, unused_port, with_tls
from tests.installing import add_sdist, make_project
from tests.support import Index, make_wheel

REFUSED = None
OURS, THEIRS, PUBLIC = {"utils": "1.0"}, {"utils": "2.0"}, {"utils": "9.0"}
HEAD = '[project]\nname = "demo"\nversion = "0"\nrequires-python = ">=3.10"\n'
NEEDS = 'dependencies = ["utils"]\n'


class Setup(NamedTuple):
    tool: str
    prepare: object
    answer: dict | None
    flags: tuple = ()


class World:
    """The public index has utils 9.0, `ours` has 1.0 and `theirs` has 2.0."""

    def __init__(self, public, serve, monkeypatch, stack):
        self.public, self.ours, self.theirs = public, serve(Index), serve(Index)
        self.serve, self.stack, self.monkeypatch = serve, stack, monkeypatch
        for index, version in ((public, "9.0"), (self.ours, "1.0"), (self.theirs, "2.0")):
            index.add("utils", version)
        public.add("app", "1.0", requires=["utils"])
        self.require("utils")

    def set(self, **variables):
        for name, value in variables.items():
            self.monkeypatch.setenv(name, self.filled(value))

    def filled(self, text):
        text = text.replace("OURS../", f"{self.ours.origin}/")
        return text.replace("OURS", self.ours.url).replace("THEIRS", self.theirs.url)

    def require(self, *lines):
        Path("requirements.txt").write_text(self.filled("\n".join(lines)))

    def project(self, text, head=HEAD):
        Path("pyproject.toml").write_text(self.filled(head + text))

    def wheel(self, folder, version):
        filename, data, _ = make_wheel("utils", version)
        Path(folder).mkdir(exist_ok=True)
        Path(folder, filename).write_bytes(data)
        return f"{folder}/{filename}"


TABLE = {}


def case(tool, answer, *flags):
    def register(prepare):
        TABLE[f"{tool}: {prepare.__name__}"] = Setup(tool, prepare, answer, flags)
        return prepare

    return register


def project(tool, name, text, answer, *flags, **variables):
    """A set-up that is only a pyproject.toml and some variables."""

    def prepare(w):
        w.project(text)
        w.set(**variables)

    TABLE[f"{tool}: {name}"] = Setup(tool, prepare, answer, flags)


def index(name, url, *more):
    return "\n".join(["[[tool.uv.index]]", f'name = "{name}"', f'url = "{url}"', *more, ""])


def _two_authorities(w, variable):
    """The system vouches for one index, and the variable for the other."""
    w.set(SSL_CERT_FILE=with_tls(w.public, "system"), **{variable: with_tls(w.ours, "company")})
    w.set(PIP_INDEX_URL=w.public.url, PIP_EXTRA_INDEX_URL="OURS")
    w.require("app", "utils<2")


@case("pip", OURS | {"app": "1.0"})
def pip_cert_adds_to_the_system(w):
    _two_authorities(w, "PIP_CERT")


@case("pip", OURS | {"app": "1.0"})
def requests_ca_bundle_adds_to_the_system(w):
    _two_authorities(w, "REQUESTS_CA_BUNDLE")


@case("pip", OURS)
def an_authority_in_the_systems_store_alone(w):
    Path("store").mkdir()
    shutil.copy(with_tls(w.ours, "company"), "store/company.pem")
    w.rehash("store")
    w.set(SSL_CERT_DIR=str(Path("store").absolute()), PIP_INDEX_URL="OURS")


@case("pip", REFUSED)
def an_unknown_authority(w):
    with_tls(w.ours, "company")
    w.set(PIP_INDEX_URL="OURS")


@case("pip", OURS)
def a_trusted_host_with_its_port(w):
    with_tls(w.ours, "company")
    w.set(PIP_INDEX_URL="OURS", PIP_TRUSTED_HOST=w.ours.origin.removeprefix("http://"))


@case("pip", PUBLIC)
def a_range_in_no_proxy(w):
    w.set(HTTP_PROXY=f"http://127.0.0.1:{unused_port()}", NO_PROXY="127.0.0.0/8")


@case("pip", REFUSED)
def a_proxy_that_is_down(w):
    w.set(HTTP_PROXY=f"http://127.0.0.1:{unused_port()}")


def _through(w, variable, scheme):
    proxy = w.serve(Proxy)
    w.set(PIP_CERT=with_tls(w.ours, "company"), PIP_INDEX_URL="OURS")
    w.set(**{variable: f"{scheme}://{proxy.address}"})
    w.witness = proxy.ports


@case("pip", OURS)
def a_socks_proxy(w):
    _through(w, "ALL_PROXY", "socks5h")


@case("pip", OURS)
def a_tunnel(w):
    _through(w, "HTTPS_PROXY", "http")


@case("pip", OURS)
def pips_own_proxy_outranks_no_proxy(w):
    _through(w, "PIP_PROXY", "http")
    w.set(NO_PROXY="127.0.0.1")


@case("pip", {"jetson": "1.0", "jet-dep": "2.0+cu126", "utils": "9.0"})
def a_real_devpi_at_its_short_url(w):
    first = make_wheel("jetson", "1.0", requires=["jet-dep", "utils"])
    url = w.stack.enter_context(devpi("../devpi", [first, make_wheel("jet-dep", "2.0+cu126")]))
    w.set(PIP_INDEX_URL=url, PIP_EXTRA_INDEX_URL=w.public.url)
    w.require("jetson")


@case("pip", OURS)
def a_cookie_from_a_sign_on_redirect(w):
    def sign_on(handler):
        if "pass=1" in handler.headers.get("Cookie", ""):
            return False
        handler.reply(302, headers={"Location": handler.path, "Set-Cookie": "pass=1; Path=/"})
        return True

    w.ours.hooks.append(sign_on)
    w.set(PIP_INDEX_URL="OURS")


@case("pip", OURS)
def a_login_that_follows_a_redirect_on_its_server(w):
    def move(handler):
        if handler.path.startswith("/old/"):
            handler.reply(301, headers={"Location": handler.path.replace("/old/", "/simple/")})
        return handler.path.startswith("/old/")

    w.ours.hooks.append(move)
    require_login(w.ours, "me", "word")
    w.set(PIP_INDEX_URL=w.ours.origin.replace("://", "://me:word@") + "/old/")


@case("pip", OURS)
def the_environments_own_pip_conf(w):
    w.set(PIP_INDEX_URL="")
    write("../config/pip", {"pip.conf": f"[install]\nindex-url = {w.public.url}\n"})
    write(".", {"plain.conf": "[install]\nextra-index-url =\nfind-links =\n"})
    w.set(PIP_CONFIG_FILE="plain.conf")
    w.environment().joinpath("pip.conf").write_text(f"[install]\nindex-url = {w.ours.url}\n")


@case("pip", {"utils": "10.0"})
def find_links_to_one_wheel(w):
    w.require(f"-f {w.wheel('wheels', '10.0')}", "utils")


@case("pip", OURS)
def find_links_to_one_wheel_on_a_server(w):
    w.require(f"-f {w.ours.origin}/files/{w.ours.projects['utils'][0]['filename']}", "utils<2")


@case("pip", {"utils": "10.0"})
def find_links_to_a_folder_whose_page_is_out_of_date(w):
    w.wheel("wheels", "10.0")
    write("wheels", {"index.html": "<html></html>"})
    w.require("-f wheels", "utils")


@case("pip", {"source": "1.0"})
def an_sdist_that_is_labelled_as_gzip_encoded(w):
    path = f"/files/{add_sdist(w.public, 'source')['filename']}"

    def labelled(handler):
        if handler.path == path:
            handler.reply(200, w.public.files[path], {"Content-Encoding": "gzip"})
        return handler.path == path

    w.public.hooks.append(labelled)
    w.require("source")


@case("pip", PUBLIC)
def a_page_that_really_is_gzip_encoded(w):
    def packed(handler):
        if handler.path.startswith("/simple/"):
            body, kind = w.public.lookup(handler.path, handler.headers)
            headers = {"Content-Encoding": "gzip", "Content-Type": kind}
            handler.reply(200, gzip.compress(body), headers)
        return handler.path.startswith("/simple/")

    w.public.hooks.append(packed)


@case("pip", PUBLIC)
def a_retired_extra_index(w):
    server = f"127.0.0.1:{unused_port()}"
    w.retire(server)
    w.set(PIP_EXTRA_INDEX_URL=f"http://{server}/")


@case("uv", REFUSED)
def a_dead_extra_index(w):
    w.project(NEEDS + index("gone", f"http://127.0.0.1:{unused_port()}/"))


EXPLICIT, FLAT = "explicit = true", 'format = "flat"'
TIED = f'[tool.uv.sources]\nutils = {{ index = "ours" }}\n{index("ours", "OURS", EXPLICIT)}'
BOTH = index("ours", "OURS") + index("theirs", "THEIRS")
BY_EXTRA = 'optional-dependencies = { cu13 = ["utils"], cpu = ["utils"] }\n' + TIED.replace(
    '"ours" }', '"ours", marker = "extra == \'cu13\'" }'
)
project("uv", "a source under an extra's marker", BY_EXTRA, OURS, "--extra", "cu13")
project("uv", "such a source holds for the other extras too", BY_EXTRA, OURS, "--extra", "cpu")
project(
    "uv",
    "a source for an extra that another extra gathers",
    'optional-dependencies = { gpu = ["utils"], all = ["demo[gpu]"] }\n'
    + TIED.replace('"ours" }', '"ours", extra = "gpu" }'),
    OURS,
    *("--extra", "all"),
)
project(
    "uv",
    "a requirement under an extra's marker",
    "dependencies = [\"utils; extra == 'gpu'\"]\noptional-dependencies.gpu = []\n[tool.uv]\n",
    PUBLIC,
    *("--extra", "gpu"),
)
project(
    "uv",
    "a source for an extra that conflicts with none",
    f'{NEEDS}optional-dependencies.gpu = ["utils"]\n'
    + TIED.replace('"ours" }', '"ours", extra = "gpu" }'),
    OURS,
)
project(
    "uv",
    "a source for an extra that is locked apart",
    f'{NEEDS}optional-dependencies = {{ gpu = ["utils"], cpu = [] }}\n'
    '[tool.uv]\nconflicts = [[{ extra = "gpu" }, { extra = "cpu" }]]\n'
    + TIED.replace('"ours" }', '"ours", extra = "gpu" }'),
    PUBLIC,
    *("--extra", "cpu"),
)
project(
    "uv",
    "a marker straight after a URL",
    "dependencies = [\"utils @ OURS../files/utils-1.0-py3-none-any.whl; os_name == 'nt'\"]",
    {},
)
project("uv", "a named index in UV_INDEX", NEEDS + TIED, THEIRS, UV_INDEX="ours=THEIRS")
project("uv", "UV_INDEX with a name alone", NEEDS + BOTH, THEIRS, UV_INDEX="theirs")
project("uv", "several URLs in UV_INDEX", NEEDS + "[tool.uv]", THEIRS, UV_INDEX="THEIRS b=OURS")
project("uv", "several extra URLs", NEEDS + "[tool.uv]", OURS, UV_EXTRA_INDEX_URL="OURS THEIRS")
project("uv", "extra URLs come last", NEEDS + BOTH, OURS, UV_EXTRA_INDEX_URL="THEIRS")
project("uv", "UV_INDEX_STRATEGY", NEEDS + BOTH, PUBLIC, UV_INDEX_STRATEGY="unsafe-best-match")
project("uv", "UV_NO_SOURCES", NEEDS + TIED, PUBLIC, UV_NO_SOURCES="1")
project("uv", "UV_NO_CONFIG", NEEDS + BOTH, PUBLIC, UV_NO_CONFIG="1")
project("uv", "the first index alone", 'dependencies = ["utils>1"]\n' + BOTH, REFUSED)
BEST_MATCH = 'index-strategy = "unsafe-best-match"\n' + BOTH
FIRST_MATCH = '[tool.uv]\nindex-strategy = "unsafe-first-match"\n' + BOTH
project("uv", "unsafe-first-match", NEEDS + FIRST_MATCH, OURS)
project("uv", "unsafe-first-match goes on", 'dependencies = ["utils>1"]\n' + FIRST_MATCH, THEIRS)
project(
    "uv",
    "the lowest versions",
    f'{NEEDS}[tool.uv]\nresolution = "lowest-direct"\n{BEST_MATCH}',
    OURS,
)
APP = 'dependencies = ["app"]\n[tool.uv]\n'
FOR_APP = '[{ package = { name = "app" }, dependencies = ["%s"] }]\n'
project(
    "uv",
    "an exclusion for one package",
    f"{APP}exclude-dependencies = {FOR_APP % 'utils'}",
    {"app": "1.0"},
)
project(
    "uv",
    "an override for one package",
    f"{APP}override-dependencies = {FOR_APP % 'utils<2'}{BEST_MATCH}",
    OURS | {"app": "1.0"},
)


@case("uv", {"attn": "2.6.3", "utils": "9.0"})
def dependency_metadata_spares_a_build(w):
    broken = {"pyproject.toml": b"", "PKG-INFO": b"", "setup.py": b"import torch"}
    add_sdist(w.public, "attn", "2.6.3", more=broken)
    w.project(
        'dependencies = ["attn"]\n[[tool.uv.dependency-metadata]]\n'
        'name = "attn"\nrequires-dist = ["utils"]'
    )


@case("uv", {"attn": "2.6.3", "utils": "9.0"})
def dependency_metadata_for_a_folder(w):
    write("attn", {"setup.py": "import torch"})
    entry = '{ name = "attn", version = "2.6.3", requires-dist = ["utils"] }'
    w.project(
        f'dependencies = ["attn"]\n[tool.uv]\ndependency-metadata = [{entry}]\n'
        'sources.attn = { path = "attn" }'
    )


@case("uv", {"app": "1.0"})
def dependency_metadata_corrects_a_wheel(w):
    w.project(APP + 'dependency-metadata = [{ name = "app", version = "1" }]')


@case("uv", {"utils": "0.5"})
def a_flat_index_as_a_source(w):
    w.wheel("flat", "0.5")
    w.project(NEEDS + TIED.replace("OURS", "flat") + FLAT)


@case("uv", {"utils": "0.5"})
def a_flat_page_as_the_first_index(w):
    w.ours.add("utils", "0.5")
    w.ours.files["/flat.html"] = b'<a href="files/utils-0.5-py3-none-any.whl">x</a>'
    w.project(NEEDS + index("flat", f"{w.ours.origin}/flat.html", FLAT) + index("theirs", "THEIRS"))


@case("uv", {"utils": "0.5"})
def find_links_beside_the_first_index(w):
    w.wheel("wheels", "0.5")
    w.project('dependencies = ["utils<1"]\n[tool.uv]\nfind-links = ["wheels"]\n' + BOTH)


def _dated(w, settings):
    for name in ("utils", "app"):
        w.public.add(name, "10.0", uploaded="2026-06-01T00:00:00Z")
    w.project(f'dependencies = ["utils", "app"]\n[tool.uv]\n{settings}')


@case("uv", {"utils": "9.0", "app": "10.0"})
def a_date_for_one_package(w):
    _dated(w, 'exclude-newer-package = { utils = "2026-03-01T00:00:00Z" }')


@case("uv", {"utils": "10.0", "app": "1.0"})
def a_package_that_is_exempt_from_the_date(w):
    _dated(w, 'exclude-newer = "2026-03-01T00:00:00Z"\nexclude-newer-package = { utils = false }')


@case("uv", THEIRS)
def ignore_error_codes(w):
    w.ours.hooks.append(lambda handler: handler.reply(403) or True)
    w.project(NEEDS + index("ours", "OURS", "ignore-error-codes = [403]") + index("b", "THEIRS"))


@case("uv", REFUSED)
def an_error_code_that_is_not_ignored(w):
    w.ours.hooks.append(lambda handler: handler.reply(401) or True)
    w.project(NEEDS + index("ours", "OURS", "ignore-error-codes = [403]") + index("b", "THEIRS"))


@case("uv", REFUSED)
def an_index_that_must_have_a_login(w):
    w.project(NEEDS + index("ours", "OURS", 'authenticate = "always"'))


@case("uv", OURS)
def the_users_own_uv_toml(w):
    write("../config/uv", {"uv.toml": f'[[index]]\nurl = "{w.ours.url}"\n'})
    w.project(NEEDS + "[tool.uv]\n")


@case("uv", {"app": "1.0", "utils": "0.1"})
def a_source_in_another_extra_holds_for_what_a_package_requires(w):
    make_project("utils", "utils", "0.1")
    text = Path("utils/pyproject.toml").read_text()
    write("utils", {"pyproject.toml": text.replace('version = "0.1"', 'dynamic = ["version"]')})
    w.project(
        'dependencies = ["app"]\noptional-dependencies.dev = ["utils"]\n'
        '[tool.uv.sources]\nutils = { path = "utils" }'
    )


POETRY = """\
[tool.poetry]
package-mode = false
source = [{ name = "public", url = "%s", priority = "primary" }]
[tool.poetry.dependencies]
python = ">=3.10"
"""


def poetry(name, entry, answer):
    def prepare(w):
        for version in ("1.5", "2.0", "2.5", "3.1"):
            w.public.add("utils", version)
        w.public.add("cap", "1.0", requires=["utils<3"])
        w.project(f"utils = {entry}\n", POETRY % w.public.url)

    TABLE[f"poetry: {name}"] = Setup("poetry", prepare, answer)


poetry("the last of two ranges", '"^1 || ^3"', {"utils": "3.1"})
poetry("nothing between two ranges", '"^1 || ^3"\ncap = "*"', {"utils": "1.5", "cap": "1.0"})
poetry("a gap of one series", '"<2.5 || >=2.6"\ncap = "*"', {"utils": "2.0", "cap": "1.0"})
poetry("either platform", f'{{ version = "*", platform = "aix || {sys.platform}" }}', PUBLIC)
poetry("neither platform", '{ version = "*", platform = "aix || cygwin" }', {})
poetry("all but one platform", '{ version = "*", platform = "!=aix" }', PUBLIC)
