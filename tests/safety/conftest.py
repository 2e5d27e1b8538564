import os
import socket

import pytest

from tests.conda.channel import Channels


@pytest.fixture(autouse=True)
def strict(isolated, monkeypatch):
    """A fault of our own is raised, and not reported. No name but loopback's is looked up."""
    monkeypatch.setenv("CUDARESOLVE_DEBUG", "1")
    strangers, look_up = [], socket.getaddrinfo

    def loopback_only(host, *rest, **options):
        if host != "127.0.0.1":
            strangers.append(host)
            raise OSError(f"a test tried to reach {host}")
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    yield
    assert not strangers


@pytest.fixture
def channel(isolated, serve, tmp_path, monkeypatch):
    """Every conda channel's name leads to this server."""
    for name in [name for name in os.environ if name.startswith(("CONDA", "MAMBA", "XDG_CONFIG"))]:
        monkeypatch.delenv(name)
    server = serve(Channels)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.origin)
    monkeypatch.setattr("cudaresolve.conda.store.FOLDER", tmp_path / "measured-conda")
    server.add("python", "3.11.9")
    server.add("pip", "25.0", depends=["python"])
    return server
