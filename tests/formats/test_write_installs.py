"""Every output, put through the real pip and uv."""

import re
import shlex
import shutil
import sys
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.markers import Marker
from packaging.version import Version

import cudaresolve
from cudaresolve.files import read_toml
from cudaresolve.locks import constraints, pylock, requirements_lock
from cudaresolve.locks.steering import Steering
from cudaresolve.uv_pins import uv_table
from tests.installing import (
    A100,
    HERE,
    TAG,
    Venv,
    add_kernels,
    add_sdist,
    commit,
    make_project,
    needs_git,
    on_linux,
    require,
    uv,
)
from tests.support import Index, Server, make_wheel

pytestmark = on_linux
LOCKS = ["requirements.lock", "pylock.toml"]
STACK = {"app": "1.0", "torch": "2.7.0", "nvidia-cuda-runtime-cu12": "12.0", "plain": "1.0"}
OLD_DRIVER = ("--gpu", "A100", "--driver", "570", *HERE)


@pytest.fixture(params=["pip", "uv"])
def venv(request, index):
    wants_pylock = "pylock.toml" in request.node.callspec.params.values()
    if request.param == "pip" and wants_pylock and Version(version("pip")) < Version("26.3"):
        pytest.skip("needs a pip that installs any pylock.toml")
    return Venv(request.param)


@pytest.fixture
def stack(index):
    """Left alone, an installer takes a torch that driver 570 cannot run."""
    index.add("app", "1.0", requires=["torch", "plain"])
    index.add("plain", "1.0")
    index.add_torch("2.7.0", 12, tag=TAG)
    index.add_torch("2.16.0", 13, tag=TAG)
    require("app")
    return index


def stated(path, label="install"):
    """The arguments of the command that a lock itself gives."""
    return shlex.split(re.search(rf"# +{label}: pip install (.*)", Path(path).read_text())[1])


def succeeds(result):
    assert result.code == 0, result.err
    return result


def swap(server, name):
    """Other bytes under the name of a published wheel."""
    (path,) = (p for p in server.files if p.startswith(f"/files/{name}-") and p.endswith(".whl"))
    server.files[path] = make_wheel(name, path.split("-")[1], {"other.py": b""}, tag=TAG)[1]


def refuses_hash(venv, path):
    done = venv.attempt(*stated(path))
    return done.returncode != 0 and "hash" in done.stderr.lower()


@pytest.mark.parametrize("output", [*LOCKS, "constraints.txt"])
def test_each_output_installs_the_locked_files_and_no_others(stack, cli, venv, output):
    succeeds(cli("lock", "-o", output, *OLD_DRIVER))
    assert venv.install(*stated(output)) == STACK
    forged = make_wheel("torch", "2.7.0", {"other.py": b""}, tag=TAG)
    stack.files[f"/files/{forged[0]}"] = forged[1]
    stack.hashes = False
    assert refuses_hash(Venv(venv.installer), output)


@pytest.mark.parametrize("output", LOCKS)
def test_a_file_from_an_index_that_the_installer_lacks_goes_by_url(index, serve, venv, output):
    vendor = serve(Index)
    add_kernels(vendor, "1.0+cu126")
    settings = cudaresolve.Settings(cudaresolve.IndexOptions(vendor.url))
    target = cudaresolve.make_target("A100", "580", python_version=HERE[1])
    lock = cudaresolve.lock("kerns", target, settings=settings)
    lock = replace(
        lock, index=cudaresolve.IndexOptions(), pins=(replace(lock.pins[0], by_url=True),)
    )
    writer = pylock if output == "pylock.toml" else requirements_lock
    Path(output).write_text(writer.dumps(lock, None, output))
    (step,) = requirements_lock.install_steps(lock, output)
    assert venv.install(*step) == {"kerns": "1.0+cu126"}


@needs_git
@pytest.mark.parametrize("output", LOCKS)
def test_git_and_folder_pins_install_beside_files_that_stay_bound(index, cli, venv, output):
    add_kernels(index)
    add_sdist(index, "fromsource")
    make_project("../repository/inner", "fromgit", requires=["kerns"])
    locked = commit("../repository")
    make_project("libs/my folder", "fromfolder")
    make_project("../edited", "edited", requires=["fromsource"])
    filename, data, _ = make_wheel("fromfile", "1.0+local")
    Path("libs", filename).write_bytes(data)
    url = Path("../repository").resolve().as_uri()
    lines = ["./libs/my folder", "-e ../edited", f"./libs/{filename}"]
    require(f"fromgit @ git+{url}#subdirectory=inner", *lines)
    succeeds(cli("lock", "-o", output, *A100))
    make_project("../repository/inner", "fromgit", "2.0")
    commit("../repository")

    text = Path(output).read_text()
    assert locked in text and str(Path.cwd().parent) not in text.replace(url, "")
    names = ["kerns", "fromsource", "fromgit", "fromfolder", "edited"]
    for words in re.findall("^# install: pip install (.*)", text, re.MULTILINE):
        installed = venv.install(*shlex.split(words))
    assert installed == dict.fromkeys(names, "1.0") | {"fromfile": "1.0+local"}
    assert re.search('"editable": ?true', venv.installed()["edited"].read_text("direct_url.json"))
    swap(index, "kerns")
    assert refuses_hash(Venv(venv.installer), output)


