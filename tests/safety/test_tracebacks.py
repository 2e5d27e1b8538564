"""No failure but a verdict exits with 1, and none ends in a traceback."""

import json
import os
from pathlib import Path

import pynvml
import pytest

from tests.safety.helping import A100, add_broken_pin, program
from tests.support import HOST, make_wheel

UV_LOCK = """version = 1
[[package]]
name = "mine"
version = "1"
source = { virtual = "." }
dependencies = [{ name = "tool" }]
[[package]]
name = "tool"
version = "1.0"
source = { registry = "ORIGIN/simple" }
wheels = [{ url = "ORIGIN/files/tool-1.0-py3-none-any.whl", size = 10 }]
"""
NESTED = "a = " + "[" * 5000 + "]" * 5000


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("words", [("lock", "-o", "-", *A100), ("detect", *A100)])
def test_a_full_stdout(index, words):
    index.add("tool", "1.0")
    Path("requirements.txt").write_text("tool\n")
    with open("/dev/full", "w") as full:
        done = program(*words, stdout=full)
    assert (done.returncode, "Traceback" in done.stderr) == (3, False), done.stderr
    assert "No space left" in done.stderr


def test_a_chinese_file_name_on_cp1252(index):
    index.add("tool", "1.0")
    Path("依赖.txt").write_text("tool==1.0\n")
    for words in (("check",), ("lock", "-o", "-"), ("lock", "-o", "锁.lock")):
        done = program(*words, "依赖.txt", *A100, env={"PYTHONIOENCODING": "cp1252"})
        assert done.returncode == 0, done.stderr
    assert "依赖.txt" in Path("锁.lock").read_text("utf-8")


@pytest.mark.parametrize("command", ["lock", "check"])
def test_a_marker_that_cannot_be_evaluated(cli, command):
    Path("a.txt").write_text('tool==1.0 ; python_version ~= "3"\n')
    result = cli(command, "a.txt", *A100)
    assert (result.code, "a.txt:1" in result.err) == (2, True)


def test_such_a_marker_in_a_package_costs_only_that_release(index, lock):
    index.add("tool", "1.0")
    index.add("tool", "2.0", requires=['dep ; python_version ~= "3"'])
    assert lock("tool").pins == {"tool": "1.0"}


@pytest.mark.parametrize(
    "text",
    [
        "[tool]\ncudaresolve = true\n",
        "tool = 1\n",
        '[[project]]\nname = "x"\n',
        '[project]\nname = "x"\ndependencies = "tool"\n',
        "[tool.cudaresolve]\nsources = 1\n",
        "[tool.cudaresolve]\ntargets = 1\n",
        NESTED,
    ],
    ids=lambda text: text[:40],
)
def test_a_pyproject_of_the_wrong_shape(cli, text):
    Path("pyproject.toml").write_text(text)
    result = cli("lock", "pyproject.toml", *A100)
    assert (result.code, "pyproject.toml" in result.err) == (2, True)


@pytest.mark.parametrize(
    "words", [("check", "pylock.toml", *A100), ("detect", "--target", "pylock.toml")]
)
def test_deeply_nested_toml(cli, words):
    Path("pylock.toml").write_text(NESTED)
    result = cli(*words)
    assert (result.code, "is not valid TOML" in result.err) == (2, True)


@pytest.mark.parametrize(
    "words",
    [
        "lock {}.txt",
        "lock {}.yml",
        "lock {}.toml",
        "lock -o {}",
        "lock -c {}",
        "lock --target {}",
        "lock ./{}.whl",
        "check {}",
        "check a.txt --write-fix {}",
        "detect -o {}",
        "doctor --log {}",
        "doctor --prefix {}",
    ],
)
def test_a_path_of_300_characters(index, cli, words):
    add_broken_pin(index)
    Path("requirements.txt").write_text("kerns\n")
    gpu = ("--gpu", "T4", "--driver", "580")
    result = cli(*words.format("x" * 300).split(), *gpu, *([] if "doctor" in words else HOST))
    assert result.code == 2, result.err


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot delete a working folder")
@pytest.mark.parametrize("command", ["lock", "check", "detect", "doctor"])
def test_a_deleted_working_folder(cli, command):
    os.rmdir(os.getcwd())
    result = cli(command, *A100)
    assert (result.code, result.err) == (2, "error: the working folder no longer exists\n")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('source = { virtual = "." }', ""),
        ('source = { virtual = "." }', 'source = "."'),
        ('[{ name = "tool" }]', '[{ name = "absent" }]'),
        ('[{ name = "tool" }]', '["tool"]'),
        ('[{ name = "tool" }]', '[{ name = "tool", marker = "what" }]'),
        ('version = "1.0"', "version = 1.0"),
        ('version = "1.0"', 'version = "one"'),
        ("size = 10", 'size = "ten"'),
        ("size = 10", "hash = 5"),
        ("tool-1.0-py3-none-any.whl", "tool.whl"),
        ("wheels = [{ url", "wheels = [{ uri"),
        ("size = 10 }]", "size = 1"),
        ("version = 1\n", "version = 1\nrequires-python = 3\n"),
    ],
)
def test_a_damaged_uv_lock(index, cli, old, new):
    assert old in UV_LOCK
    Path("uv.lock").write_text(UV_LOCK.replace(old, new).replace("ORIGIN", index.origin))
    result = cli("check", "uv.lock", *A100)
    assert (result.code, "uv.lock" in result.err) == (2, True), result.err


