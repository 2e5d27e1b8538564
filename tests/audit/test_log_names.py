"""`doctor --log` says in which release a missing name came or went."""

from pathlib import Path

import pytest

TRACEBACK = """Traceback (most recent call last):
  File "/v/lib/python3.11/site-packages/diffusers/utils.py", line 1, in <module>
"""


@pytest.fixture
def explain(index, cli):
    for version in range(1, 10):
        code = ("old = 1" if version < 4 else "new = 1") + "\nalways = 1"
        files = {"huggingface_hub/__init__.py": code.encode()}
        index.add("huggingface-hub", f"0.{version}", files, tag="py3-none-any")

    def run(text):
        Path("pasted.log").write_text(text)
        return cli("doctor", "--log", "pasted.log")

    return run


def test_a_name_that_went_gets_its_release_a_command_and_its_importer(explain, cli):
    result = explain(TRACEBACK + "ImportError: cannot import name 'old' from 'huggingface_hub'")
    assert result.code == 1
    assert "huggingface_hub.old went in huggingface-hub 0.4" in result.out
    assert "`cudaresolve install 'huggingface-hub<0.4'`" in result.out
    assert "diffusers imports it" in " ".join(result.out.split())


def test_a_name_that_came_later(explain):
    result = explain("AttributeError: module 'huggingface_hub' has no attribute 'new'")
    assert "came in huggingface-hub 0.4" in result.out and "'huggingface-hub>=0.4'" in result.out


@pytest.mark.parametrize("name", ["always", "misspelt"])
def test_no_version_is_blamed_for_a_name_that_every_release_has_or_lacks(explain, name):
    assert explain(f"AttributeError: module 'huggingface_hub' has no attribute '{name}'").code == 3


def test_a_missing_module_gets_its_project_and_a_strangers_gets_none(explain, index):
    assert "install scikit-learn`" in explain("ModuleNotFoundError: No module named 'sklearn'").out
    index.requests.clear()
    assert explain("ModuleNotFoundError: No module named 'secret_project'").code == 3
    assert not index.requests


def test_an_error_that_states_its_bound(explain):
    result = explain("ImportError: \nUsing the Trainer requires `accelerate>=0.26.0`: run pip")
    assert "'accelerate>=0.26.0'" in result.out


def test_a_missing_system_library(explain):
    result = explain("ImportError: libGL.so.1: cannot open shared object file: No such file")
    assert "`apt-get install libgl1`" in result.out


def test_a_library_that_no_table_lists_is_still_named(explain):
    error = "OSError: {}: cannot open shared object file: No such file"
    assert "`apt-file search librare.so.3`" in explain(error.format("librare.so.3")).out
    assert "apt-file" not in explain(error.format("libtorch_cuda_cu.so")).out


def test_an_error_that_wraps_another_on_its_next_line(explain):
    result = explain(
        "RuntimeError: Failed to import diffusers because of the following error:\n"
        "cannot import name 'old' from 'huggingface_hub'"
    )
    assert "'huggingface-hub<0.4'" in result.out
