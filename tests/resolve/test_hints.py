"""Every refusal says what to do next."""

import pytest

import cudaresolve
from cudaresolve import make_target
from cudaresolve.resolve.locking import NoLockError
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


def test_with_two_faults_no_release_is_suggested_unproved(index, lock):
    for version in ("1.0", "2.0", "3.0"):
        index.add("lib", version)
    assert hints(lock("lib==2.0.dev1 absent")) == [
        "change or remove lib==2.0.dev1 at requirements.txt:1"
    ]


def test_a_missing_dependency_is_not_blamed_on_spelling(index, lock):
    index.add("app", "1", requires=["private"])
    assert hints(lock("app")) == [
        "pass --extra-index-url if private is on another index",
    ]


def remedies(*requirements, gpu="A100", **options):
    target = make_target(gpu, "580", python_version="3.11", platform="linux-x86_64")
    with pytest.raises(NoLockError) as refusal:
        cudaresolve.lock(requirements, target, **options)
    return refusal.value.remedies


def test_a_refusal_carries_every_flag_that_it_takes(source_only, index):
    add_sdist(index, "mamba-ssm", "1.0", static("mamba-ssm", "1.0"))
    index.add("lib", "2")
    (remedy,) = remedies("flash-attn", "mamba-ssm", "lib==1")
    assert remedy.allow_build == {"flash-attn", "mamba-ssm"}
    assert remedy.relax and [(c.old, c.new) for c in remedy.changes] == [("lib==1", "lib==2")]


@pytest.mark.parametrize("old", [{"tag": "cp39-none-any"}, {"python": "<3.10"}])
def test_another_python_comes_before_moving_a_pin(index, old):
    index.add("app", "1", requires=["lib==1"])
    index.add("app", "2")
    index.add("lib", "1", **old)
    python, relax = remedies("app==1")
    assert (python.python, python.relax, relax.relax) == ((3, 9), False, True)


@pytest.mark.parametrize(("day", "first"), [("2020-03-01", "relax"), ("2024-01-01", "cpu_ok")])
def test_doing_without_kernels_comes_before_moving_a_pin_by_years(index, day, first):
    index.add("kerns", "1", {"kerns/k.so": "sm80.so"}, uploaded="2020-01-01T00:00Z")
    index.add("kerns", "2", {"kerns/k.so": "sm90.so"}, uploaded=f"{day}T00:00Z")
    assert getattr(remedies("kerns==1", gpu="H100")[0], first)


def test_a_trial_that_gives_up_yields_no_hint(index, monkeypatch):
    index.add("lib", "2")
    assert remedies("lib==1")
    monkeypatch.setattr("cudaresolve.resolve.remedies.ALL_HINTS", 1)
    assert not remedies("lib==1")


def test_a_setting_that_hides_the_gpu_builds_is_named(index, lock):
    index.add("torch", "2.10.0", {"torch/lib/libtorch_cpu.so": "torch_cpu_new.so"})
    first = hints(lock("torch"))[0]
    assert "pytorch index" in first and "--no-vendor-indexes" in first
