"""What a bare `lock` reads in a repository."""

import os
from pathlib import Path

import pytest

from tests.installing import add_sdist, commit, make_project, needs_git, publish, write_tree

A100 = ("--gpu", "A100", "--driver", "580", "--platform", "linux-x86_64", "--glibc", "2.28")


@pytest.fixture
def packages(index):
    for name in ("einops", "tqdm", "rich", "pytest", "gradio"):
        publish(index, name, "1", "", "2022-01-01")
    publish(index, "pyyaml", "1", "", "2022-01-01", more={"yaml/__init__.py": b""})
    publish(index, "hub", "1", "old_name = 1", "2022-01-01")
    publish(index, "hub", "2", "new_name = 1", "2025-01-01")
    return index


@pytest.fixture
def locked(cli, packages):
    def run(files, *flags, python=("--python-version", "3.11")):
        write_tree(files)
        return cli("lock", "-o", "-", *A100, *python, *flags)

    return run


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"requirements.txt": "einops", "requirements-dev.txt": "pytest"}, {"einops"}),
        ({"requirements/base.txt": "einops", "requirements/test.txt": "pytest"}, {"einops"}),
        ({"requirements-gpu.txt": "einops", "requirements-cpu.txt": "tqdm"}, {"einops"}),
        ({"requirements.txt": "einops", "requirements_cuda.txt": "tqdm"}, {"einops", "tqdm"}),
        ({"requirements.txt": "einops", "requirements-rocm.txt": "tqdm"}, {"einops"}),
        ({"model/requirements.txt": "einops", "docs/requirements.txt": "rich"}, {"einops"}),
        ({"requirements.txt": "einops", "pyproject.toml": "[tool.ruff]\n"}, {"einops"}),
    ],
)
def test_the_files_for_using_a_project_on_the_gpu_are_read(locked, files, expected):
    assert set(locked({"demo.py": "", **files}).pins) == expected


def test_two_equally_good_choices_are_left_to_the_user(locked):
    result = locked({"a/requirements.txt": "einops", "b/requirements.txt": "tqdm"})
    assert result.code == 2
    assert "2 folders have requirements of their own" in result.err
    assert "cudaresolve install a" in result.err


def test_an_undeclared_import_is_added_and_an_optional_one_is_not(locked):
    helper = "import yaml\ntry:\n    import rich\nexcept ImportError:\n    rich = None\n"
    files = {"requirements.txt": "einops", "demo.py": "import os, helper", "helper.py": helper}
    result = locked(files)
    assert set(result.pins) == {"einops", "pyyaml"}
    assert "pyyaml (helper.py:1)" in result.err


def test_an_unknown_module_is_never_looked_for_on_the_index(locked, packages):
    publish(packages, "strangers", "1", "", "2022-01-01")
    result = locked({"requirements.txt": "einops", "demo.py": "import strangers"})
    assert set(result.pins) == {"einops"}


def test_a_module_of_the_project_is_not_taken_for_a_package(locked):
    files = {"requirements.txt": "einops", "demo.py": "import tqdm", "tqdm/__init__.py": ""}
    assert set(locked(files).pins) == {"einops"}


def test_a_file_that_is_named_has_nothing_inferred(locked):
    files = {"requirements.txt": "einops", "demo.py": "import yaml"}
    assert set(locked(files, "requirements.txt").pins) == {"einops"}


def test_a_lock_keeps_the_inputs_that_it_was_made_from(cli, packages):
    write_tree({"requirements.txt": "tqdm", "mine.txt": "einops", "demo.py": "import yaml"})
    flags = (*A100, "--python-version", "3.11")
    assert cli("lock", "mine.txt", *flags).code == 0
    before = Path("requirements.lock").read_text()
    assert cli("lock", *flags).code == 0
    assert Path("requirements.lock").read_text() == before


