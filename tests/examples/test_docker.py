"""Runs the example Dockerfiles' own instructions, with a folder standing in for the image."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.audit.toolkits import make_toolkit
from tests.installing import TAG, add_sdist, on_linux
from tests.support import ROOT, binary, make_wheel

pytestmark = on_linux
EXAMPLE = ROOT / "examples" / "docker"


class Image:
    def __init__(self, root):
        self.root = self.workdir = root
        self.start_with = []
        self.stage = None
        (root / "bin").mkdir(parents=True)
        (root / "bin" / "python").symlink_to(os.path.realpath(sys.executable))
        (root / "bin" / "apt-get").write_text(f'#!/bin/sh\necho "$@" >> "{root}/apt.log"\n')
        (root / "bin" / "apt-get").chmod(0o755)
        self.env = os.environ | {"PATH": f"{root}/bin:/usr/bin:/bin"}
        self.env["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"

    def run(self, command, **variables):
        env = self.env | variables
        return subprocess.run(command, cwd=self.workdir, env=env, text=True, capture_output=True)

    def build(self, dockerfile):
        """The first step that fails, if any. The build context is the working folder."""
        text = re.sub(r"(?m)^#.*|\\\n", "", (EXAMPLE / dockerfile).read_text())
        text = re.sub(r"/(opt|app)\b", rf"{self.root}/\1", text)
        for word, rest in (line.split(None, 1) for line in text.splitlines() if line):
            if word == "RUN":
                done = self.run(["sh", "-c", self.adapt(rest)])
                if done.returncode:
                    return done
            elif word == "FROM":
                self.begin(*rest.split())
            elif word == "COPY" and rest.startswith("--from=python:"):
                python = Path(rest.split()[-1], "bin", "python3")
                python.parent.mkdir(parents=True)
                python.symlink_to(os.path.realpath(sys.executable))
            elif word == "COPY" and rest.startswith("--from="):
                stage, path, place = rest.removeprefix("--from=").split()
                source = self.saved(stage) / Path(path).relative_to(self.root)
                (shutil.copytree if source.is_dir() else shutil.copy)(source, self.workdir / place)
            elif word == "COPY":
                *patterns, folder = rest.split()
                (self.workdir / folder).mkdir(parents=True, exist_ok=True)
                for pattern in patterns:
                    self.copy(pattern, self.workdir / folder)
            elif word == "ENV":
                pairs = rest.replace("$PATH", self.env["PATH"]).split()
                self.env.update(pair.split("=", 1) for pair in pairs)
            elif word == "WORKDIR":
                self.workdir = Path(rest)
                self.workdir.mkdir()
            elif word == "ENTRYPOINT":
                self.start_with = json.loads(rest)
            else:
                assert word == "CMD"
        return None

    def copy(self, pattern, folder):
        """As in Docker, a folder's contents are copied, and only a pattern may match nothing."""
        found = list(Path().glob(pattern))
        assert found or "[" in pattern
        for source in found:
            if source.is_dir():
                shutil.copytree(source, folder, dirs_exist_ok=True)
            else:
                shutil.copy(source, folder)

    def saved(self, stage):
        return self.root.with_name(f"stage-{stage}")

    def begin(self, parent, _as=None, name=None):
        """Puts the finished stage aside, and starts the next from a copy of its parent."""
        if self.stage:
            self.root.rename(self.saved(self.stage))
            shutil.copytree(self.saved(parent), self.root, symlinks=True)
        self.stage = name

    def adapt(self, command):
        return command

    def start(self, gpu, driver, code):
        """Variables stand in for the GPU that a container would be given."""
        command = [*self.start_with, "python", "-c", code]
        return self.run(command, CUDARESOLVE_GPU=gpu, CUDARESOLVE_DRIVER=driver)


class OfflineImage(Image):
    """Borrows the cudaresolve under test, as a loopback index lacks what that requires."""

    def adapt(self, command):
        tool = self.root / "bin" / "cudaresolve"
        tool.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m cudaresolve "$@"\n')
        tool.chmod(0o755)
        return " && ".join(part for part in command.split("&&") if "opt/cudaresolve" not in part)


@pytest.fixture
def context():
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)


@pytest.fixture
def image(context, index, tmp_path):
    """The newest torch needs driver 580, where the example's target has 550."""
    Path("cudaresolve-0-py3-none-any.whl").touch()
    index.add_torch("2.7.0", 12, tag=TAG)
    index.add_torch("2.8.0", 13, tag=TAG)
    extension = {"torchvision/_C.so": binary("extension_cu12.so")}
    index.add("torchvision", "0.22.0", extension, requires=["torch"], tag=TAG)
    return OfflineImage(tmp_path / "image")


