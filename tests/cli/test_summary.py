"""What `lock` and `check` say when all is well."""

from pathlib import Path

import pytest

from tests.support import HOST

A100 = ("--gpu", "A100", "--driver", "580", *HOST)


@pytest.fixture
def project(index):
    index.add_torch("2.10.0", 12)
    weights = {"trainer/weights.txt": bytes(2_000_000)}
    index.add("trainer", "1.5", weights, requires=["torch"], tag="py3-none-any", stored=True)
    Path("requirements.txt").write_text("trainer\n")


def test_a_lock_leads_with_what_was_asked_for_and_ends_with_the_next_step(project, cli):
    assert cli("lock", *A100).err.splitlines()[2:] == [
        "  trainer  1.5",
        "  and 2 more, including torch 2.10.0 (CUDA 12.9)",
        "",
        "The download is 2.0 MB. Install it with:",
        "  pip install --require-hashes -r requirements.lock",
    ]


def test_architectures_and_evidence_are_shown_on_request(project, cli):
    evidence = "sm_90 sm_100 sm_120 and no PTX; CUDA 12.9 (measured)"
    assert evidence in cli("lock", "-v", *A100).err
    assert evidence in cli("check", "-v", *A100).out
    assert "sm_90" not in cli("check", *A100).out
    assert "sm_90 sm_100 sm_120" in Path("requirements.lock").read_text()


def test_a_size_that_the_index_does_not_give_is_not_made_up(project, index, cli):
    index.json = False
    assert "download" not in cli("lock", *A100).err


def test_a_long_list_is_all_there_in_a_few_lines(index, lock):
    names = [f"part{number}" for number in range(40)]
    for name in names:
        index.add(name, "1.0")
    index.add_torch("2.10.0", 12)
    said = lock([*names, "torch"]).err
    assert all(f"{name} 1.0" in said for name in names)
    assert said.splitlines()[2] == "  torch  2.10.0  CUDA 12.9"
    assert len(said.splitlines()) < 15
