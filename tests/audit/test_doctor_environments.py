"""Finding environments, their locally built code, and the libraries around them."""

import json
import shutil

import pytest

from cudaresolve.audit.installed import probes
from cudaresolve.audit.installed import system as loader
from cudaresolve.errors import InputError
from cudaresolve.target import nvml
from cudaresolve.target.gpus import Gpu
from tests.audit.doctor_support import RUNTIME, TORCH, env  # noqa: F401
from tests.support import binary

# ruff: noqa: F811

TARGET = ("--gpu", "H100", "--driver", "580", "--no-fix")
LACKS_H100 = [("error", "kernels", "mine")]


@pytest.fixture
def no_gpu(monkeypatch):
    def refuse():
        raise InputError("cannot detect the GPU: no NVIDIA driver was found on this machine")

    monkeypatch.setattr(nvml, "detect_gpus", refuse)


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "src" / "mine").mkdir(parents=True)
    (tmp_path / "src" / "mine" / "_C.so").write_bytes(binary("sm80.so"))
    return tmp_path / "src"


def system(folder, name, fixture="plain.so"):
    """A toolkit's library, with the link that the loader looks for."""
    folder.mkdir(exist_ok=True)
    (folder / name).write_bytes(binary(fixture))
    (folder / ".".join(name.split(".")[:3])).symlink_to(name)
    return str(folder)


def test_nothing_in_the_environment_runs(env, tmp_path):
    mark = f"import os; os.mkdir({str(tmp_path / 'ran')!r})\n"
    env.add_torch()
    for name in ("hook.pth", "sitecustomize.py", "torch/__init__.py"):
        (env.site / name).write_text(mark)
    assert env.doctor().code == 0
    assert not (tmp_path / "ran").exists()


def test_the_active_environment_is_the_default(env, cli, monkeypatch):
    env.add("mine", "1.0", {"mine.so": "sm80.so"})
    monkeypatch.setenv("VIRTUAL_ENV", str(env.prefix))
    assert "mine 1.0 has no kernels" in cli("doctor", *TARGET).out


def test_a_prefix_needs_no_interpreter(env, cli):
    env.add("mine", "1.0", {"mine.so": "sm80.so"})
    shutil.rmtree(env.prefix / "bin")
    for folder in (env.prefix, env.site):
        result = cli("doctor", "--prefix", folder, *TARGET)
        assert result.code == 1 and "mine 1.0 has no kernels" in result.out
    assert cli("doctor", "--prefix", env.prefix, "--run", *TARGET).code == 2


def test_the_environment_decides_python_and_platform(cli, env, tmp_path):
    env.add("mine", "1.0", {"mine.pyd": "windows.dll"}, tag="cp39-cp39-win_amd64")
    shutil.copytree(env.site, tmp_path / "image" / "Lib" / "site-packages")
    (tmp_path / "image" / "pyvenv.cfg").write_text("version = 3.9.1\n")
    flags = ("--prefix", tmp_path / "image", "--python-version", "3.12", "--json")
    target = json.loads(cli("doctor", *flags, *TARGET).out)["target"]
    assert (target["python-version"], target["platform"]) == ("3.9.1", "windows-x86_64")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--prefix", "absent"], "is not a folder"),
        (["--prefix", "."], "holds no Python environment"),
        (["--python", "."], "use --prefix"),
        (["--python", "false"], "does not start as Python 3"),
        (["--python", "a", "--prefix", "b"], "not allowed with"),
        (["--log", "a", "--run"], "cannot be used with --log"),
    ],
)
def test_bad_input(env, cli, flags, message):
    result = cli("doctor", *flags, *TARGET)
    assert result.code == 2 and message in result.err


def test_an_empty_environment_says_so(env):
    result = env.doctor()
    assert (result.code, result.out.splitlines()[-1]) == (0, "It has no GPU packages.")


