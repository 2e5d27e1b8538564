import os
import socket
from pathlib import Path

import pytest

from cudaresolve.binaries.archive import LocalArchive
from cudaresolve.catalog.database import Database, updates_folder
from cudaresolve.catalog.measuring import measure
from cudaresolve.index.files import File
from cudaresolve.progress import Progress
from tests.vendors.hosts import Hosts, kernels


@pytest.fixture(autouse=True)
def hosts(isolated, serve, request, monkeypatch):
    """Vendor indexes are on, and all of them are this server. No other name may be looked up."""
    server = serve(Hosts)
    monkeypatch.delenv("CUDARESOLVE_NO_VENDOR_INDEXES")
    monkeypatch.setenv("CUDARESOLVE_MIRROR", f"all={server.origin}")
    strangers, look_up = [], socket.getaddrinfo

    def loopback_only(host, *rest, **options):
        if host != "127.0.0.1":
            strangers.append(host)
            raise OSError(f"a test tried to reach {host}")
        return look_up(host, *rest, **options)

    if not request.node.get_closest_marker("live"):
        monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    yield server
    assert not strangers


@pytest.fixture
def world(index, hosts, tmp_path):
    """The default index and PyTorch's in small, and a database of the former's torch wheels."""
    own = {"2.7.1": "cu126", "2.10.0": "cu128", "2.14.1": "cu130", "2.16.0": "cu132"}
    vendor = {
        "2.7.1": ["cu118", "cu126", "cu128"],
        "2.10.0": ["cu126", "cu128", "cu130"],
        "2.13.0": ["cu126", "cu129", "cu130"],
        "2.14.1": ["cu126", "cu130", "cu132"],
        "2.16.0": ["cu132"],
    }
    vision = {"2.7.1": "0.22.1", "2.10.0": "0.25.0", "2.13.0": "0.28.0", "2.14.1": "0.29.1"}
    database = Database(updates_folder(Path(os.environ["CUDARESOLVE_CACHE_DIR"])) / "1")
    database.folder.mkdir(parents=True)
    database.note_upload("2999-01-01T00:00:00Z")
    for version, variant in own.items():
        name = index.add_torch(version, int(variant[2:4]), kernels=kernels(variant))["filename"]
        path = tmp_path / name
        path.write_bytes(index.files[f"/files/{name}"])
        database.add("torch", [measure(File(name, path.as_uri()), LocalArchive(path), Progress())])
        if version in vision:
            files = {"torchvision/lib/_C.so": kernels(variant)}
            index.add("torchvision", vision[version], files, requires=[f"torch=={version}"])
    for version, variants in vendor.items():
        for variant in variants:
            hosts.add_torch(version, variant)
            if version in vision:
                hosts.add_torchvision(vision[version], variant, version)
        hosts.add("pytorch/cpu", "torch", f"{version}+cpu", {"torch/_C.so": "plain.so"})
        hosts.add("pytorch/rocm6.4", "torch", f"{version}+rocm6.4", {"torch/_C.so": "plain.so"})
    hosts.add("pytorch", "requests", "2.28.1")
    index.add("requests", "2.32.5")
    return hosts