@pytest.mark.parametrize("output", LOCKS)
def test_a_lock_of_local_files_installs_from_a_moved_project(cli, venv, output, monkeypatch):
    for folder, name in (("wheels", "linked"), ("my files", "direct"), ("vendor", "plain")):
        filename, data, _ = make_wheel(name, "1.0")
        Path(folder).mkdir()
        Path(folder, filename).write_bytes(data)
    require("linked", "./my files/direct-1.0-py3-none-any.whl", f"./vendor/{filename}")
    Path("locks").mkdir()
    succeeds(cli("lock", "-o", f"locks/{output}", "--no-index", "-f", "wheels", *A100))
    before = Path.cwd()
    shutil.move(before, before.with_name("moved"))
    monkeypatch.chdir(before.with_name("moved"))
    assert venv.install(*stated(f"locks/{output}")).keys() == {"linked", "direct", "plain"}


@pytest.mark.parametrize("output", LOCKS)
def test_a_package_to_build_waits_for_its_own_command(index, cli, venv, output):
    index.add_torch("2.7.0", 12, tag=TAG)
    index.add("app", "1.0", requires=["fused"])
    add_sdist(index, "fused", requires=["torch"], more={"kernel.cu": b"__global__ void k() {}"})
    require("app")
    result = succeeds(cli("lock", "-o", output, "--allow-build", "fused", *A100))
    text = Path(output).read_text()
    assert "# build: fused==1.0 (not yet verified)" in text and "Not yet verified" in result.err
    assert "toolkit: CUDA 12.0 to 12.9" in text and "TORCH_CUDA_ARCH_LIST=8.0 " in text
    assert venv.install(*stated(output)).keys() == {"app", "torch", "nvidia-cuda-runtime-cu12"}
    assert "--no-build-isolation" in stated(output, "then")
    assert venv.install(*stated(output, "then"))["fused"] == "1.0"

    add_sdist(index, "fused", "2.0", more={"kernel.cu": b""})
    succeeds(cli("lock", "-o", output, "--allow-build", "fused", "--check", *A100))


@pytest.mark.parametrize("output", [*LOCKS, "constraints.txt"])
def test_a_url_from_an_index_adds_no_line_or_option(index, serve, cli, venv, output, monkeypatch):
    other = serve(Server)
    monkeypatch.setenv("SECRET", "hunter2")
    entry = add_kernels(index)
    index.pep658 = False
    entry["url"] += f"?a=${{SECRET}} ; --hash=x \u2028--extra-index-url {other.origin} '\"\\"

    def drop_query(request):
        request.path = request.path.partition("?")[0]

    index.hooks.append(drop_query)
    target = cudaresolve.make_target("A100", "580", python_version=HERE[1])
    lock = cudaresolve.lock("kerns", target)
    pin = replace(lock.pins[0], by_url=True, via=("a\n-e /etc\\",), kernels="b\r--pre\x1b[2J")
    pin = replace(pin, files=(pin.files[0]._replace(url=pin.files[0].url + "&b=${SECRET}"),))
    lock = replace(lock, pins=(pin,), notes=("c\n--no-index",))
    require("kerns")
    text = {
        "requirements.lock": lambda: requirements_lock.dumps(lock),
        "pylock.toml": lambda: pylock.dumps(lock),
        "constraints.txt": lambda: constraints.dumps(
            lock, None, output, Steering(), ["requirements.txt"]
        ),
    }[output]()
    Path(output).write_text(text)
    assert all(line.isprintable() and not line.startswith("-") for line in text.split("\n"))
    assert venv.install(*stated(output)) == {"kerns": "1.0"}
    assert not other.requests and "hunter2" not in str(index.requests)
    assert "hunter2" not in uv_table.dumps(lock, None, "pyproject.toml", Steering())


def test_constraints_name_what_the_requirements_lack(index, cli, venv):
    index.add_torch("2.7.0", 12, tag=TAG)
    index.add("extension", "1.0", {"extension/_C.so": "extension_cu12.so"}, tag=TAG)
    require("extension")
    result = succeeds(cli("lock", "--format", "constraints", *A100))
    assert "so also require torch" in result.err
    assert venv.install(*stated("constraints.txt"))["torch"] == "2.7.0"


PROJECT = '# Mine.\n[project]\nname = "demo"\nversion = "0"\ndependencies = ["app"]\n'


