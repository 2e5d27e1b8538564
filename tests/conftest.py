import os
from pathlib import Path

import pytest

from cudaresolve.cli import main, options
from tests.support import HOST, Index, Result, Server


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, monkeypatch):
    """An empty working folder and cache. Only live tests have the user's index."""
    live = request.node.get_closest_marker("live")
    for name in list(os.environ):
        pip_source = name.startswith(("PIP_", "UV_")) and not (live and name == "PIP_INDEX_URL")
        if pip_source or name.startswith(("CUDARESOLVE_", "CUDA_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("CUDARESOLVE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    monkeypatch.setenv("CUDARESOLVE_NO_VENDOR_INDEXES", "1")
    if not live:
        monkeypatch.setenv("PIP_INDEX_URL", (tmp_path / "no-index").as_uri())
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", (tmp_path / "no-channels").as_uri())
    # What a run prints must not depend on how busy the machine is.
    monkeypatch.setattr("cudaresolve.cli.progress._PATIENCE", 3600)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


@pytest.fixture
def serve():
    """Starts loopback servers, and stops them after the test."""
    started = []

    def start(kind=Server):
        started.append(kind())
        return started[-1]

    yield start
    for server in started:
        server.close()


@pytest.fixture
def index(isolated, serve, monkeypatch):
    """An empty index, set as pip's own."""
    server = serve(Index)
    monkeypatch.setenv("PIP_INDEX_URL", server.url)
    return server


@pytest.fixture
def cli(capfd):
    def run(*words):
        options.project_table.cache_clear()
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
        return Result(code, *capfd.readouterr())

    return run


@pytest.fixture
def lock(cli):
    """Locks space-separated requirements to stdout, for Python 3.11 on Linux."""

    def run(requirements, *flags, gpu="A100", driver="580"):
        lines = requirements.split() if isinstance(requirements, str) else requirements
        Path("requirements.txt").write_text("".join(f"{line}\n" for line in lines))
        return cli("lock", "-o", "-", "--gpu", gpu, "--driver", driver, *HOST, *flags)

    return run
