"""Whatever our own parsers are given, they end in a result or in a `CudaResolveError`."""

import copy
import os
import struct
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import pytest
import tomli_w
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement

from cudaresolve.binaries import fatbin
from cudaresolve.binaries.contents import ContentsReader
from cudaresolve.cache import Cache
from cudaresolve.conda.environment import read_environment
from cudaresolve.data import parse_toml
from cudaresolve.errors import CudaResolveError
from cudaresolve.index.pages import Pages
from cudaresolve.index.settings import as_url
from cudaresolve.index.sources import SimpleIndex
from cudaresolve.inputs.reading import read_inputs
from cudaresolve.locks.locked import Installation
from cudaresolve.locks.pins import read_lock
from cudaresolve.net.credentials import VARIABLE, Credentials, Login, bare, inert, masked
from cudaresolve.net.http import Client
from cudaresolve.net.settings import NetworkSettings
from cudaresolve.target.gpus import known_gpus, parse_gpu
from cudaresolve.target.host import Host
from tests.support import Server, binary

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("PROPERTY_EXAMPLES", "100")),
    suppress_health_check=list(HealthCheck),
)
HERE = Installation(Host((3, 11), "linux-x86_64", (2, 35)).markers)
DIGEST = "a" * 64
WHEEL = "https://files.example/tool-1.0-py3-none-any.whl"


def spliced(*pieces, most=10):
    """Text that is made of these pieces, with a few characters of any kind among them."""
    piece = st.sampled_from(pieces)
    return st.lists(st.one_of(piece, piece, piece, st.text(max_size=2)), max_size=most).map("".join)


def edited(samples, pieces):
    """One of some valid texts, with a stretch of it replaced."""

    def edit(text, start, length, new):
        start %= len(text) + 1
        return text[:start] + new + text[start + length :]

    numbers = st.integers(0, 1000), st.integers(0, 12)
    return st.builds(edit, st.sampled_from(samples), *numbers, spliced(*pieces, most=3))


WORDS = [
    *("tool", "==", "~=", "===", ">=", "1.0", "*", "+cu1", "[", "]", "(", ",", " ", " ; ", "\n"),
    *(
        "\\\n",
        "#",
        "'",
        '"',
        "\0",
        " @ ",
        "https://",
        "http://[",
        "file:",
        "git+",
        "./",
        "~",
        "%00",
    ),
    *("-e ", "-r ", "-c ", "-i ", "-f ", "--hash=", "${", "}", "${HOME}", "#egg=", ".whl", "extra"),
]
LINES = [
    'tool[a,b]>=1.0,<2 ; python_version >= "3.8" and extra == "x"',
    f"tool==1.0 \\\n    --hash=sha256:{DIGEST}\n    # via -r requirements.in",
    f"tool @ {WHEEL}#sha256={DIGEST}",
    "-e git+https://git.example/tool.git@main#egg=tool&subdirectory=a",
    "./wheels/tool-1.0-py3-none-any.whl[a]",
    "-r file:///absent/more.txt",
    "--extra-index-url https://me:pw@index.example/simple -f wheels --no-binary :all:",
    "# cudaresolve lock, format 1\n# also: -e ./mine\n# build: tool==1.0\ntool==1.0",
]
requirement_files = spliced(*WORDS) | edited(LINES, WORDS)


@seeded
@given(requirement_files)
def test_requirement_lines(text):
    Path("r.txt").write_text(text, "utf-8")
    with suppress(CudaResolveError):
        for line in read_inputs(["r.txt"]).requirements:
            assert line.requirement.url or Requirement(str(line.requirement)) == line.requirement


@seeded
@given(requirement_files)
def test_locks_in_the_requirements_format(text):
    with suppress(CudaResolveError):
        assert set(read_lock("a.txt", HERE, text).pins) <= set(read_lock("a.txt", None, text).pins)