def uv_locked():
    """What uv locks for this machine. Other systems stay open, and may get other versions."""
    done = uv("lock", "--python", sys.executable, "--no-python-downloads")
    assert done.returncode == 0, done.stderr
    return {
        package["name"]: package
        for package in read_toml(Path("uv.lock"))["package"]
        if any(Marker(m).evaluate() for m in package.get("resolution-markers", ["os_name != ''"]))
    }


@pytest.mark.parametrize("flag", ["--extra-index-url", "--find-links"])
def test_uv_lock_chooses_the_same_gpu_files(stack, serve, cli, flag):
    vendor = serve(Index)
    entry = vendor.add_torch("2.8.0+cu128", 12, tag=TAG)
    Path("pyproject.toml").write_text(PROJECT)
    assert uv_locked()["torch"]["version"] == "2.16.0"

    source = vendor.url + "torch/" * (flag == "--find-links")
    for _ in range(2):
        succeeds(cli("lock", "requirements.txt", "-o", "pyproject.toml", flag, source, *OLD_DRIVER))
    text = Path("pyproject.toml").read_text()
    assert text.startswith(PROJECT) and text.count("[tool.uv]") == 1 and "plain==" not in text
    torch = uv_locked()["torch"]
    assert [wheel["hash"] for wheel in torch["wheels"]] == [f"sha256:{entry['hashes']['sha256']}"]


def test_uv_lock_follows_overrides_and_what_is_left_out(stack, cli):
    stack.add("app", "2.0", requires=["torch==2.16.0", "plain"])
    require("torch<2.8", name="overrides.txt")
    Path("pyproject.toml").write_text(PROJECT)
    flags = ["--override", "overrides.txt", "--without", "plain"]
    succeeds(cli("lock", "requirements.txt", "--format", "uv", *flags, *OLD_DRIVER))
    found = {name: package["version"] for name, package in uv_locked().items()}
    assert (found["app"], found["torch"]) == ("2.0", "2.7.0") and "plain" not in found


@pytest.fixture
def with_cpu_twin(index):
    add_kernels(index, "1.0", "app")
    index.add("app", "1.0+cpu", {"app/_C.so": "plain.so"}, tag=TAG)
    add_kernels(index, "2.0", "app")
    require("app===1.0")


def test_uv_lock_is_not_drawn_to_a_local_version(with_cpu_twin, cli):
    Path("pyproject.toml").write_text(PROJECT)
    succeeds(cli("lock", "requirements.txt", "--format", "uv", *A100))
    assert uv_locked()["app"]["version"] == "1.0"


@pytest.mark.parametrize("output", LOCKS)
def test_an_installer_is_not_drawn_to_a_local_version(with_cpu_twin, cli, venv, output):
    succeeds(cli("lock", "-o", output, *A100))
    assert venv.install(*stated(output)) == {"app": "1.0"}


def test_a_lock_from_two_indexes_says_how_uv_installs_it(index, serve, cli):
    other = serve(Index)
    other.add("plain", "0.1")
    index.add("plain", "1.0")
    require("plain")
    succeeds(cli("lock", "--extra-index-url", other.url, *A100))
    command = re.search("install: uv pip install (.*)", Path(LOCKS[0]).read_text())[1]
    assert Venv("uv").install(*shlex.split(command)) == {"plain": "1.0"}


@pytest.mark.parametrize("output", ["requirements.lock", "constraints.txt"])
def test_a_variable_of_the_users_own_stays_a_variable(serve, cli, venv, output, monkeypatch):
    def behind_token(request):
        if request.path.startswith("/hunter2/"):
            request.path = request.path.removeprefix("/hunter2")
            return False
        return not request.reply(404)

    private = serve(Index)
    private.hooks.append(behind_token)
    add_kernels(private)
    monkeypatch.setenv("TOKEN", "hunter2")
    require(f"--index-url {private.origin}/${{TOKEN}}/simple/", "kerns")
    succeeds(cli("lock", "-o", output, *A100))
    assert "hunter2" not in Path(output).read_text()
    monkeypatch.setenv("PIP_INDEX_URL", "")  # uv would let its variable outrank the lock.
    assert venv.install(*stated(output)) == {"kerns": "1.0"}
    result = cli("lock", "-o", "pylock.toml", *A100)
    assert result.code == 2 and "cannot hold ${TOKEN}" in result.err


def test_constraints_agree_with_urls_and_folders_in_the_requirements(index, cli, venv):
    filename = add_kernels(index)["filename"]
    make_project("local", "local")
    require(f"kerns @ {index.origin}/files/{filename}", "./local")
    succeeds(cli("lock", "-o", "constraints.txt", *A100))
    assert venv.install(*stated("constraints.txt")) == {"kerns": "1.0", "local": "1.0"}


def test_constraints_for_a_project_install_its_folder(stack, cli):
    make_project(".", "mine", requires=["app"])
    succeeds(cli("lock", "pyproject.toml", "-o", "constraints.txt", *OLD_DRIVER))
    assert Venv("pip").install(*stated("constraints.txt")) == STACK | {"mine": "1.0"}
