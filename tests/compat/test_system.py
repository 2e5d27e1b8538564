"""What wheels ask of the system, and NVIDIA's libraries inside them, from their bytes to a lock."""

import json
import re

import pytest

from tests.support import binary


@pytest.fixture
def add(index):
    def publish(name="kerns", version="1.0", requires=(), **files):
        members = {f"{name}/{path}.so": fixture for path, fixture in files.items()}
        return index.add(name, version, members, requires=requires)

    return publish


def system_line(result):
    return re.findall(r"^# system: (.*)", result.out, re.MULTILINE)


def test_a_cublas_that_is_linked_in_is_judged_by_its_own_modules(add, lock):
    add(_C="linked_in_cublas.so")
    assert lock("kerns", gpu="T4").code == 0
    refused = lock("kerns", gpu="H100")
    assert refused.code == 1
    assert "has cuBLAS linked in, with no kernels for H100" in refused.err


def test_kernels_with_such_names_are_a_packages_own_where_cublas_is_not_there(index, lock):
    library = binary("linked_in_cublas.so").replace(b"CUBLAS_LOGINFO", b"OTHERS_LOGINFO")
    index.add("kerns", "1.0", {"kerns/_C.so": library})
    assert lock("kerns", gpu="H100").code == 0


def test_an_nccl_that_is_linked_in_costs_only_the_use_of_several_gpus(add, lock):
    add(_C="linked_in_nccl.so")
    result = lock("kerns", gpu="H100")
    assert result.code == 0
    assert "the use of several GPUs: kerns 1.0 has" in result.err
    assert "several GPUs" not in lock("kerns", gpu="T4").err


def test_an_executable_stack_is_refused_from_glibc_2_41_and_told_before(add, lock):
    add(version="1.0", _m="module.so")
    add(version="2.0", _m="module_needs_helper.so", libhelper="stack.so")
    assert lock("kerns", "--glibc", "2.41").pins == {"kerns": "1.0"}
    refused = lock("kerns==2.0", "--glibc", "2.41")
    assert (refused.code, "libhelper.so asks for one" in refused.err) == (1, True)
    older = lock("kerns", "--glibc", "2.39")
    assert older.pins == {"kerns": "2.0"}
    assert "will not load on glibc 2.41 or newer" in older.out


def test_a_stack_in_a_library_that_no_module_links_refuses_only_a_gpu_package(add, lock):
    add("plain", _m="module.so", plugin="stack.so")
    add("kerns", _C="sm80.so", plugin="stack.so")
    assert [lock(name, "--glibc", "2.41").code for name in ("plain", "kerns")] == [0, 1]


def test_glibc_is_checked_in_the_libraries_beside_the_gpu_code(add, lock):
    add(_C="sm80.so", _m="module_needs_glibc.so")
    refused = lock("kerns")
    assert (refused.code, "_m.so needs GLIBC_2.38" in refused.err) == (1, True)
    assert lock("kerns", "--glibc", "2.38").code == 0


def test_a_library_of_the_system_is_listed_by_its_debian_package(add, lock):
    add(_m="module_needs_numa.so")
    result = lock("kerns")
    assert system_line(result) == ["libnuma1"]
    assert "kerns needs libnuma.so.1" in result.out
    assert "apt-get install libnuma1" in result.err
    summary = json.loads(lock("kerns", "-o", "requirements.lock", "--json").out)
    assert summary["system"]["debian"] == ["libnuma1"]


def test_a_library_that_the_wheel_holds_is_not_listed(index, lock):
    files = {"kerns/_m.so": "module_needs_numa.so", "kerns.libs/libnuma.so.1": "plain.so"}
    index.add("kerns", "1.0", files)
    assert "system" not in lock("kerns").out


def test_a_library_of_an_optional_part_is_listed_apart(add, lock):
    add("torchaudio", "2.5.0", _C="sm80.so", _sox="module_needs_numa.so")
    result = lock("torchaudio")
    assert system_line(result) == []
    assert "# system, for optional features: libnuma1" in result.out


def test_triton_needs_a_compiler_where_it_is_relied_on(index, add, lock):
    add("triton", "3.6.0", _m="module.so")
    index.add_torch("2.9.0", 12, requires=["triton"])
    add("vllm", "0.25.0", requires=["torch"], _C="sm80.so")
    assert system_line(lock("vllm")) == system_line(lock("triton")) == ["gcc libc6-dev"]
    assert system_line(lock("torch")) == []
    assert "triton needs gcc, for torch.compile" in lock("torch").out
    assert "gcc" not in lock("triton", "--cpu-ok", "triton").out


def test_a_lock_says_where_it_runs_and_what_sets_each_limit(index, add, lock, cli):
    index.add_torch("2.8.0", 13)
    add(_C="sm80.so", _m="module_needs_numa.so")
    assert lock("torch kerns", "-o", "requirements.lock").code == 0
    text = cli("inspect", "requirements.lock").out
    assert re.search(r"sm_80 +A100 +580 or newer +torch 2.8.0\n", text)
    assert re.search(r"sm_90 .* none +kerns 1.0 has no kernels for sm_90\n", text)
    assert "The system must have: libnuma1" in text
    rows = json.loads(cli("inspect", "requirements.lock", "--json").out)["runs_on"]
    running = {row["arch"]: row["driver"] for row in rows if row["driver"]}
    assert running == {80: "580", 86: "580", 89: "580"}


def test_each_row_of_that_table_agrees_with_check(index, lock, cli):
    index.add_torch("2.7.0", 12)
    assert lock("torch", "-o", "pylock.toml").code == 0
    for row in json.loads(cli("inspect", "pylock.toml", "--json").out)["runs_on"]:
        target = ("--gpu", f"sm_{row['arch']}", "--driver", row["driver"] or "580")
        code = cli("check", "pylock.toml", "--no-fix", *target).code
        assert (code == 0) == bool(row["driver"]), row


def test_another_tools_pins_are_inspected_with_no_gpu_at_hand(index, add, cli, tmp_path):
    add(_C="sm80.so")
    (tmp_path / "pins.txt").write_text("kerns==1.0\n")
    result = cli("inspect", tmp_path / "pins.txt", "--python-version", "3.11")
    assert (result.code, "A100" in result.out) == (0, True), result.err
    assert cli("inspect", "absent.lock").code == 2
