import io
import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from cudaresolve.binaries import archive
from cudaresolve.build.backend import interpreter
from cudaresolve.build.compiling import compiles_cuda
from cudaresolve.build.sdists import survey
from tests.index.making import add_sdist, dynamic, pkg_info, require_login, static, tarball, write
from tests.support import HOST, Index

NEVER = {"setup.py": "raise SystemExit('this must not be built')"}
EXTENSION = "from torch.utils.cpp_extension import CUDAExtension\n"
KERNEL = {"csrc/k.cu": ""}


@pytest.fixture(autouse=True)
def dependency(index):
    index.add("dep", "1.0")


@pytest.mark.parametrize(
    "files",
    [
        NEVER | {"PKG-INFO": pkg_info("tool", "1.0", "dep", more=["Dynamic: Summary"])},
        NEVER | static("tool", "1.0", "dep"),
    ],
)
def test_static_metadata_needs_no_build(index, lock, files):
    entry = add_sdist(index, "tool", "1.0", files)
    result = lock("tool")
    assert result.pins == {"tool": "1.0", "dep": "1.0"}
    assert entry["hashes"]["sha256"] in result.out


@pytest.mark.parametrize("flaw", [{"standard": "2.1"}, {"more": ["Dynamic: requires-dist"]}])
def test_other_metadata_is_built_once(index, lock, flaw, tmp_path):
    count = f"open({str(tmp_path / 'runs')!r}, 'a').write('x')"
    stale = {"PKG-INFO": pkg_info("tool", "1.0", "wrong", **flaw)}
    add_sdist(index, "tool", "1.0", dynamic("tool", "1.0", "dep", action=count) | stale)
    assert lock("tool").pins == lock("tool", "--offline").pins == {"tool": "1.0", "dep": "1.0"}
    assert (tmp_path / "runs").read_text() == "x"


def test_build_tools_come_from_the_runs_own_index_and_its_login_stays_from_the_build(serve, lock):
    private = serve(Index)
    require_login(private, "me", "s3cret")
    private.add("helper", "1.0", {"helper.py": b""}, tag="py3-none-any")
    action = "import helper; assert 's3cret' not in str(os.environ)"
    add_sdist(private, "tool", "1.0", dynamic("tool", action=action, tools=["helper"]))
    result = lock("tool", "--index-url", private.url.replace("://", "://me:s3cret@"))
    assert result.pins == {"tool": "1.0"}, result.err


def test_a_failed_build_names_its_cause(index, lock):
    action = "print('\\x1b[2J'); raise OSError('pg_config was not found')"
    add_sdist(index, "tool", "1.0", dynamic("tool", action=action))
    result = lock("tool")
    assert result.code == 3
    notice, headline, cause, *_ = result.err.splitlines()
    assert notice == "running the build of tool-1.0.tar.gz, to learn what it requires"
    assert "tool-1.0.tar.gz" in headline
    assert cause == "  OSError: pg_config was not found"
    assert "\x1b" not in result.err


def test_a_build_sees_the_users_packages_only_with_allow_build(index, lock, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    monkeypatch.setattr(
        "cudaresolve.build.backend.interpreter", lambda *_: (Path(sys.executable), "3.99.0")
    )
    add_sdist(index, "tool", "1.0", dynamic("tool", action="import pytest"))
    assert "its build imports pytest without declaring it" in lock("tool").err
    assert "tool==1.0" in lock("tool", "--allow-build", "tool").out


@pytest.mark.skipif(os.name == "nt", reason="the stand-in is a script")
def test_a_build_prefers_a_python_of_the_targets_series(tmp_path, monkeypatch):
    stand_in = write(tmp_path / "bin", {"python3.98": "#!/bin/sh\necho 3.98.1"}) / "python3.98"
    stand_in.chmod(0o755)
    monkeypatch.setenv("PATH", str(stand_in.parent), prepend=os.pathsep)
    assert interpreter("3.98") == (stand_in, "3.98.1")
    assert interpreter("3.97") == interpreter.__wrapped__(None)


def test_cuda_source_is_refused_or_admitted_but_never_built(index, lock):
    files = {
        "setup.py": EXTENSION + "setup(ext_modules=[CUDAExtension('k', ['csrc/k.cu'])])",
        "PKG-INFO": pkg_info("tool", "1.0", standard="1.1"),
        "tool.egg-info/requires.txt": "dep\n\n[dev]\nabsent\n",
    }
    add_sdist(index, "tool", "1.0", files | KERNEL)
    refusal = lock("tool")
    assert (refusal.code, "only as source" in refusal.err) == (1, True)
    index.add_torch("2.10.0", 12)
    admitted = lock("tool", "--allow-build", "tool")
    assert admitted.pins.keys() == {"dep", "torch", "nvidia-cuda-runtime-cu12"}
    assert "tool==1.0" in admitted.out


def test_a_cuda_project_that_spells_out_its_setup_is_read_without_torch():
    call = "R = ['dep']\nsetup(name='splat', install_requires=R, ext_modules=[CUDAExtension()])"
    info = survey(write("p", KERNEL | {"setup.py": EXTENSION + call}), None)
    assert info.has_cuda_source
    assert (info.metadata.name, info.metadata.version, info.metadata.requires) == (
        "splat",
        "0.0.0",
        ("dep",),
    )


def guarded(test, before=""):
    return KERNEL | {"setup.py": f"{EXTENSION}{before}\nif {test}:\n    CUDAExtension()"}


def cmake(text):
    return KERNEL | {"CMakeLists.txt": text}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (guarded("torch.cuda.is_available() or os.getenv('FORCE') == '1'"), True),
        (guarded("os.environ.get('CUDA_HOME')"), True),
        (KERNEL | {"setup.py": "from torch.utils.cpp_extension import CUDAExtension as Ext"}, True),
        (KERNEL | {"setup.py": "import os; os.system('nvcc csrc/k.cu')"}, True),
        (KERNEL | {"build.py": "def build(): pass", "pyproject.toml": "[tool.poetry]"}, True),
        (cmake("find_package(CUDA)"), True),
        (cmake("add_subdirectory(csrc)"), True),
        ({"examples/k.cu": "", "setup.py": "CUDAExtension('k', ['examples/k.cu'])"}, True),
        ({"tests/k.cu": "", "setup.py": "which('nvcc')"}, False),
        (cmake("project(x LANGUAGES CXX CUDA)"), True),
        ({"vendor/k.cu": "", "CMakeLists.txt": "add_subdirectory(vendor)"}, False),
        ({"meson.build": "project('x', 'cpp', 'cuda')"}, True),
    ],
)
def test_whether_source_compiles_cuda(files, expected):
    assert compiles_cuda(write("p", files), list(files)) is expected