def test_a_readme_serves_where_there_is_no_file_and_adds_no_source(locked):
    readme = (
        "```\npip install einops \\\n  gradio\n"
        "pip install rich --extra-index-url https://elsewhere.invalid/simple\n"
        "pip install git+https://elsewhere.invalid/x.git\n```\n"
    )
    result = locked({"README.md": readme, "demo.py": "import einops"})
    assert set(result.pins) == {"einops", "gradio"}
    assert "elsewhere" not in result.out


def test_an_imported_name_bounds_a_version(locked):
    result = locked({"requirements.txt": "hub", "demo.py": "from hub import old_name"})
    assert result.pins == {"hub": "1"}


@needs_git
def test_the_last_commit_dates_what_is_not_pinned(locked, monkeypatch):
    write_tree({"requirements.txt": "hub", "demo.py": "import hub"})
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2023-03-01T12:00:00Z")
    commit(os.curdir)
    result = locked({})
    assert result.pins == {"hub": "1"}
    assert "2023-03-01, the code's last commit" in result.err


def test_a_lock_of_uv_gives_the_preferred_versions(locked):
    other = (
        'version = 1\nrequires-python = ">=3.9"\n[[package]]\nname = "hub"\nversion = "1"\n'
        'source = { registry = "https://index.invalid/simple" }\n'
    )
    result = locked({"requirements.txt": "hub", "demo.py": "import hub", "uv.lock": other})
    assert result.pins == {"hub": "1"}


def test_an_old_conda_file_is_served_by_wheels(locked):
    environment = (
        "channels: [pytorch, defaults]\ndependencies:\n  - python=3.11\n  - cudatoolkit=11.0\n"
        "  - tqdm\n  - pip:\n    - einops\n"
    )
    result = locked({"environment.yml": environment, "demo.py": "import tqdm"})
    assert set(result.pins) == {"einops", "tqdm"}


def test_a_package_is_locked_as_editable_with_its_requirements(locked):
    make_project(os.curdir, "own", requires=["einops"])
    result = locked({"own/__init__.py": "import einops"})
    assert set(result.pins) == {"einops"}
    assert "# also: -e ." in result.out


def test_the_python_is_the_newest_on_which_the_pins_install(locked, packages):
    packages.add("native", "1", tag="cp310-cp310-manylinux_2_17_x86_64")
    packages.add("native", "1", tag="cp39-cp39-manylinux_2_17_x86_64")
    result = locked({"requirements.txt": "native==1", "demo.py": ""}, python=())
    assert result.code == 0, result.err
    assert "--python-version 3.10" in result.out


def test_a_stated_python_is_taken(locked):
    readme = "conda create -n x python=3.9\n"
    result = locked({"requirements.txt": "einops", "demo.py": "", "README.md": readme}, python=())
    assert "--python-version 3.9" in result.out


def test_why_and_check_take_the_target_from_the_lock(cli, packages):
    write_tree({"requirements.txt": "hub", "demo.py": "from hub import old_name"})
    assert cli("lock", *A100, "--python-version", "3.10").code == 0
    why = cli("why", "hub")
    assert "hub 1 is locked for A100" in why.out
    assert "Python 3.10" in why.out
    assert cli("check").code == 0


def test_a_python_with_a_wheel_of_a_dependency_beats_one_with_its_old_source(locked, packages):
    publish(packages, "simulator", "1", "", "2022-01-01", ["renderer"])
    add_sdist(packages, "renderer", "1")
    packages.add("renderer", "2", tag="cp39-cp39-manylinux_2_17_x86_64")
    packages.add("arrays", "1", tag="cp39-cp39-manylinux_2_17_x86_64")
    for number in range(2, 32):
        packages.add("arrays", str(number), tag="cp310-abi3-manylinux_2_17_x86_64")
    result = locked({"requirements.txt": "simulator\narrays", "demo.py": ""}, python=())
    assert result.pins == {"simulator": "1", "renderer": "2", "arrays": "1"}