def test_with_no_gpu_known_the_rest_is_checked(env, no_gpu):
    env.add_torch()
    assert env.doctor(gpu=None).code == 3
    env.add("fused", "1.0", {"fused.so": "extension_cu13.so"})
    result = env.doctor(gpu=None)
    assert result.code == 1 and "is built for CUDA 13" in result.out


@pytest.mark.parametrize("style", ["path", "finder"])
def test_editable_installs(env, checkout, style):
    hook = f"MAPPING: dict[str, str] = {{'mine': {str(checkout / 'mine')!r}}}\n"
    files = {"path": {"mine.pth": f"{checkout}\n"}, "finder": {"__editable___m_finder.py": hook}}
    info = env.add("mine", "1.0", {name: text.encode() for name, text in files[style].items()})
    origin = {"url": checkout.as_uri(), "dir_info": {"editable": True}}
    (info / "direct_url.json").write_text(json.dumps(origin))
    assert env.findings(gpu="H100") == LACKS_H100
    (checkout / "mine" / "_C.so").write_bytes(binary("with_stub.so"))
    assert env.findings(gpu="H100") == []


def test_setup_py_develop(env, checkout):
    (checkout / "mine.egg-info").mkdir()
    (checkout / "mine.egg-info" / "PKG-INFO").write_text("Name: mine\nVersion: 1.0\n")
    (env.site / "easy-install.pth").write_text(f"{checkout}\n")
    assert env.findings(gpu="H100") == LACKS_H100


@pytest.mark.parametrize("path", ["mine/_C.so", "mine.cpython-311-x86_64-linux-gnu.so"])
def test_a_module_that_was_copied_in(env, path):
    env.put(path, "sm80.so")
    assert env.findings(gpu="H100") == LACKS_H100


def test_a_library_dropped_into_a_package(env):
    env.add("mine", "1.0", {"mine/_C.abi3.so": "with_stub.so"}, known=True)
    env.put("mine/_C.cpython-311-x86_64-linux-gnu.so", "sm80.so")
    assert env.findings(gpu="H100") == LACKS_H100


def test_the_first_of_two_installs_is_judged(env, tmp_path, monkeypatch):
    env.add("mine", "1.0", {"mine.so": "with_stub.so"})
    env.site = tmp_path / "first"
    env.add("mine", "2.0", {"mine.so": "with_stub.so"})
    monkeypatch.setenv("PYTHONPATH", str(env.site))
    assert "mine 2.0 hides another install, of 1.0" in env.doctor().out


def test_libraries_that_the_system_lends(env, tmp_path, monkeypatch):
    env.add("mine", "1.0", {"mine.so": "links_cudart.so"})
    assert env.findings() == [("error", "library", "mine")]
    assert env.findings("--system-cuda", "12") == []
    folder = system(tmp_path / "lib64", "libcudart.so.12.4.127")
    loader.LD_CACHE.write_bytes(f"glibc-ld.so.cache1.1\0{folder}/libcudart.so.12\0".encode())
    assert env.findings() == []
    loader.LD_CACHE.unlink()
    monkeypatch.setenv("LD_LIBRARY_PATH", folder)
    report = env.report()
    assert (report["status"], report["system_libraries"]) == ("runs", [f"{folder}/libcudart.so.12"])


def test_an_older_system_library_shadows_the_wheels(env, tmp_path, monkeypatch):
    env.add("nvidia-cuda-runtime-cu12", "12.4.127", {RUNTIME: "cudart12.so"})
    env.add("torch", "2.4.0", TORCH, requires=["nvidia-cuda-runtime-cu12"])
    old = system(tmp_path / "old", "libcudart.so.12.1.105")
    new = system(tmp_path / "new", "libcudart.so.12.8.90", "sm80.so")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{old}:/opt/lib")
    result = env.doctor()
    assert result.code == 1 and f"leads to {old}/libcudart.so.12.1.105 first" in result.out
    assert result.out.endswith("  export LD_LIBRARY_PATH=/opt/lib\n")
    monkeypatch.setenv("LD_LIBRARY_PATH", new)
    assert env.findings() == [("warning", "shadow", "nvidia-cuda-runtime-cu12")]
    monkeypatch.setenv("LD_LIBRARY_PATH", str((env.site / RUNTIME).parent))
    assert env.findings() == []
    monkeypatch.setenv("LD_PRELOAD", f"{old}/libcudart.so.12")
    assert env.doctor().out.endswith("  unset LD_PRELOAD\n")