def test_no_binary_and_only_binary(index, lock):
    wheel = index.add("tool", "1.0")
    source = add_sdist(index, "tool", "1.0", static("tool"))
    assert wheel["hashes"]["sha256"] in lock("tool").out
    assert source["hashes"]["sha256"] in lock("tool", "--no-binary", "tool").out
    assert source["hashes"]["sha256"] in lock(["tool", "--no-binary=:all:"]).out
    add_sdist(index, "other", "1.0", static("other"))
    assert lock("other", "--only-binary", ":all:").code == 1


def test_a_zip_sdist(index, lock):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as file:
        file.writestr("tool/pyproject.toml", static("tool")["pyproject.toml"])
    index.add_file("tool", "tool-1.0.zip", buffer.getvalue())
    assert lock("tool").pins == {"tool": "1.0"}


def bomb():
    member = tarfile.TarInfo("src/zeros")
    member.size = archive.MAX_UNPACKED + 1
    return member.tobuf(tarfile.GNU_FORMAT)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (tarball({"../../escaped": ""}), "outside its folder"),
        (tarball(static("tool"))[:-60], "not a whole tar or zip archive"),
        (tarball({"README": ""}), "neither a pyproject.toml nor a setup.py"),
        (tarball({str(n): "" for n in range(9)}), "limit of 8 members"),
        (bomb(), "unpacks to more than the limit"),
    ],
    ids=["escape", "cut", "empty", "members", "expansion"],
)
def test_a_bad_archive_is_refused(index, lock, monkeypatch, data, message):
    monkeypatch.setattr(archive, "MAX_MEMBERS", 8)
    index.add_file("tool", "tool-1.0.tar.gz", data)
    result = lock("tool")
    assert (result.code, message in result.err) == (3, True), result.err


def test_source_with_a_wrong_hash_is_not_run(index, lock, tmp_path):
    action = f"open({str(tmp_path / 'ran')!r}, 'w')"
    add_sdist(index, "tool", "1.0", dynamic("tool", action=action))["hashes"]["sha256"] = "0" * 64
    assert "but its source says" in lock("tool").err
    assert not (tmp_path / "ran").exists()


def test_source_of_no_listed_size_locks_offline(index, lock):
    index.json = False
    add_sdist(index, "tool", "1.0", static("tool"))
    assert lock("tool").pins == lock("tool", "--offline").pins == {"tool": "1.0"}


def test_constraints_ask_the_same_python_as_the_lock(index, lock, monkeypatch):
    asked = set()
    monkeypatch.setattr(
        "cudaresolve.build.backend.interpreter",
        lambda series, _: asked.add(series) or (Path(sys.executable), "3.99.0"),
    )
    add_sdist(index, "tool", "1.0", dynamic("tool"))
    assert lock("tool", "--format", "constraints").code == 0
    assert asked == {"3.11"}


def test_a_projects_warnings_stay_off_the_terminal(index):
    """In a process of its own, since pytest takes over warnings."""
    action = "import warnings; warnings.warn('for the authors'); print('for the authors')"
    old_script = {"setup.py": "PATTERN = '\\d for the authors'\nassert PATTERN is ''"}
    add_sdist(index, "tool", "1.0", dynamic("tool", action=action) | old_script)
    Path("requirements.txt").write_text("tool\n")
    command = [sys.executable, "-m", "cudaresolve", "lock", "--gpu", "A100", "--driver", "580"]
    done = subprocess.run([*command, *HOST], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr and "authors" not in done.stderr
