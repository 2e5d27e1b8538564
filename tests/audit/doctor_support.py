"""Real environments, filled with wheels made from the fixture binaries."""

import io
import json
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from cudaresolve.audit.installed import system as loader
from cudaresolve.binaries import wheel
from cudaresolve.binaries.archive import LocalArchive
from cudaresolve.catalog.database import Database, updates_folder
from cudaresolve.catalog.records import Record
from cudaresolve.metadata import Metadata
from tests.support import binary, make_wheel

TAG = "py3-none-manylinux_2_17_x86_64"
LOCAL_TAG = "py3-none-linux_x86_64"
RUNTIME = "nvidia/cuda_runtime/lib/libcudart.so.12"
TORCH = {
    "torch/__init__.py": b"raise SystemExit('doctor must not import this')",
    "torch/lib/libtorch_cuda.so": "torch_cu12.so",
    "torch/lib/libtorch_cpu.so": "torch_cpu_new.so",
}


class Env:
    """A virtual environment with no pip, and `doctor` pointed at it."""

    def __init__(self, prefix, cli, cache):
        venv.create(prefix, symlinks=True)
        self.prefix = prefix
        self.python = prefix / "bin" / "python"
        self.site = prefix / "lib" / "python{}.{}".format(*sys.version_info) / "site-packages"
        self._cli = cli
        self._database = Database(updates_folder(cache) / "1")

    def add(self, name, version, files=None, *, known=False, tag=TAG, **fields):
        """Unpack a wheel as an installer does, RECORD last. `known` puts it in the database."""
        filename, data, _ = make_wheel(name, version, files, tag=tag, **fields)
        zipfile.ZipFile(io.BytesIO(data)).extractall(self.site)
        if known:
            self.know(name, version, files, **fields)
        return self.site / f"{'-'.join(filename.split('-')[:2])}.dist-info"

    def know(self, name, version, files, **fields):
        filename, data, _ = make_wheel(name, version, files, tag=TAG, **fields)
        (path := self.prefix / filename).write_bytes(data)
        found = wheel.measure(LocalArchive(path))
        metadata = Metadata.parse(found.metadata)
        self._database.add(name, [Record(filename, found.sha256, 1, metadata, found.contents)])
        self._database.note_upload("9999")

    def add_torch(self, version="9.0", known=False, **files):
        runtime = "nvidia-cuda-runtime-cu12"
        self.add(runtime, "12.0", {RUNTIME: "cudart12.so"}, known=known)
        changed = {f"torch/lib/{name}.so": fixture for name, fixture in files.items()}
        return self.add("torch", version, TORCH | changed, requires=[runtime], known=known)

    def put(self, path, fixture):
        (place := self.site / path).parent.mkdir(parents=True, exist_ok=True)
        place.write_bytes(binary(fixture))

    def doctor(self, *flags, gpu="A100", driver="580"):
        target = ["--gpu", gpu, "--driver", driver] * bool(gpu)
        return self._cli("doctor", "--python", self.python, *target, *flags)

    def report(self, *flags, **target):
        return json.loads(self.doctor("--json", *flags, **target).out)

    def findings(self, *flags, **target):
        found = self.report("--no-fix", *flags, **target)["findings"]
        return [(finding["level"], finding["kind"], finding["project"]) for finding in found]

    def paste(self, result):
        """Run the last line of a report in a shell."""
        done = subprocess.run(
            result.out.splitlines()[-1], shell=True, text=True, capture_output=True
        )
        assert done.returncode == 0, done.stderr


@pytest.fixture
def env(tmp_path, cli, monkeypatch):
    """On a machine with uv, and with no CUDA libraries."""
    if sys.platform != "linux":
        pytest.skip("the fixture binaries and the environment's layout are Linux's")
    monkeypatch.setattr(loader, "LD_CACHE", tmp_path / "ld.so.cache")
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("PATH", str(Path(find_uv_bin()).parent), prepend=":")
    return Env(tmp_path / "my env", cli, tmp_path / "cache")
