"""Real runs of pip and uv on what the writers produce, and small projects for them to build."""

import io
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
from importlib.metadata import distributions
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support import make_wheel

TAG = "py3-none-manylinux_2_17_x86_64"
HERE = ("--python-version", platform.python_version(), "--glibc", "2.28")
A100 = ("--gpu", "A100", "--driver", "580", *HERE)
on_linux = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="installs Linux wheels"
)
needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")

_BACKEND = """\
import pathlib, shutil

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    (wheel,) = pathlib.Path("ready").iterdir()
    shutil.copy(wheel, wheel_directory)
    return wheel.name

build_editable = build_wheel
"""


def run(*words):
    quiet = {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "UV_NO_CACHE": "1", "PIP_NO_CACHE_DIR": "1"}
    env = os.environ | quiet
    if env["PIP_INDEX_URL"]:
        env["UV_DEFAULT_INDEX"] = env["PIP_INDEX_URL"]
    return subprocess.run(list(map(str, words)), env=env, text=True, capture_output=True)


def uv(*words):
    return run(find_uv_bin(), *words)


class Venv:
    def __init__(self, installer):
        self.installer = installer
        self.folder = Path(tempfile.mkdtemp(dir=".."))
        self.python = self.folder / "bin" / "python"
        assert uv("venv", "--no-config", "-p", sys.executable, self.folder).returncode == 0

    def attempt(self, *arguments):
        if self.installer == "uv":
            return uv("pip", "install", "--python", self.python, *arguments)
        return run(sys.executable, "-m", "pip", "--python", self.python, "install", *arguments)

    def install(self, *arguments):
        done = self.attempt(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return {name: found.version for name, found in self.installed().items()}

    def installed(self):
        path = list(map(str, self.folder.glob("lib/*/site-packages")))
        return {found.name: found for found in distributions(path=path)}


def require(*lines, name="requirements.txt"):
    Path(name).write_text("".join(f"{line}\n" for line in lines))


def publish(index, name, version, code, day, requires=(), more=None):
    """A pure package whose __init__.py is `code`."""
    files = {f"{name}/__init__.py": code.encode()} | (more or {})
    index.add(name, version, files, tag="py3-none-any", requires=requires, uploaded=f"{day}T00:00Z")


def add_kernels(index, version="1.0", name="kerns", **wheel):
    """A GPU package that runs on Ampere alone."""
    return index.add(name, version, {f"{name}/_C.so": "sm80.so"}, tag=TAG, **wheel)


def _project_files(name, version, requires):
    filename, data, metadata = make_wheel(name, version, requires=requires)
    pyproject = (
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
        f'[project]\nname = "{name}"\nversion = "{version}"\ndependencies = {list(requires)}\n'
    )
    return {
        "pyproject.toml": pyproject.encode(),
        "backend.py": _BACKEND.encode(),
        "PKG-INFO": metadata,
        f"ready/{filename}": data,
    }


def make_project(folder, name, version="1.0", requires=()):
    shutil.rmtree(Path(folder, "ready"), ignore_errors=True)
    for path, data in _project_files(name, version, requires).items():
        Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, path).write_bytes(data)


def add_sdist(index, name, version="1.0", requires=(), more=None):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, data in (_project_files(name, version, requires) | (more or {})).items():
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return index.add_file(name, f"{name}-{version}.tar.gz", buffer.getvalue())


def commit(folder):
    """Makes `folder` a repository, commits all of it, and returns the commit."""
    who = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    for words in (("init",), ("add", "-A"), (*who, "commit", "--no-gpg-sign", "-m", "Change")):
        assert run("git", "-C", folder, *words).returncode == 0
    return run("git", "-C", folder, "rev-parse", "HEAD").stdout.strip()


def write_tree(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