VERSION = "import importlib.metadata as m; print(m.version('torch'))"


def test_the_build_locks_for_the_profile_and_the_start_checks_the_real_gpu(image):
    assert image.build("Dockerfile") is None
    started = image.start("L4", "550", VERSION)
    assert (started.returncode, started.stdout) == (0, "2.7.0\n"), started.stderr
    refused = image.start("GTX 1080", "550", VERSION)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "GTX 1080" in refused.stderr
    assert image.run([*image.start_with, "true"], CUDA_VISIBLE_DEVICES="-1").returncode == 2


@pytest.mark.parametrize("dockerfile", ["Dockerfile", "locked.Dockerfile", "build.Dockerfile"])
def test_the_tool_has_the_projects_python_from_the_images_own_debian(dockerfile):
    text = (EXAMPLE / dockerfile).read_text()
    debian = re.search(r"FROM python:[\d.]+-(\S+)", text)[1]
    version = (ROOT / ".python-version").read_text().strip()
    assert f"COPY --from=python:{version}-{debian} " in text


def test_a_committed_lock_is_checked_and_installed(image, cli):
    assert cli("lock", "--target", "target.toml").code == 0
    assert image.build("locked.Dockerfile") is None
    assert image.start("L4", "550", VERSION).stdout == "2.7.0\n"


def test_a_lock_with_a_loader_is_installed(image, index, cli):
    index.add("linker", "1", {"linker/__init__.py": b"", "linker/k.so": "links_cudart.so"}, tag=TAG)
    Path("requirements.txt").write_text("linker\n")
    assert cli("lock", "--target", "target.toml").code == 0
    assert image.build("locked.Dockerfile") is None
    assert image.start("L4", "550", "import _cudaresolve_loader_linker").returncode == 0
    assert not (image.root / "apt.log").exists()


@pytest.mark.parametrize("dockerfile", ["Dockerfile", "locked.Dockerfile"])
def test_the_locks_system_packages_are_installed(image, index, cli, dockerfile):
    index.add("triton", "3.6.0", {"triton/__init__.py": b""}, tag=TAG)
    Path("requirements.txt").write_text("triton\n")
    assert cli("lock", "--target", "target.toml").code == 0
    assert image.build(dockerfile) is None
    asked = (image.root / "apt.log").read_text()
    assert "install --yes --no-install-recommends gcc libc6-dev\n" in asked


def test_a_lock_for_another_driver_stops_the_build(image, cli):
    Path("requirements.txt").write_text("torch\n")
    assert cli("lock", "--target", "target.toml", "--driver", "580").code == 0
    failed = image.build("locked.Dockerfile")
    assert failed.returncode == 1
    assert "2.8.0 -> 2.7.0" in failed.stdout


def test_the_second_stage_has_the_built_wheel_and_no_toolkit(image, index, tmp_path):
    members = {"torch_scatter/_C.so": "sm80.so"}
    filename, data, _ = make_wheel("torch_scatter", "1.0", members, tag="py3-none-linux_x86_64")
    backend = (
        "import shutil\ndef build_wheel(folder, *more, **others):\n"
        f"    shutil.copy({filename!r}, folder)\n    return {filename!r}\n"
    )
    files = {"backend.py": backend.encode(), filename: data, "kernel.cu": b""}
    add_sdist(index, "torch-scatter", more=files)
    toolkit = make_toolkit(image.root / "toolkit")
    image.env |= {"CUDA_HOME": str(toolkit), "CONDA_CHANNEL_ALIAS": index.origin}
    assert image.build("build.Dockerfile") is None
    assert (image.saved("build") / "toolkit/calls").exists()
    assert not (toolkit / "calls").exists()
    assert "# build:" not in (image.workdir / "requirements.lock").read_text()
    assert image.start("L4", "550", "import torch_scatter").returncode == 0


@pytest.mark.live
def test_every_instruction_against_the_real_index(context, tmp_path):
    wheel = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", ROOT]
    subprocess.run(wheel, check=True)
    Path("requirements.txt").write_text("nvidia-cuda-runtime-cu12\n")
    image = Image(tmp_path / "image")
    assert image.build("Dockerfile") is None
    assert image.start("L4", "550", "import nvidia.cuda_runtime").returncode == 0
