import os

import pytest

from tests.conda.channel import HOST, Channels, write_environment


@pytest.fixture(autouse=True)
def channel(isolated, serve, tmp_path, monkeypatch):
    """Every channel name leads to this server, and the shipped conda database is out of sight."""
    for name in [name for name in os.environ if name.startswith(("CONDA", "MAMBA", "XDG_CONFIG"))]:
        monkeypatch.delenv(name)
    server = serve(Channels)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.origin)
    monkeypatch.setattr("cudaresolve.conda.store.FOLDER", tmp_path / "measured-conda")
    server.add("python", "3.11.9")
    server.add("pip", "25.0", depends=["python"])
    for cuda in (12, 13):
        server.add("cuda-version", f"{cuda}.0", constrains=[f"__cuda >={cuda}"])
    return server


@pytest.fixture
def forge(channel):
    """Three releases of pytorch, and cuDNN on both sides of its break with Pascal."""
    wide = {"lib/libcudnn.so.9": "torch_cu12_pascal.so"}
    for version in ("9.10.2", "9.20.0"):
        channel.add("cudnn", version, "h0", wide, depends=["cuda-version >=12,<13"])
    channel.add_torch("2.5.1", 12, "torch_cu12_pascal.so", ["cudnn >=9"], extension=".tar.bz2")
    channel.add_torch("2.8.0", 12)
    channel.add_torch("2.10.0", 13)
    channel.add_torch("2.11.0")
    return channel


@pytest.fixture
def solve(cli):
    """Writes environment.yml, unless no dependency is given, and locks it."""

    def run(*dependencies, gpu="A100", driver="550", flags=(), head=""):
        if dependencies:
            write_environment(*dependencies, head=head)
        return cli("lock", "environment.yml", "--gpu", gpu, "--driver", driver, *HOST, *flags)

    return run
