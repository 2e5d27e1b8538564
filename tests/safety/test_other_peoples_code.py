"""No package's code runs against the user's word."""

import random
import sys
import venv
import zipfile
from itertools import product
from pathlib import Path

import pytest

from tests.index.making import add_sdist, dynamic, pkg_info, static, write
from tests.safety.helping import A100, T4, add_broken_pin
from tests.support import Server, make_wheel


@pytest.fixture
def ran(tmp_path):
    """The file that a build leaves behind."""
    return tmp_path / "ran"


def add_source(index, ran, name="tool", version="2.0", **project):
    action = f"open({str(ran)!r}, 'w').close()"
    return add_sdist(index, name, version, dynamic(name, version, action=action, **project))


@pytest.fixture(params=["variable", "global", "install"])
def tell_pip(request, monkeypatch, tmp_path):
    def tell(key, value):
        if request.param == "variable":
            monkeypatch.setenv(f"PIP_{key.upper().replace('-', '_')}", value)
        else:
            (tmp_path / "pip.conf").write_text(f"[{request.param}]\n{key} = {value}\n")
            monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))

    return tell


@pytest.mark.parametrize(
    ("key", "value"), [("only-binary", ":all:"), ("only-binary", "x,Tool"), ("prefer-binary", "1")]
)
def test_pips_only_binary_runs_no_build(index, lock, tell_pip, ran, key, value):
    index.add("tool", "1.0")
    add_source(index, ran)
    tell_pip(key, value)
    assert (lock("tool").pins, ran.exists()) == ({"tool": "1.0"}, False)


def test_pips_no_binary(index, lock, tell_pip):
    wheel, source = index.add("tool", "1.0"), add_sdist(index, "tool", "1.0", static("tool"))
    tell_pip("no-binary", "tool")
    text = lock("tool").out
    assert source["hashes"]["sha256"] in text
    assert wheel["hashes"]["sha256"] not in text


@pytest.mark.parametrize(
    ("key", "value", "version"),
    [
        ("uploaded-prior-to", "2025-01-01T00:00:00Z", "1.0"),
        ("uploaded-prior-to", "2025-01-01", "1.0"),
        ("constraint", "limits.txt", "1.0"),
        ("pre", "true", "3.0rc1"),
        ("all-releases", "tool", "3.0rc1"),
    ],
)
def test_pips_other_settings(index, lock, tell_pip, key, value, version):
    index.add("tool", "1.0", uploaded="2024-01-01T00:00:00Z")
    index.add("tool", "2.0")
    index.add("tool", "3.0rc1")
    Path("limits.txt").write_text("tool<2\n")
    tell_pip(key, value)
    assert lock("tool").pins == {"tool": version}


def test_the_fix_of_check_builds_nothing_unless_asked(index, cli, ran):
    add_broken_pin(index, requires=["tool"])
    add_source(index, ran)
    result = cli("check", "a.txt", *T4)
    assert (result.code, ran.exists()) == (1, False)
    assert "--run-builds" in result.err
    assert (cli("check", "a.txt", "--run-builds", *T4).code, ran.exists()) == (1, True)


@pytest.mark.parametrize("line", ["tool==2.0", "./tool", "tool @ {url}"])
def test_check_does_not_build_what_the_lock_holds(index, cli, ran, line):
    add_source(index, ran)
    write("tool", dynamic("tool", action=f"open({str(ran)!r}, 'w').close()"))
    Path("a.txt").write_text(line.format(url=f"{index.origin}/files/tool-2.0.tar.gz"))
    assert (cli("check", "a.txt", *A100).code in (0, 3), ran.exists()) == (True, False)


def test_why_builds_nothing_unless_asked(index, cli, ran):
    add_source(index, ran)
    Path("requirements.txt").write_text("tool\n")
    result = cli("why", "tool", *A100)
    assert (result.code, "--run-builds" in result.err, ran.exists()) == (3, True, False)
    assert (cli("why", "tool", "--run-builds", *A100).code, ran.exists()) == (0, True)


@pytest.mark.skipif(sys.platform != "linux", reason="makes an environment of Linux wheels")
def test_doctor_runs_no_packages_code(index, cli, ran, tmp_path):
    code, tag = f"open({str(ran)!r}, 'w').close()\n".encode(), "py3-none-manylinux_2_17_x86_64"
    index.add("kerns", "1.0", {"kerns/_C.so": "torch_cu12_pascal.so"}, requires=["tool"], tag=tag)
    add_source(index, ran)
    files = {"kerns/_C.so": "sm80.so", "kerns/__init__.py": code, "k.pth": b"import kerns\n"}
    Path("k.whl").write_bytes(make_wheel("kerns", "2.0", files, tag=tag)[1])
    venv.create(tmp_path / "env", symlinks=True)
    with zipfile.ZipFile("k.whl") as wheel:
        wheel.extractall(next(tmp_path.glob("env/lib/*/site-packages")))
    for where in (["--prefix", tmp_path / "env"], ["--python", tmp_path / "env/bin/python"]):
        result = cli("doctor", *where, *T4[:4])
        assert (result.code, ran.exists()) == (1, False), result.out + result.err
    assert any(path == "/simple/tool/" for path, _ in index.requests)