@pytest.mark.parametrize(("torch", "code"), [("2.5.1", 1), ("2.6.0", 0)])
def test_a_library_that_torch_preloads_is_not_shadowed(env, tmp_path, monkeypatch, torch, code):
    env.add_torch(torch)
    library = binary("cudart12.so").replace(b"libcudart.so.12", b"libnvrtc.so.12\0")
    env.add("nvidia-cuda-nvrtc-cu12", "12.4", {"nvidia/cuda_nvrtc/lib/libnvrtc.so.12": library})
    monkeypatch.setenv("LD_LIBRARY_PATH", system(tmp_path / "old", "libnvrtc.so.12.1.105"))
    assert env.doctor().code == code


def conda_torch(env, build, files):
    """As conda-forge lays it out: the libraries in lib/, apart from the Python package."""
    info = env.add("torch", "2.8.0")
    (info / "INSTALLER").write_text("conda\n")
    for path, fixture in files.items():
        (env.prefix / path).write_bytes(binary(fixture))
    depends = ["cuda-version >=12.9,<13"] * ("cuda" in build)
    row = {"name": "libtorch", "version": "2.8.0", "build": build, "depends": depends}
    (env.prefix / "conda-meta").mkdir()
    (env.prefix / "conda-meta" / "libtorch.json").write_text(json.dumps(row | {"files": [*files]}))


def test_conda_packages_are_judged_beside_pips(env):
    names = ("libtorch_cuda.so", "libtorch_cpu.so")
    conda_torch(env, "cuda129_0", {f"lib/{name}": TORCH[f"torch/lib/{name}"] for name in names})
    env.add("fused", "1.0", {"fused.so": "extension_cu12.so"}, requires=["torch"])
    assert env.findings() == []
    assert ("error", "kernels", "libtorch") in env.findings(gpu="P100")
    env.add("stale", "1.0", {"stale.so": "extension_retired.so"}, requires=["torch"])
    report = env.report()
    assert [finding["project"] for finding in report["findings"]] == ["stale"]
    assert report["fix"] is None and "build stale again" in report["hints"][0]


def framework(env, code):
    """A cupy whose `getDeviceCount` runs `code`."""
    module = f"class cuda:\n class runtime:\n  def getDeviceCount():\n   {code}\n"
    env.add("cupy-cuda12x", "14.0", {"cupy/__init__.py": module.encode(), "cupy/k.so": "sm80.so"})
    return lambda: env.report("--run", "--no-fix", "--system-cuda", "12")


@pytest.mark.parametrize(
    ("code", "level", "said"),
    [
        ("raise RuntimeError('no kernel image')", "error", "RuntimeError: no kernel image"),
        ("import os; os.kill(os.getpid(), 9)", "error", "signal 9"),
        ("import time; time.sleep(60)", "unchecked", "did not finish"),
    ],
)
def test_run_reports_a_failed_launch(env, monkeypatch, code, level, said):
    monkeypatch.setattr(nvml, "detect_gpus", lambda: [Gpu(80, "A100")])
    monkeypatch.setattr(probes, "TIMEOUT", 0.5 if "sleep" in code else 60)
    [finding] = framework(env, code)()["findings"]
    assert (finding["kind"], finding["level"]) == ("run", level)
    assert said in json.dumps(finding)


def test_run_reports_a_launch(env):
    report = framework(env, "return 0")()
    assert (report["status"], report["launched"]) == ("runs", ["cupy-cuda12x"])


def test_run_proves_nothing_without_a_gpu_or_a_framework(env, no_gpu):
    assert env.doctor("--run").code == 3
    assert framework(env, "raise RuntimeError('no driver')")()["status"] == "unchecked"