@pytest.mark.parametrize("when", ["Fri, 31 Dec 99999 23:59:59 GMT", "9" * 400, "-1", "²"])
def test_a_retry_after_that_is_no_time(index, lock, monkeypatch, when):
    monkeypatch.setenv("PIP_RETRIES", "1")
    index.hooks.append(lambda handler: handler.reply(503, headers={"Retry-After": when}) or True)
    result = lock("tool")
    assert (result.code, "503" in result.err) == (3, True)


@pytest.mark.parametrize("last", [[], ["absent"]])
def test_a_chain_of_1200_dependencies(cli, last):
    Path("wheels").mkdir()
    for number in range(1200):
        requires = [f"p{number + 1}"] if number < 1199 else last
        name, data, _ = make_wheel(f"p{number}", "1.0", requires=requires)
        Path("wheels", name).write_bytes(data)
    result = cli("lock", "p0", "--no-index", "-f", "wheels", "-o", "-", *A100)
    assert (result.code, len(result.pins)) == ((1, 0) if last else (0, 1200)), result.err[:500]


@pytest.mark.parametrize("module", ["argparse", "cudaresolve.cli.lock", "packaging"])
def test_ctrl_c_while_modules_load(module):
    before = (
        "import sys\nclass Stop:\n    def find_spec(self, name, *rest):\n"
        f"        if name == {module!r}:\n            sys.meta_path.remove(self)\n"
        "            raise KeyboardInterrupt\nsys.meta_path.insert(0, Stop())"
    )
    done = program("lock", *A100, before=before)
    assert (done.returncode, done.stderr) == (130, "interrupted\n")


def test_a_conda_refusal_always_exits_with_1(channel):
    channel.add("cuda-version", "12.0")
    files = {"lib/libtf.so": "sm90a.cubin"}
    channel.add("tensorflow", "2.19.0", "cuda120", files, depends=["cuda-version >=12,<13"])
    Path("environment.yml").write_text("dependencies:\n  - python\n  - tensorflow>=2.19\n")
    runs = [program("lock", "environment.yml", *A100) for _ in range(6)]
    assert [done.returncode for done in runs] == [1] * 6, runs[0].stderr


@pytest.fixture
def devices(monkeypatch):
    """The names that the driver gives, as bytes. None is a GPU that has fallen off the bus."""
    names = []

    def handle(number):
        if names[number] is None:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST)
        return number

    calls = {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlSystemGetDriverVersion": lambda: "555.85",
        "nvmlSystemGetCudaDriverVersion": lambda: 12050,
        "nvmlDeviceGetCount": lambda: len(names),
        "nvmlDeviceGetHandleByIndex": handle,
        "nvmlDeviceGetName": lambda number: names[number].decode(),
        "nvmlDeviceGetCudaComputeCapability": lambda number: (8, 9),
        "nvmlDeviceGetUUID": lambda number: f"GPU-{number}abc",
    }
    for name, call in calls.items():
        monkeypatch.setattr(pynvml, name, call)
    return names


def test_a_gpu_name_that_is_not_utf_8(devices, cli):
    devices.append(b"\xf8\x95\xa0\x81\x8e\xf8\x91\x80\x81\x89")
    assert json.loads(cli("detect", "--json", *HOST).out)["gpus"] == ["sm_89"]


@pytest.mark.parametrize(("visible", "code"), [("1", 0), ("GPU-1abc", 0), ("0", 2), ("0,1", 2)])
def test_a_dead_gpu_matters_only_where_it_is_visible(devices, cli, monkeypatch, visible, code):
    devices += [None, b"NVIDIA L4"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    result = cli("detect", *HOST)
    assert result.code == code
    assert "fallen off the bus" in result.err if code else "L4" in result.out
