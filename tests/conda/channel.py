"""Real conda packages made from the binaries in fixtures/, and channels on loopback."""

import hashlib
import io
import json
import re
import tarfile
import zipfile
from pathlib import Path

import zstandard

from tests.support import Server, binary, sha256

SITE = "lib/python3.11/site-packages"
HOST = ("--platform", "linux-x86_64", "--glibc", "2.35")


def tar(files, mode="w"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for path, data in files.items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(data), 0o644
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def make_package(name, version, build="0", files=None, *, extension=".conda", **fields):
    """Returns the file's name, its bytes and its index.json. A string in `files` is a fixture."""
    files = {p: binary(v) if isinstance(v, str) else v for p, v in (files or {}).items()}
    index = {"name": name, "version": version, "build": build, "build_number": 0, "depends": []}
    index |= {"subdir": "linux-64", "timestamp": 1_700_000_000_000, **fields}
    paths = [
        {"_path": p, "path_type": "hardlink", "sha256": sha256(d), "size_in_bytes": len(d)}
        for p, d in files.items()
    ]
    info = {
        "info/index.json": json.dumps(index).encode(),
        "info/paths.json": json.dumps({"paths": paths, "paths_version": 1}).encode(),
    }
    stem = f"{name}-{version}-{build}"
    if extension == ".tar.bz2":
        return stem + extension, tar(info | files, "w:bz2"), index
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("metadata.json", '{"conda_pkg_format_version": 2}')
        for part, held in (("pkg", files), ("info", info)):
            archive.writestr(f"{part}-{stem}.tar.zst", zstandard.compress(tar(held)))
    return stem + extension, buffer.getvalue(), index


class Channels(Server):
    """Serves any number of channels, each under its name."""

    def __init__(self):
        super().__init__()
        self.rows = {"conda-forge": {}}

    def add(self, name, version, build="0", files=None, *, channel="conda-forge", **fields):
        """Returns the package's row in the repodata."""
        filename, data, row = make_package(name, version, build, files, **fields)
        self.files[f"/{channel}/linux-64/{filename}"] = data
        row |= {"sha256": sha256(data), "md5": hashlib.md5(data).hexdigest(), "size": len(data)}
        self.rows.setdefault(channel, {})[filename] = row
        return row

    def add_torch(self, version, cuda=None, kernels=None, depends=(), **fields):
        """pytorch and its libtorch, split as conda-forge splits them."""
        build = f"cuda{cuda}0_h0" if cuda else "cpu_h0"
        ties = [f"cuda-version >={cuda}.0,<{cuda + 1}", *depends] if cuda else []
        files = {"lib/libtorch_cpu.so": "torch_cpu_new.so"}
        files |= {"lib/libtorch_cuda.so": kernels or f"torch_cu{cuda}.so"} if cuda else {}
        self.add("libtorch", version, build, files, depends=ties, **fields)
        needs = ["python 3.11.*", f"libtorch {version} {build}", *ties, *["__cuda"] * bool(cuda)]
        self.add("pytorch", version, build, {f"{SITE}/torch/x.txt": b""}, depends=needs, **fields)

    def lookup(self, path, headers):
        path = re.sub(r"^/t/[^/]+", "", path)
        found = re.fullmatch(r"/(.+)/([\w-]+)/repodata\.json", path)
        if not found or found[1] not in self.rows:
            return super().lookup(path, headers)
        rows = self.rows[found[1]] if found[2] == "linux-64" else {}
        body = {
            "info": {"subdir": found[2]},
            "packages": {k: v for k, v in rows.items() if k.endswith(".tar.bz2")},
            "packages.conda": {k: v for k, v in rows.items() if k.endswith(".conda")},
        }
        return json.dumps(body).encode(), "application/json"

    def fetched(self):
        names = {path.rpartition("/")[2] for path, _ in self.requests}
        return {name for name in names if name.endswith((".conda", ".tar.bz2"))}


def write_environment(*dependencies, head=""):
    lines = "".join(f"  - {dependency}\n" for dependency in dependencies)
    Path("environment.yml").write_text(f"{head}dependencies:\n{lines}")


def builds(path="conda-linux-64.lock"):
    """Each package of an explicit lock, as ``VERSION BUILD``."""
    pattern = r"/([^/]+)-([^-/]+)-([^-/]+)\.(?:conda|tar\.bz2)#[0-9a-f]{64}$"
    found = re.findall(pattern, Path(path).read_text(), re.MULTILINE)
    return {name: f"{version} {build}" for name, version, build in found}
