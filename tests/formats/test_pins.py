from pathlib import Path

import pytest
from packaging.version import Version

from cudaresolve.errors import IncompatibleError, InputError
from cudaresolve.locks.locked import Installation
from cudaresolve.locks.pins import read_lock, read_pins
from cudaresolve.target.host import Host

LINUX = Host((3, 11), "linux-x86_64", (2, 28)).markers
WINDOWS = Host((3, 11), "windows-x86_64").markers
A, B = "a" * 64, "b" * 64


def saved(text, name="some.lock", encoding="utf-8"):
    Path(name).write_text(text, encoding)
    return Path(name)


def chosen(path, markers, extras=(), groups=()):
    lock = read_lock(path, Installation(markers, frozenset(extras), frozenset(groups)))
    return {f"{pin.name}=={pin.version}" for pin in lock.pins}


COMPILED = f"""\
--extra-index-url https://example.invalid/simple

Jinja2==3.1 \\
    --hash=sha256:{A} \\
    --hash=sha256:{B}
    # via torch
colorama==0.4 ; sys_platform == "win32"
    # via demo (pyproject.toml)
torch==2.5.1+cu124
    # via
    #   -r requirements.in
    #   torchvision
loose>=1
kernels @ https://example.invalid/kernels-2.0-py3-none-any.whl#sha256={A}
"""


def test_pip_compile():
    lock = read_lock(saved(COMPILED))
    jinja, colorama, torch, loose, kernels = lock.pins
    assert (jinja.name, jinja.hashes) == ("jinja2", {A, B})
    assert str(colorama.marker) == 'sys_platform == "win32"'
    assert (torch.version, loose.version) == (Version("2.5.1+cu124"), None)
    assert (kernels.version, kernels.hashes) == (Version("2.0"), {A})
    assert lock.roots == {"colorama", "torch"}
    assert lock.index.extra_index_urls == ("https://example.invalid/simple",)


def test_pip_freeze_as_powershell_saves_it():
    assert chosen(saved("a==1\r\nb==2\r\n", encoding="utf-16"), LINUX) == {"a==1", "b==2"}


POETRY_2 = f"""\
[[package]]
name = "Torch"
version = "2.5.1+cu124"
groups = ["main"]
markers = 'extra == "cuda" and extra != "cpu"'
files = [{{file = "torch.whl", hash = "sha256:{A}"}}]
source = {{type = "legacy", url = "https://example.invalid/cu124", reference = "cuda"}}

[[package]]
name = "colorama"
version = "0.4"
groups = ["main", "dev"]
markers = {{main = 'sys_platform == "win32"', dev = 'sys_platform == "darwin"'}}

[[package]]
name = "tqdm"
version = "4"
groups = ["main", "dev"]
markers = {{dev = 'sys_platform == "darwin"'}}

[metadata]
content-hash = "0"
"""
POETRY_1 = """\
[[package]]
name = "torch"
version = "2"
dependencies = {triton = {version = "3", markers = 'platform_system == "Linux"'}, sympy = "*"}

[[package]]
name = "triton"
version = "3"

[[package]]
name = "sympy"
version = "1"

[[package]]
name = "xformers"
version = "1"
optional = true

[extras]
fast = ["xformers"]

[metadata]
content-hash = "0"
"""


def test_poetry_2():
    path = saved(POETRY_2)
    assert chosen(path, LINUX, ["cuda"]) == {"torch==2.5.1+cu124", "tqdm==4"}
    assert chosen(path, WINDOWS, ["cuda", "cpu"]) == {"colorama==0.4", "tqdm==4"}
    torch = read_pins(path)[0]
    assert (torch.hashes, torch.index_url) == ({A}, "https://example.invalid/cu124")


def test_poetry_1_has_its_markers_on_the_edges():
    path = saved(POETRY_1)
    assert chosen(path, LINUX) == {"torch==2", "triton==3", "sympy==1"}
    assert chosen(path, WINDOWS, ["fast"]) == {"torch==2", "sympy==1", "xformers==1"}


UV = f"""\
version = 1

[[package]]
name = "demo"
version = "1"
source = {{editable = "."}}
dependencies = [
  {{name = "torch", version = "1", marker = "sys_platform == 'win32'"}},
  {{name = "torch", version = "2", extra = ["fast"], marker = "sys_platform != 'win32'"}},
]
dev-dependencies = {{docs = [{{name = "tool"}}]}}

[[package]]
name = "torch"
version = "1"
source = {{registry = "https://example.invalid/simple"}}

[[package]]
name = "torch"
version = "2"
source = {{registry = "https://example.invalid/simple"}}
optional-dependencies = {{fast = [{{name = "triton"}}]}}

[[package]]
name = "triton"
version = "3"
source = {{url = "https://example.invalid/triton-3-py3-none-any.whl"}}
wheels = [{{url = "https://example.invalid/triton-3-py3-none-any.whl", hash = "sha256:{A}"}}]

[[package]]
name = "tool"
version = "4"
source = {{git = "https://example.invalid/tool?subdirectory=src&rev=main#{A[:40]}"}}
"""


def test_uv_follows_markers_extras_and_groups():
    path = saved(UV)
    assert chosen(path, LINUX) == {"torch==2", "triton==3"}
    assert chosen(path, WINDOWS, groups=["docs"]) == {"torch==1", "tool==4"}
    assert read_pins(path)[-1].url == f"git+https://example.invalid/tool@{A[:40]}#subdirectory=src"


PYLOCK = f"""\
lock-version = "1.0"
created-by = "test"
environments = ["sys_platform == 'linux'"]
extras = ["gpu"]

[[packages]]
name = "kernels"
version = "1"
marker = "'gpu' in extras"
wheels = [{{path = "wheels/kernels-1-py3-none-any.whl", hashes = {{sha256 = "{A}"}}}}]
"""


def test_pylock():
    path = saved(PYLOCK, "pylock.toml")
    assert (chosen(path, LINUX), chosen(path, LINUX, ["gpu"])) == (set(), {"kernels==1"})
    assert read_pins(path)[0].files[0].url.startswith(Path("wheels").absolute().as_uri())
    with pytest.raises(IncompatibleError, match="does not cover"):
        chosen(path, WINDOWS)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.txt", "a==1\nthis is no pin\n", "a.txt:2"),
        ("pyproject.toml", "[project]\n", "is not a lock"),
        ("uv.lock", "version = 1\n[[package]\n", "not valid TOML"),
        ("uv.lock", "version = 1\n[[package]]\nname = 'a'\n", "it lacks 'source'"),
        ("uv.lock", "version = 2\n", "of version 2"),
        ("pylock.toml", "lock-version = '1.0'\n", "not a valid pylock.toml"),
        ("poetry.lock", POETRY_1.replace('"3"', '"x"'), "is damaged"),
    ],
)
def test_a_bad_file_is_named(name, text, words):
    with pytest.raises(InputError, match=words):
        read_pins(saved(text, name))


def test_a_missing_file():
    with pytest.raises(InputError, match="cannot read"):
        read_pins(Path("absent.lock"))