LOCKS = {
    "pylock.toml": f"""
lock-version = "1.0"
created-by = "x"
requires-python = ">=3.9"
environments = ["sys_platform == 'linux'"]
default-groups = ["dev"]
[[packages]]
name = "tool"
version = "1.0"
marker = "'dev' in dependency_groups"
wheels = [{{ url = "{WHEEL}", size = 1, hashes = {{ sha256 = "{DIGEST}" }} }}]
tool = {{ cudaresolve = {{ via = ["-r a.txt"] }} }}
[[packages]]
name = "mine"
vcs = {{ type = "git", url = "https://git.example/a", commit-id = "abc", subdirectory = "a" }}
""",
    "uv.lock": f"""
version = 1
requires-python = ">=3.9"
supported-markers = ["sys_platform == 'linux'"]
manifest = {{ members = ["mine"] }}
[[package]]
name = "mine"
source = {{ editable = "." }}
dependencies = [{{ name = "tool", extra = ["a"], marker = "os_name == 'posix'" }}]
dev-dependencies = {{ dev = [{{ name = "other", version = "2" }}] }}
[[package]]
name = "tool"
version = "1.0"
source = {{ registry = "https://index.example/simple" }}
resolution-markers = ["os_name == 'posix'"]
wheels = [{{ url = "{WHEEL}", size = 1, hash = "sha256:{DIGEST}" }}]
[[package]]
name = "other"
version = "2"
source = {{ git = "https://git.example/a?subdirectory=a#abc" }}
""",
    "poetry.lock": f"""
metadata = {{ content-hash = "x", python-versions = "^3.9" }}
extras = {{ a = ["other"] }}
[[package]]
name = "tool"
version = "1.0"
files = [{{ file = "tool-1.0.tar.gz", hash = "sha256:{DIGEST}" }}]
dependencies = {{ other = {{ version = "*", markers = "os_name == 'posix'" }} }}
source = {{ type = "legacy", url = "https://index.example/simple" }}
[[package]]
name = "other"
version = "2"
markers = {{ main = "os_name == 'posix'" }}
""",
}
ODD_VALUES = [None, "", "x", "\0", "http://[", "os_name ~= 'a'", 0, 1.5, True, [], [[]], [1], {}]