def test_lock_says_what_it_builds_and_why(index, lock, ran):
    add_source(index, ran)
    result = lock("tool")
    assert (result.pins, ran.exists()) == ({"tool": "2.0"}, True)
    assert "running the build of tool-2.0.tar.gz, to learn what it requires" in result.err


def test_build_tools_count_against_the_budget(index, lock, ran):
    weights = {"heavy/weights.dat": random.Random(0).randbytes(300_000)}
    heavy = index.add("heavy", "1.0", weights, tag="py3-none-any")
    add_source(index, ran, tools=["heavy"])
    result = lock("tool", "--max-download", "200KB")
    assert (result.code, "--max-download" in result.err, ran.exists()) == (3, True, False)
    assert heavy["filename"] not in index.downloads()


def test_sdists_count_against_the_budget(index, lock):
    padding = {"data.txt": random.Random(0).randbytes(300_000).hex()}
    add_sdist(index, "tool", "1.0", static("tool") | padding)
    result = lock("tool", "--max-download", "200KB")
    assert (result.code, "--max-download" in result.err) == (3, True)
    assert not any(path.endswith(".tar.gz") for path, _ in index.requests)


def test_exclude_newer_reaches_build_tools(index, lock):
    for version, year in (("1.0", 2024), ("2.0", 2026)):
        files = {"helper.py": f"VERSION = {version!r}".encode()}
        index.add("helper", version, files, tag="py3-none-any", uploaded=f"{year}-01-01T00:00:00Z")
    project = dynamic(
        "tool", action="assert __import__('helper').VERSION == '1.0'", tools=["helper"]
    )
    add_sdist(index, "tool", "1.0", project)["upload-time"] = "2024-01-01T00:00:00Z"
    result = lock("tool", "--exclude-newer", "2025-01-01")
    assert result.pins == {"tool": "1.0"}, result.err


def stub_backend(module, code):
    system = f'[build-system]\nrequires = []\nbuild-backend = "{module}.buildapi"\n'
    return {"pyproject.toml": f'{system}backend-path = ["."]\n', f"{module}/buildapi.py": code}


@pytest.mark.parametrize(
    ("name", "form"),
    [
        *product(
            ["cuml-cu11", "isaacsim", "unheard-of"], ["nvidia_stub", "wheel_stub", "setup.py"]
        ),
        ("cuml-cu11", "with its modules"),
    ],
)
def test_a_downloader_stub_is_never_run(index, lock, ran, name, form):
    code = f"open({str(ran)!r}, 'w').close()\nraise SystemExit(1)\n"
    if form == "setup.py":
        files = {"setup.py": f'{code}run(["pip", "install", "https://pypi.nvidia.com"])\n'}
    elif form == "with its modules":
        files = stub_backend("nvidia_stub", code) | {f"nvidia_stub/m{n}.py": "" for n in range(12)}
    else:
        files = stub_backend(form, code)
    add_sdist(index, name, "1.0", files | {"PKG-INFO": pkg_info(name, "1.0", standard="2.1")})
    result = lock(name)
    assert not ran.exists()
    assert (result.code, "is a stub" in result.err) == (1, True), result.err


def test_a_stub_with_many_files_and_an_unknown_name_is_never_run(index, lock):
    files = stub_backend("nvidia_stub", "raise SystemExit('it ran')")
    files |= {f"nvidia_stub/m{n}.py": "" for n in range(12)}
    add_sdist(index, "unheard-of", "1.0", files)
    result = lock("unheard-of")
    assert (result.code, "is a stub" in result.err) == (1, True), result.err


def test_a_placeholder_is_no_way_around_a_stub(index, lock):
    script = 'setup(description="A fake package to warn the user.")\nraise RuntimeError\n'
    for version, files in (("1.0", {"setup.py": script}), ("2.0", stub_backend("wheel_stub", ""))):
        add_sdist(index, "cuml-cu11", version, files | {"PKG-INFO": pkg_info("cuml-cu11", version)})
    result = lock("cuml-cu11")
    assert (result.code, result.pins) == (1, {})


@pytest.mark.parametrize("command", ["check", "lock"])
def test_offline_fetches_no_remote_file(serve, cli, command):
    remote = serve(Server)
    remote.files["/r.txt"] = b"tool==1.0\n"
    Path("a.txt").write_text(f"-r {remote.origin}/r.txt\n")
    result = cli(command, "a.txt", "--offline", *A100)
    assert (result.code, "--offline" in result.err, remote.requests) == (3, True, [])
