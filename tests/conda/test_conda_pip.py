import re
from pathlib import Path

import pytest

from tests.conda.channel import write_environment

PART = Path("conda-linux-64.pip.lock")


def pins():
    return dict(re.findall(r"^([\w.-]+)==(\S+)", PART.read_text(), re.MULTILINE))


@pytest.fixture(autouse=True)
def wheels(forge, index):
    index.add_torch("2.8.0", 12)
    index.add_torch("2.10.0", 13)


def test_pip_brings_no_second_torch(index, solve, cli):
    index.add("trainer", "1", requires=["torch>=2"])
    index.add("trainer", "2", requires=["torch>=2.10"])
    result = solve("pytorch", "pip: [trainer, torch]")
    assert pins() == {"trainer": "1"}
    assert "torch comes from conda" in result.err
    assert "--no-deps -r conda-linux-64.pip.lock" in Path("conda-linux-64.lock").read_text()
    assert cli("check", "conda-linux-64.lock").code == 0


def test_an_extension_must_load_beside_condas_torch(index, solve):
    for version, fixture in enumerate(["cu12", "retired", "cu13"], 1):
        index.add("ext", str(version), {"ext/_C.so": f"extension_{fixture}.so"}, requires=["torch"])
    solve("pytorch=2.8", "pip: [ext]", driver="580")
    assert pins() == {"ext": "1"}
    result = solve("pytorch=2.8", "pip: [ext==3]", driver="580")
    assert (result.code, "pip's ext 3 is built for CUDA 13" in result.err) == (1, True)


def test_another_torch_is_refused(solve):
    result = solve("pytorch", "pip: [torch==2.10.0]")
    assert (result.code, "but conda installs pytorch 2.8.0" in result.err) == (1, True)


def test_condas_versions_hold_and_extras_are_followed(forge, index, solve):
    forge.add("base", "1.0", depends=["python"])
    index.add("base", "1.0", requires=['net; extra == "http"'])
    index.add("base", "2.0")
    index.add("net", "1")
    index.add("app", "1", requires=["base[http]"])
    index.add("app", "2", requires=["base>=2"])
    solve("base", "pip: [app]")
    assert pins() == {"app": "1", "net": "1"}


def test_without_condas_torch_pip_brings_its_own(solve):
    solve("python", "pip: [torch]")
    assert pins() == {"torch": "2.8.0", "nvidia-cuda-runtime-cu12": "12.0"}


def test_a_nested_file_is_found_beside_the_environment(index, cli):
    index.add("app", "1")
    Path("sub").mkdir()
    Path("sub/more.txt").write_text("app\n")
    write_environment("python", "pip: ['-r more.txt']")
    Path("environment.yml").rename("sub/env.yaml")
    flags = ("--gpu", "A100", "--driver", "550", "--platform", "linux-x86_64")
    assert cli("lock", "sub/env.yaml", *flags).code == 0
    assert "via -r sub/more.txt" in PART.read_text()


def test_check_judges_the_pip_rows_of_conda_lock(solve, cli):
    solve("python", "pip: [torch]", flags=["-o", "conda-lock.yml"])
    assert cli("check", "conda-lock.yml").code == 0
    result = cli("check", "conda-lock.yml", "--gpu", "GTX 1080 Ti")
    assert (result.code, "torch 2.8.0 has no kernels" in result.out) == (1, True)
