"""Input as people write and save it."""

import json
from pathlib import Path

import pytest

from cudaresolve.target.gpus import parse_gpu
from tests.conda.channel import builds
from tests.index.making import static, write
from tests.safety.helping import A100, ENVIRONMENT
from tests.support import HOST, Server, make_wheel

ENCODINGS = ["utf-16", "utf-16-le", "utf-8-sig"]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("name", ["environment.yml", "ENVIRONMENT.YML"])
def test_an_environment_as_powershell_saves_it(channel, cli, name, encoding):
    Path(name).write_text(ENVIRONMENT, encoding, newline="\r\n")
    result = cli("lock", name, *A100)
    assert result.code == 0, result.err
    assert builds()["python"] == "3.11.9 0"


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_profile_as_powershell_saves_it(cli, encoding):
    assert cli("detect", "-o", "target.toml", *A100).code == 0
    Path("target.toml").write_text(Path("target.toml").read_text(), encoding, newline="\r\n")
    found = json.loads(cli("detect", "--json", "--target", "target.toml").out)
    assert (found["gpus"], found["driver"]) == (["A100 (sm_80)"], "580")


@pytest.mark.parametrize(
    "page",
    [
        '<a href="#top">Top</a><a name="x"></a><a href="">Here</a><a href="../store/{}">w</a>',
        '<head><base href="/store/"></head><a href="{}">w</a>',
        '<head><base href="../store/"></head><a href="#top">Top</a><A HREF={}>w</A>',
        '<a href="mailto:a@b.example">Mail</a><a href="http://[">?</a><a href="/store/{}">w</a>',
    ],
)
@pytest.mark.parametrize("as_index", [False, True])
def test_a_page_of_links(serve, lock, page, as_index):
    server, (name, data, _) = serve(Server), make_wheel("tool", "1.0")
    server.files = {"/tool/": page.format(name).encode(), f"/store/{name}": data}
    flags = ["-i", server.origin] if as_index else ["--no-index", "-f", f"{server.origin}/tool/"]
    result = lock("tool", *flags)
    assert result.pins == {"tool": "1.0"}, result.err


@pytest.mark.parametrize(
    ("name", "arch"),
    [
        ("Tesla V100S-PCIE-32GB", 70),
        ("GTX 1050 Ti", 61),
        ("GT 1030", 61),
        ("Jetson AGX Thor", 110),
        ("Jetson Thor", 110),
        ("Jetson Orin Nano Super", 87),
        ("p3dn.24xlarge", 70),
        ("a2-megagpu-16g", 80),
        ("A10-24Q", 86),
        ("NVIDIA A10-4Q", 86),
        ("GRID T4-16Q", 75),
        ("GRID V100D-32Q", 70),
        ("GRID A100D-40C", 80),
        ("GRID A100-1-5C", 80),
        ("NVIDIA RTX6000-Ada-24Q", 89),
        ("NVIDIA L40S-48Q", 89),
        ("NVIDIA H100L-94C", 90),
        ("NVIDIA H100XM-1-10C", 90),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", 80),
        ("NVIDIA A100 80GB PCIe MIG 1g.10gb+me", 80),
        ("NVIDIA H100 80GB HBM3 MIG 3g.40gb", 90),
        ("NVIDIA-A100-SXM4-40GB-MIG-1c.3g.20gb", 80),
    ],
)
def test_the_names_of_gpus(name, arch):
    assert parse_gpu(name).arch == arch


def test_inspect_of_a_folder_asks_no_index(index, cli):
    write(".", static("mine"))
    result = cli("inspect", ".", *HOST)
    assert (result.code, "is not a wheel" in result.err, index.requests) == (2, True, [])
