"""Every refusal says what to do next."""

import pytest

from tests.index.making import add_sdist, static


def hints(result):
    assert result.code == 1, result.err
    return [line[6:] for line in result.err.splitlines() if line.startswith("hint: ")]


@pytest.fixture
def source_only(index):
    add_sdist(index, "flash-attn", "2.0", static("flash-attn", "2.0"))


def test_gpu_source_is_offered_to_be_built(source_only, lock):
    (hint,) = hints(lock("flash-attn"))
    assert hint.startswith("--allow-build flash-attn locks its source")
    assert lock("flash-attn", "--allow-build", "flash-attn").code == 0


def test_neither_a_build_nor_a_waiver_is_offered_for_a_gpu_that_it_cannot_use(source_only, lock):
    assert hints(lock("flash-attn", gpu="T4")) == [
        "flash-attn is not made for this GPU, so the program has to do without it"
    ]


def test_a_build_is_not_promised_where_more_is_wrong(source_only, lock):
    assert hints(lock("flash-attn absent"))[0].startswith("--allow-build flash-attn admits")


def test_with_two_faults_the_first_line_is_named_with_its_nearest_release(index, lock):
    for version in ("1.0", "2.0", "3.0"):
        index.add("lib", version)
    assert hints(lock("lib==2.0.dev1 absent")) == [
        "relax or remove lib==2.0.dev1 at requirements.txt:1;"
        " the nearest listed release to try is 2.0"
    ]


def test_a_missing_dependency_is_not_blamed_on_spelling(index, lock):
    index.add("app", "1", requires=["private"])
    assert hints(lock("app")) == [
        "pass --extra-index-url if private is on another index",
    ]


def test_a_retired_name_is_told_the_python_on_which_its_successor_runs(index, lock):
    index.add("tensorflow-gpu", "2.11.0", {"tensorflow/k.so": "sm80.so"})
    tag = "cp313-cp313-manylinux_2_17_x86_64"
    index.add("tensorflow", "2.21.0", {"tensorflow/k.so": "torch_cu12.so"}, tag=tag)
    result = lock("tensorflow-gpu", "--system-cuda", "12", gpu="RTX 5090")
    assert "3.13 is the oldest for which tensorflow runs here, in the place of" in result.err