def slots(value):
    """Each table or list within a value, with each of its keys."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


@pytest.mark.parametrize("name", LOCKS)
@seeded
@given(st.integers(0, 1000), st.sampled_from(ODD_VALUES))
def test_locks_in_toml(name, place, value):
    assert len(read_lock(name, HERE, LOCKS[name]).pins) == 2
    table = parse_toml(LOCKS[name])
    every = list(slots(table))
    holder, key = every[place % len(every)]
    if value is None:
        del holder[key]
    else:
        holder[key] = copy.deepcopy(value)
    with suppress(CudaResolveError):
        lock = read_lock(name, HERE, tomli_w.dumps(table))
        texts = [text for pin in lock.pins for text in (pin.name, pin.url, pin.index_url)]
        assert all(isinstance(text, str | None) for text in [*texts, lock.requires_python])


YAML = ["- ", "  ", ": ", "\n", "[", "]", "{", "}", "&a ", "*a", "? ", "::", "=", ">", "pip", "*"]
ENVIRONMENT = "name: a\nchannels: [b]\ndependencies:\n- b::c>=1=h_0\n- pip:\n  - tool==1\n"


@seeded
@given(edited([ENVIRONMENT], YAML))
def test_environment_files(text):
    Path("e.yml").write_text(text, "utf-8")
    with suppress(CudaResolveError):
        assert all(spec.name for spec in read_environment(["e.yml"]).specs)


MARKUP = [
    *("<a href=", "<base href=", '"', ">", "</a>", "<!", "<![", "<?", "-->", "&#", "&#x110000;"),
    *("http://[", "file:///", "//", "#sha256=", "%", "%0A", "\n", "${HOME}", "me:pw@", "tool-1.0"),
]
PAGE = f"""<base href="/files/"><a href="tool-1.0-py3-none-any.whl#sha256={DIGEST}"
data-requires-python="&gt;=3" data-core-metadata="sha256=1">x</a><a href="{WHEEL}">y</a>"""


@pytest.fixture
def server(serve):
    return serve(Server)


@seeded
@given(spliced(*MARKUP) | edited([PAGE], MARKUP))
def test_a_page_of_links(server, tmp_path, text):
    server.files["/tool/"] = text.encode()
    client, cache = Client(NetworkSettings(keyring=False)), Cache(tmp_path / "cache")
    with suppress(CudaResolveError):
        for release in SimpleIndex(server.origin, Pages(client, cache)).releases("tool"):
            for file in release.files:
                assert file.url.startswith(("http://", "https://"))
                assert file.url.split() == [file.url]
                assert not VARIABLE.search(file.url)
    client.close()
    cache.close()


NAMES = [
    "RTX",
    "A100",
    "4090",
    "Ti",
    "sm_",
    "8",
    ".",
    "0",
    " ",
    "-",
    "(sm_",
    ")",
    "MIG",
    "24Q",
    "²",
]


@seeded
@given(spliced(*NAMES, most=5))
def test_gpu_names(text):
    with suppress(CudaResolveError):
        gpu = parse_gpu(text)
        assert parse_gpu(str(gpu)).arch == gpu.arch


@seeded
@given(st.sampled_from(known_gpus()), st.sampled_from([str.lower, str.upper, "NVIDIA {} ".format]))
def test_a_known_gpu_is_never_taken_for_another_architecture(gpu, spell):
    with suppress(CudaResolveError):
        assert parse_gpu(spell(gpu.name)).arch == gpu.arch


PARTS = ["https://", "git+", "ssh://", "host", ":", "@", "/", "[", "]", "#", "?", "%", "${A}", " "]


@seeded
@given(spliced(*PARTS))
def test_any_address(text):
    credentials = Credentials(use_keyring=False)
    with suppress(CudaResolveError):
        url = credentials.adopt(as_url(text))
        assert isinstance(credentials.login(url), Login | None)


@seeded
@given(spliced(*PARTS, most=3), spliced(*PARTS, most=3))
def test_a_password_is_kept_apart_or_refused(before, after):
    url = f"https://me:{before}SECRET{after}@index.example/simple/"
    assert "SECRET" not in masked(url)
    try:
        said = Credentials(use_keyring=False).adopt(url)
    except CudaResolveError as error:
        said = str(error)
    assert "SECRET" not in said


@seeded
@given(st.text(min_size=1, max_size=8), st.text(max_size=8))
def test_an_escaped_login_comes_back_whole(user, password):
    credentials, plain = Credentials(use_keyring=False), "https://index.example/simple/"
    url = plain.replace("//", f"//{quote(user, safe='')}:{quote(password, safe='')}@")
    assert credentials.adopt(url) == bare(url) == plain
    assert credentials.login(f"{plain}tool/") == Login(user, password)


@seeded
@given(spliced("$", "{", "A", "}", "'", '"', "\\", "\n", "${A}"))
def test_outside_text_names_no_variable_however_it_is_unquoted(text):
    assert not VARIABLE.search(inert(text).translate(dict.fromkeys(b"'\"\\\n")))


def landmarks(data):
    """Where a binary's tables start: its header, its modules, and an ELF file's own tables."""
    found = [0, max(data.find(fatbin.MARKER), 0), max(data.find(b"PE\0\0"), 0)]
    if data.startswith(b"\x7fELF"):
        table, count = struct.unpack_from("<Q12xH", data, 40)
        headers = [table + 64 * number for number in range(count)]
        found += headers + [struct.unpack_from("<Q", data, at + 24)[0] for at in headers]
    return found


numbers = st.sampled_from([b"\0", b"\x01", b"\xff", b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\x7f"])
damage = st.tuples(st.integers(0, 100), st.integers(0, 63), numbers | st.binary(max_size=4))


@pytest.mark.parametrize(
    "name",
    ["extension_cu12.so", "extension_cu13.so", "kernel.fatbin", "sm90a.cubin", "windows.dll"],
)
@seeded
@given(st.lists(damage, max_size=4), st.none() | st.integers(0, 30_000))
def test_a_damaged_binary(name, changes, length):
    data = bytearray(binary(name))
    starts = landmarks(data)
    for number, words, new in changes:
        at = starts[number % len(starts)] + 2 * words
        data[at : at + len(new)] = new
    whole, reader = bytes(data[:length]), ContentsReader()
    with suppress(CudaResolveError):
        reader.add(f"pkg/{name}", iter([whole]), lambda: iter([whole]))
        codes = [c for b in reader.finish().binaries for group in b.modules for c in group.entries]
        assert all(0 <= code.arch < 1000 for code in codes)
