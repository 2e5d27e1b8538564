"""Broken environments from end to end: the cause is named, and the pasted fix makes them pass."""

import json
import sys

import pytest

from cudaresolve.audit.installed import commands
from tests.audit.doctor_support import LOCAL_TAG, TAG, TORCH, env  # noqa: F401

# ruff: noqa: F811

NO_IMAGE = "no kernel image is available for execution on the device"
NO_CUDA = "xFormers wasn't build with CUDA support"


def xformers(fixture):
    return {"xformers/_C.so": fixture}


def mended(env, result, **target):
    assert result.code == 1
    env.paste(result)
    report = env.report(**target)
    assert report["status"] == "runs"
    return {package["name"]: package["version"] for package in report["packages"]}


def test_report_a_no_kernel_image(env, index):
    index.add_torch("9.0", 12, symbols="old", tag=TAG)
    index.add("xformers", "0.0.13", xformers("extension_cu12.so"), requires=["torch"], tag=TAG)
    index.add("xformers", "0.0.16", xformers("extension_retired.so"), requires=["torch"], tag=TAG)
    env.add_torch(libtorch_cpu="torch_cpu_old.so")
    env.add("xformers", "0.0.13", xformers("extension_cu12.so"), requires=["torch"])
    result = env.doctor(gpu="V100")
    assert "error: xformers 0.0.13 has no kernels for V100 (sm_70)" in result.out
    assert NO_IMAGE in result.out
    assert "Fix (xformers 0.0.13 -> 0.0.16):\n  cudaresolve install --repair " in result.out
    assert mended(env, result, gpu="V100")["torch"] == "9.0"


def test_report_b_built_for_another_cuda(env, index):
    index.add_torch("9.0", 12, tag=TAG)
    index.add_torch("9.1", 13, tag=TAG)
    index.add("xformers", "0.0.35", xformers("extension_cu12.so"), requires=["torch"], tag=TAG)
    env.add("nvidia-cuda-runtime", "13.0", {"nvidia/cu13/lib/libcudart.so.13": "cudart13.so"})
    files = TORCH | {"torch/lib/libtorch_cuda.so": "torch_cu13.so"}
    env.add("torch", "9.1", files, requires=["nvidia-cuda-runtime"])
    env.add("xformers", "0.0.35", xformers("extension_cu12.so"), requires=["torch"])
    result = env.doctor()
    assert "_C.so needs libcudart.so.12, which is not installed" in result.out
    assert NO_CUDA in result.out
    after = {"torch": "9.0", "xformers": "0.0.35", "nvidia-cuda-runtime-cu12": "12.0"}
    assert mended(env, result) == after


@pytest.mark.parametrize("files", [xformers("plain.so"), {"xformers/__init__.py": b""}])
def test_report_b_built_without_kernels(env, index, files):
    index.add_torch("9.0", 12, tag=TAG)
    index.add("xformers", "0.0.35", xformers("extension_cu12.so"), requires=["torch"], tag=TAG)
    env.add_torch()
    env.know("xformers", "0.0.35", xformers("extension_cu12.so"), requires=["torch"])
    env.add("xformers", "0.0.35", files, requires=["torch"], tag=LOCAL_TAG)
    result = env.doctor()
    assert "holds no CUDA kernels" in result.out and "built from source" in result.out
    assert NO_CUDA in result.out
    assert mended(env, result)["xformers"] == "0.0.35"


def test_the_missing_symbol_is_named(env):
    env.add_torch()
    env.add("fused", "1.0", {"fused/_C.so": "extension_retired.so"})
    [finding] = env.report("--no-fix")["findings"]
    assert finding["symptom"] == "undefined symbol: _ZN3c107retiredEv"


def test_twins_leave_one_whole(env, index):
    gpu = {"onnxruntime/capi/core.so": "sm80.so"}
    cpu = {"onnxruntime/capi/core.so": "plain.so"}
    for name, files in (("onnxruntime-gpu", gpu), ("onnxruntime", cpu)):
        index.add(name, "1.0", files, tag=TAG)
        env.add(name, "1.0", files)
    env.add("rembg", "1.0", requires=["onnxruntime"])
    index.add("rembg", "1.0", requires=["onnxruntime"])
    result = env.doctor()
    assert "overwrite each other" in result.out
    assert mended(env, result) == {"onnxruntime-gpu": "1.0"}


