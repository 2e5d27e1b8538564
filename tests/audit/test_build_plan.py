import pytest

from cudaresolve import data
from cudaresolve.build.toolchain.plan import build_plan, span
from cudaresolve.errors import IncompatibleError, UnfinishedError
from cudaresolve.target.declare import Declaration


def plan(gpus, driver, project=None, torch=None):
    declared = Declaration(tuple(gpus.split()), driver, None, "3.11", "linux-x86_64", "2.35")
    return build_plan(declared.target(), project, torch)


@pytest.mark.parametrize(
    ("gpus", "driver", "torch", "toolkits"),
    [
        ("V100", "580", None, "9.0 to 12.9"),
        ("V100 5090", "580", None, "12.8 to 12.9"),
        ("A100", "470", None, "11.0 to 11.8"),
        ("A100", "535", None, "11.0 to 12.9"),
        ("T4", "440", None, "10.0 to 10.2"),
        ("A100", "580", (12, 4), "12.0 to 12.9"),
        ("H100", "580", (11, 7), "11.8"),
    ],
)
def test_toolkit_range(gpus, driver, torch, toolkits):
    found = plan(gpus, driver, torch=torch)
    assert span(found.first, found.last) == toolkits


def test_variables_ask_for_machine_code_once_for_each_architecture():
    assert plan("5090 L4 4090", "580").variables == {
        "TORCH_CUDA_ARCH_LIST": "8.9;12.0",
        "FORCE_CUDA": "1",
        "CUDAARCHS": "89-real;120-real",
        "CMAKE_ARGS": "-DCMAKE_CUDA_ARCHITECTURES=89-real;120-real",
    }


def test_a_torch_older_than_the_gpu_gets_an_architecture_that_it_knows():
    found = plan("4090", "550", torch=(11, 3))
    assert (found.variables["TORCH_CUDA_ARCH_LIST"], found.first) == ("8.6", (11, 1))


def test_flash_attn_gets_the_first_of_each_generation():
    variables = plan("3090 4090 H100", "580", "Flash_Attn").variables
    assert variables["FLASH_ATTN_CUDA_ARCHS"] == "80;90"


@pytest.mark.parametrize("project", data.table("toolchain")["projects"])
def test_every_project_has_a_source_and_values_that_fill_in(project):
    assert data.table("toolchain")["projects"][project]["source"]
    assert "{" not in "".join(plan("A100", "580", project).variables.values())


def test_a_project_that_ignores_torch_is_not_bound_by_it():
    assert plan("V100", "580", "llama-cpp-python", (13, 0)).last == (12, 9)


def test_a_conflict_names_both_sides():
    with pytest.raises(IncompatibleError) as caught:
        plan("V100", "580", torch=(13, 0))
    assert caught.value.details == (
        "torch is built for CUDA 13.0, so it needs CUDA 13.x",
        "V100 (sm_70) needs CUDA 12.9 or older",
    )


def test_a_gpu_newer_than_the_tables_is_not_guessed_at():
    with pytest.raises(UnfinishedError, match="sm_150"):
        plan("sm_150", "620")
