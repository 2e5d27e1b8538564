"""A repository whose only file is an environment.yml."""

from pathlib import Path

from tests.conda.channel import builds, write_environment
from tests.installing import publish

A100 = ("--gpu", "A100", "--driver", "550", "--platform", "linux-x86_64", "--glibc", "2.28")


def test_conda_serves_the_file_where_it_can(forge, index, cli):
    write_environment("python=3.11", "tqdm")
    forge.add("tqdm", "4")
    Path("demo.py").write_text("import tqdm")
    result = cli("lock", *A100)
    assert result.code == 0, result.err
    assert "tqdm" in builds()


def test_wheels_serve_it_where_conda_cannot_and_go_on_doing_so(forge, index, cli):
    write_environment("python=3.11", "tqdm=3")
    forge.add("tqdm", "4")
    publish(index, "tqdm", "3.1", "", "2022-01-01")
    Path("demo.py").write_text("import tqdm")
    result = cli("lock", *A100)
    assert "Trying wheels" in result.err
    assert "tqdm==3.1" in Path("requirements.lock").read_text()
    assert cli("why", "tqdm").out.startswith("tqdm 3.1 is locked")
