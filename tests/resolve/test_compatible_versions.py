"""Rules about neighbours hold, and `--relax` changes little."""

from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cudaresolve.index.files import Release
from cudaresolve.resolve.ranking import within_bounds
from tests.support import HOST


def on(day):
    return {"uploaded": f"{day}T00:00:00Z"}


@pytest.fixture
def aged(index):
    index.add("app", "1", requires=["hub", "certifi"], **on("2023-06-01"))
    index.add("app", "2", requires=["hub"], **on("2023-09-01"))
    for name in ("hub", "certifi"):
        index.add(name, "1", **on("2023-01-01"))
        index.add(name, "2", **on("2024-06-01"))
        index.add(name, "3", **on("2025-06-01"))


def test_a_requirement_that_holds_only_beside_a_third_package(index, lock):
    for name, version in [("deepface", "0.0.93"), ("tf-keras", "2.16.0")]:
        index.add(name, version)
    index.add("tensorflow", "2.16.1")
    index.add("tensorflow", "2.15.0")
    assert "tf-keras" in lock("deepface tensorflow", gpu="none").pins
    assert "tf-keras" not in lock("deepface tensorflow<2.16", gpu="none").pins


def test_relax_moves_the_fewest_lines_by_the_least(index, lock):
    for version, kernels in (("1", "sm80.so"), ("2", "torch_cu12.so"), ("3", "torch_cu12.so")):
        index.add("kerns", version, {"kerns/k.so": kernels}, requires=["nvidia-cuda-runtime-cu12"])
    index.add_torch("2.10.0", 12)
    index.add("other", "1")
    index.add("other", "2")
    assert lock("kerns==1 other==1", gpu="RTX 5090").code == 1
    result = lock("kerns==1 other==1", "--relax", gpu="RTX 5090")
    assert (result.pins["kerns"], result.pins["other"]) == ("2", "1")
    assert "-kerns==1\n  +kerns==2" in result.err and "-other" not in result.err


def test_relax_steps_past_a_release_that_is_missing_or_invalid(index, lock):
    index.add("lib", "1", requires=["dep>=1.*"])
    index.add("lib", "2")
    assert lock("lib==1", "--relax").pins == {"lib": "2"}
    assert lock("lib==3", "--relax").pins == {"lib": "2"}


def test_an_unchanged_lock_needs_no_index(aged, index, cli):
    Path("requirements.txt").write_text("app\n")
    flags = ("--gpu", "A100", "--driver", "580", *HOST)
    assert cli("lock", *flags).code == 0
    index.requests.clear()
    empty = ("--cache-dir", "../empty")
    for command in (["lock"], ["lock", "--check"]):
        assert cli(*command, *flags, *empty).code == 0
    assert not index.requests
    lock = Path("requirements.lock")
    lock.write_text(lock.read_text().replace("hub==3", "hub==9"))
    assert cli("check", *flags, *empty).code == 3


def test_check_accepts_what_an_override_settled(index, cli):
    index.add("librosa", "0.9.2")
    index.add("setuptools", "82")
    Path("overrides.txt").write_text("setuptools>=82\n")
    flags = ("--gpu", "none", *HOST)
    assert cli("lock", "librosa", "--override", "overrides.txt", *flags).code == 0
    assert cli("check", "--strict", *flags).code == 0


def test_constraints_name_the_requirements_that_were_given_as_arguments(aged, cli):
    cli("lock", "hub", "-o", "constraints.txt", "--gpu", "none", *HOST)
    assert "pip install -c constraints.txt hub\n" in Path("constraints.txt").read_text()


def test_a_cpu_build_that_is_meant_for_use_stands_in_for_a_gpu_build(index, lock):
    for name in ("torchcodec", "stranger"):
        index.add(name, "0.13", {f"{name}/core.so": "plain.so"})
        index.add(name, "0.14", {f"{name}/core.so": "sm80.so"})
    index.add_torch("2.11.0", 12)
    assert lock("torchcodec", gpu="H100").pins["torchcodec"] == "0.13"
    assert lock("stranger", "-U", gpu="H100").code == 1


@pytest.mark.parametrize(
    "text", ["<2", "<=2", "==2.0", "==2.*", ">2", ">=2.0.0.1,<3", "~=2.0", "==2+cu1"]
)
def test_bisection_leaves_out_no_release_that_a_range_allows(text):
    versions = [
        "1!0.1",
        "3",
        "2.1",
        "2.0.0.2",
        "2.0.0.1",
        "2.0.post1",
        "2.0+cu1",
        "2",
        "2.0rc1",
        "2.0.dev1",
        "1.9",
    ]
    releases = [Release("a", Version(v), None, list) for v in versions]
    specifier = SpecifierSet(text, prereleases=True)
    kept = within_bounds(releases, [specifier])
    assert [r for r in kept if r.version in specifier] == [
        r for r in releases if r.version in specifier
    ]


def test_a_long_walk_past_releases_that_a_line_rules_out_is_made_once(index, lock, monkeypatch):
    for n in range(1, 81):
        index.add("core", str(n), requires=["http>=2"] if n > 3 else ["http"])
        index.add("sdk", str(n), requires=[f"core>={n}"])
        index.add("async-sdk", str(n), requires=[f"core>={n},<{n + 5}"])
    index.add("http", "1")
    index.add("http", "2")
    monkeypatch.setattr("cudaresolve.resolve.provider.ONE_SEARCH", 12_000)
    pins = lock("sdk http<2 async-sdk").pins
    assert pins == {"sdk": "3", "async-sdk": "3", "core": "3", "http": "1"}


def test_relax_does_not_sink_a_line_years_back_to_escape_a_bound(index, lock):
    index.add("base", "2", **on("2024-01-01"))
    index.add("layers", "1", **on("2019-01-01"))
    for version in range(2, 6):
        index.add("layers", str(version), requires=["base<2"], **on(f"2022-0{version}-01"))
    index.add("layers", "6", **on("2024-01-01"))
    assert lock("base layers==2", "--relax").pins["layers"] == "6"


def test_a_neighbours_bound_opens_an_ancient_release_of_a_framework_named_bare(index, lock):
    for version in ("0.4.23", "0.4.30"):
        index.add("jax-cuda12-plugin", version, {"plugin/k.so": "sm80.so"})
        plugin = f"jax-cuda12-plugin=={version}; extra == 'cuda12'"
        index.add("jax", version, requires=[plugin])
        index.add("jaxlib", version)
    index.add("chex", "0.1.7", requires=["jax"])
    result = lock("jax chex", "--system-cuda", "12")
    assert result.pins.get("jax") == "0.4.23", result.err