def test_a_deleted_runtime_wheel_is_added(env, index):
    index.add_torch("9.0", 12, tag=TAG)
    files = TORCH | {"torch/__init__.py": b""}
    env.add("torch", "9.0", files, requires=["nvidia-cuda-runtime-cu12"], known=True)
    result = env.doctor()
    assert "libcudart.so.12: cannot open shared object file" in result.out
    assert "torch==" not in result.out
    assert "nvidia-cuda-runtime-cu12" in mended(env, result)


def test_the_fix_keeps_to_the_limits_of_other_packages(env, index):
    for version in ("1.0", "2.0", "3.0"):
        index.add("helper", version)
    index.add("sparse-ops", "1.1", {"k.so": "sm80_ptx.so"}, requires=["helper>=3"], tag=TAG)
    index.add("sparse-ops", "1.2", {"k.so": "sm80_ptx.so"}, requires=["helper>=2"], tag=TAG)
    env.add("sparse-ops", "1.0", {"k.so": "sm80.so"}, requires=["helper"])
    env.add("helper", "1.0")
    env.add("bystander", "1.0", requires=["helper<3"])
    assert env.report(gpu="H100")["fix"]["install"] == ["helper==2.0", "sparse-ops==1.2"]


def test_the_users_own_code_is_not_swapped_for_a_namesake(env, index):
    index.add("mine", "2.0", {"mine.so": "sm80_ptx.so"}, tag=TAG)
    info = env.add("mine", "1.0", {"mine.so": "sm80.so"}, tag=LOCAL_TAG)
    (info / "direct_url.json").write_text(json.dumps({"url": "file:///src", "dir_info": {}}))
    report = env.report(gpu="H100")
    assert report["fix"] is None
    assert "cudaresolve toolchain" in report["hints"][0]


def test_findings_do_not_need_the_index(env, index, monkeypatch):
    monkeypatch.setenv("PIP_RETRIES", "0")
    index.hooks.append(lambda request: request.reply(503) or True)
    env.add_torch()
    result = env.doctor(gpu="P100")
    assert result.code == 1
    assert NO_IMAGE in result.out and "no fix could be worked out" in result.out


def test_where_no_release_runs(env, index):
    index.add_torch("9.0", 12, tag=TAG)
    env.add_torch()
    report = env.report(gpu="P100")
    assert report["fix"] is None and "no set of published releases" in report["hints"][0]


def test_the_fix_mends_what_its_own_change_would_break(env, index):
    """The new kernels need a newer helper, which has lost a name that peft imports."""
    for version, code in (("1.0", b"old = 1"), ("2.0", b"old = new = 1"), ("3.0", b"new = 1")):
        index.add("helper", version, {"helper.py": code}, tag="py3-none-any")
    peft = {"files": {"peft.py": b"from helper import old"}, "requires": ["helper", "sparse-ops"]}
    index.add("peft", "1.0", tag="py3-none-any", **peft)
    index.add("sparse-ops", "1.1", {"k.so": "sm80_ptx.so"}, requires=["helper>1"], tag=TAG)
    env.add("sparse-ops", "1.0", {"k.so": "sm80.so"}, requires=["helper"])
    env.add("helper", "3.0", {"helper.py": b"new = 1"})
    env.add("peft", "1.0", **peft)
    assert mended(env, env.doctor(gpu="H100"), gpu="H100") == {"sparse-ops": "1.1"}
    assert env.doctor("--imports", gpu="H100").code == 0


@pytest.mark.parametrize("harm", ["uninstalled", "deleted", "upgraded"])
def test_a_failed_import_gets_the_same_fix(env, index, harm):
    old = {"hub/__init__.py": b"from hub.files import get", "hub/files.py": b"get = 1"}
    new = {"hub/__init__.py": b""}
    app = {"files": {"app.py": b"from hub import get"}, "requires": ["hub"]}
    index.add("hub", "1.0", old, tag="py3-none-any")
    index.add("hub", "2.0", new, tag="py3-none-any")
    index.add("app", "1.0", tag="py3-none-any", **app)
    env.add("app", "1.0", **app)
    if harm == "upgraded":
        env.add("hub", "2.0", new)
    if harm == "deleted":
        env.add("hub", "1.0", old)
        (env.site / "hub/files.py").unlink()
    result = env.doctor("--imports")
    assert (result.code, "app 1.0 does not import" in result.out) == (1, True)
    env.paste(result)
    assert env.report("--imports")["imported"] == ["app"]


def test_the_fix_holds_no_credentials(env, index):
    index.add("sparse-ops", "1.1", {"k.so": "sm80_ptx.so"}, tag=TAG)
    env.add("sparse-ops", "1.0", {"k.so": "sm80.so"})
    result = env.doctor("--index-url", index.url.replace("//", "//me:secret@"), gpu="H100")
    assert f"--index-url {index.url}" in result.out and "secret" not in result.out


def test_windows_gets_a_line_for_each_command(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    steps = [[r"C:\my env\python.exe", "-m", "pip"], ["uv", "pip"]]
    assert commands.for_shell(steps) == [r'"C:\my env\python.exe" -m pip', "uv pip"]


def test_worst_findings_come_first(env):
    env.add_torch()
    env.add("aaa", "1.0", {"aaa.so": "sm80.so"})
    env.add("bbb", "1.0", {"bbb.so": "sm80_ptx.so"})
    env.add("zzz", "1.0", {"zzz.so": "extension_retired.so"})
    assert env.findings(gpu="H100") == [
        ("error", "torch", "zzz"),
        ("error", "kernels", "aaa"),
        ("warning", "jit", "bbb"),
    ]


@pytest.mark.parametrize(
    ("fixture", "gpu", "driver", "symptom"),
    [
        ("sm80.so", "A100", "470", "CUDA driver version is insufficient"),
        ("sm80_ptx.so", "H100", "535", "compiled with an unsupported toolchain"),
        ("sm80_zstd.so", "A100", "535", "device kernel image is invalid"),
    ],
)
def test_a_driver_too_old(env, fixture, gpu, driver, symptom):
    env.add("sparse-ops", "1.0", {"k.so": fixture})
    [finding] = env.report("--no-fix", gpu=gpu, driver=driver)["findings"]
    assert symptom in finding["symptom"]


def test_a_cpu_build_fails_unless_accepted(env):
    env.add("torch", "9.0", {"torch/lib/libtorch_cpu.so": "torch_cpu_new.so"})
    assert "Torch not compiled with CUDA enabled" in env.doctor("--no-fix").out
    assert env.findings("--cpu-ok", "torch") == [("warning", "waived", "torch")]


def test_a_library_that_nothing_uses_only_warns(env):
    env.add_torch()
    env.add("nvidia-cuda-runtime", "13.0", {"nvidia/cu13/lib/libcudart.so.13": "cudart13.so"})
    assert env.findings(driver="550") == [("warning", "driver", "nvidia-cuda-runtime")]


def test_metadata_that_disagrees_warns(env):
    env.add_torch()
    env.add("fused", "1.0", {"fused.so": "extension_cu12.so"}, requires=["torch==8.0"])
    env.add("jax", "0.6.0", requires=["jax-cuda12-plugin; extra == 'cuda12'"])
    assert env.findings() == [("error", "cpu-build", "jax"), ("warning", "requirement", "fused")]


def test_a_package_that_cannot_find_its_libraries_fails_without_a_loader(env):
    env.add("nvidia-cublas-cu12", "12.0", {"nvidia/cublas/lib/libcublas.so.12": "plain.so"})
    env.add("ctranslate2", "4.9", {"ctranslate2/_ext.so": "torch_cu12.so"})
    env.add_torch()
    (note,) = (f for f in env.report("--no-fix")["findings"] if f["project"] == "ctranslate2")
    assert (note["level"], note["kind"]) == ("error", "library")
    assert "libcublas.so.12 in NVIDIA's wheels" in note["message"]
