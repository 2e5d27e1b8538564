"""One pyproject.toml for several targets, put through the real uv."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from cudaresolve.files import read_toml
from cudaresolve.inputs.pyproject import Project
from cudaresolve.locks.pins import read_lock
from tests.installing import TAG, add_kernels, on_linux, uv
from tests.support import Index

pytestmark = on_linux
PYTHON = "{}.{}".format(*sys.version_info)
MAC = "py3-none-macosx_11_0_arm64"
TARGETS = f"""
[tool.cudaresolve]
python-version = "{PYTHON}"

[tool.cudaresolve.targets.train]
gpu = "A100"
driver = 535
glibc = "2.28"

[tool.cudaresolve.targets.serve]
gpu = "RTX 5090"
driver = 580
glibc = "2.28"

[tool.cudaresolve.targets.laptop]
platform = "macos-arm64"
"""
PROJECT = """\
# Ours.
[project]
name = "demo"
version = "0"
requires-python = ">=3.10"
dependencies = ["app"]  # Few.
"""
PLATFORMS = {"laptop": "aarch64-apple-darwin", "office": "x86_64-pc-windows-msvc"}


def add_torch(index, version, cuda, kernels=None):
    """As in the real wheels, its metadata is the same on every system."""
    runtime = "nvidia-cuda-runtime" + "-cu12" * (cuda == 12)
    if runtime not in index.projects:
        folder = "cuda_runtime" if cuda == 12 else "cu13"
        library = {f"nvidia/{folder}/lib/libcudart.so.{cuda}": f"cudart{cuda}.so"}
        index.add(runtime, f"{cuda}.0", library, tag=TAG)
    requires = [f"{runtime}; sys_platform == 'linux'"]
    files = {
        "torch/__init__.py": b"",
        "torch/lib/libtorch_cuda.so": kernels or f"torch_cu{cuda}.so",
        "torch/lib/libtorch_cpu.so": "torch_cpu_new.so",
    }
    index.add("torch", version, files, requires=requires, tag=TAG)
    for tag in (MAC, "py3-none-win_amd64"):
        index.add("torch", version, {"torch/__init__.py": b""}, requires=requires, tag=tag)


@pytest.fixture
def fleet(index):
    """The A100's driver is too old for 2.16.0, and 2.7.0 has no kernels for the RTX 5090."""
    index.add("app", "1.0", requires=["torch"])
    add_torch(index, "2.7.0", 12, "sm80.so")
    add_torch(index, "2.16.0", 13)
    Path("pyproject.toml").write_text(PROJECT + TARGETS)
    return index


def locked(cli, *flags):
    result = cli("lock", "-o", "pyproject.toml", *flags)
    assert result.code == 0, result.err
    return Path("pyproject.toml").read_text()


def synced(target, *extras):
    """What `uv sync` would install on a target's system."""
    platform = PLATFORMS.get(target, "x86_64-manylinux_2_28")
    flags = [word for extra in extras for word in ("--extra", extra)]
    done = uv("lock", "-p", sys.executable)
    assert done.returncode == 0, done.stderr
    done = uv("sync", "--dry-run", "-p", sys.executable, "--python-platform", platform, *flags)
    assert done.returncode == 0, done.stderr
    return dict(re.findall(r"^ \+ ([\w-]+)(?:==| @ )(\S+)", done.stderr, re.MULTILINE))


def test_two_gpus_and_a_mac_share_one_project(fleet, cli):
    text = locked(cli)
    assert synced("train", "train")["torch"] == "2.7.0"
    assert synced("serve", "serve")["torch"] == "2.16.0"
    assert synced("laptop") == {"app": "1.0", "torch": "2.7.0"}
    assert {"torch", "app"} & Project("pyproject.toml").only_pinned() == {"torch"}
    assert {"torch", "app"} & read_lock(Path("uv.lock")).roots == {"app"}
    assert "install: uv sync --extra serve" in text
    result = cli("check", "uv.lock", "--json")
    assert result.code == 0, result.out + result.err
    assert [one["name"] for one in json.loads(result.out)["locks"]] == ["train", "serve", "laptop"]
    assert "Target serve:" not in cli("check", "uv.lock", "--target", "train").out


def test_other_systems_stay_open_where_the_project_has_one_python(fleet, cli):
    hint = re.search("requires-python = .*", cli("lock", "-o", "pyproject.toml").err)[0]
    text = Path("pyproject.toml").read_text()
    Path("pyproject.toml").write_text(text.replace('requires-python = ">=3.10"', hint))
    assert "\nenvironments" not in locked(cli)
    assert "torch" in synced("office")


def test_check_names_the_target_that_plain_uv_fails(fleet, cli):
    synced("train")
    Path("environment.yml").write_text("dependencies: []\n")
    result = cli("check", "uv.lock", "--no-fix")
    assert result.code == 1
    assert "Target train:\nuv.lock does not run on A100" in result.out
    assert "Target serve:\nuv.lock runs on RTX 5090" in result.out


def test_targets_agree_on_a_version_that_runs_on_all(fleet, cli):
    add_torch(fleet, "2.8.0", 12)
    locked(cli)
    project = read_toml("pyproject.toml")
    assert project["project"]["optional-dependencies"] == {"train": [], "serve": []}
    assert synced("serve", "serve")["torch"] == synced("laptop")["torch"] == "2.8.0"
    assert cli("check", "uv.lock").code == 0


def test_pins_stay_until_they_are_moved(fleet, cli):
    first = locked(cli)
    add_torch(fleet, "2.8.0", 12)
    assert locked(cli) == first
    assert cli("lock", "-o", "pyproject.toml", "--check").code == 0
    assert cli("lock", "-o", "pyproject.toml", "--check", "-U").code == 1
    assert set(re.findall(r'"torch==(\S+);', locked(cli, "-P", "torch"))) == {"2.8.0"}


def test_each_extra_has_its_own_source(fleet, serve, cli):
    vendor = serve(Index)
    add_torch(vendor, "2.16.0+cu126", 12, "sm80.so")
    Path("pyproject.toml").write_text(
        PROJECT + TARGETS.replace("535", f'535\nextra-index-url = "{vendor.url}"')
    )
    assert locked(cli) == locked(cli)
    assert synced("train", "train")["torch"] == "2.16.0+cu126"
    assert synced("serve", "serve")["torch"] == synced("laptop")["torch"] == "2.16.0"
    assert cli("check", "uv.lock").code == 0


@pytest.mark.parametrize(
    "own",
    [
        '[tool.uv]  # Kept.\nconstraint-dependencies = ["plain<2"]  # Kept too.\n',
        '[tool.uv]\nconstraint-dependencies = [\n  # Why.\n  "plain<2"  # No comma.\n]\n',
        '[tool]\nuv = { constraint-dependencies = ["plain<2"] }\n',
        '[tool.uv]\nconstraint-dependencies = ["plain<2"]\nindex = []\nsources = {}\n',
        "[tool.uv.sources]\n# None yet.\n[tool.other]\n"
        '[tool.uv]\nconstraint-dependencies = ["plain<2"]\n',
    ],
)
def test_the_users_settings_and_comments_stay(fleet, cli, own):
    fleet.add("plain", "1")
    fleet.add("plain", "2")
    before = PROJECT.replace('"app"', '"app", "plain"') + own + TARGETS
    Path("pyproject.toml").write_text(before)
    result = cli("lock", "-o", "pyproject.toml")
    if "uv = {" in own:
        assert result.code == 2 and "merge them by hand" in result.err
        assert Path("pyproject.toml").read_text() == before
        return
    text = Path("pyproject.toml").read_text()
    assert all(comment in text for comment in re.findall("#.*", before))
    assert locked(cli) == text
    assert synced("train", "train")["plain"] == "1"


def test_a_target_is_locked_with_the_users_extra_of_its_name(fleet, cli):
    add_kernels(fleet)
    fleet.add("kerns", "2.0", {"kerns/_C.so": "extension_cu13.so"}, tag=TAG)
    extra = "[project.optional-dependencies]\ntrain = [\"kerns; sys_platform == 'linux'\"]\n"
    Path("pyproject.toml").write_text(PROJECT + extra + TARGETS)
    locked(cli)
    assert synced("train", "train")["kerns"] == "1.0"
    assert "kerns" not in synced("serve", "serve")


@pytest.mark.parametrize("targets", [["train"], ["train", "serve"]])
def test_the_projects_own_conflicting_extras_still_lock(fleet, serve, cli, targets):
    gpu, cpu = serve(Index), serve(Index)
    add_torch(gpu, "2.8.0+cu128", 12)
    add_torch(cpu, "2.16.0+cpu", 13)
    own = """optional-dependencies = { cpu = ["torch"], gpu = ["torch"] }
[tool.uv]
conflicts = [[{ extra = "cpu" }, { extra = "gpu" }]]
[tool.uv.sources]
torch = [{ index = "cpu", extra = "cpu" }, { index = "gpu", extra = "gpu" }]
"""
    for name, one in (("cpu", cpu), ("gpu", gpu)):
        own += f'[[tool.uv.index]]\nname = "{name}"\nurl = "{one.url}"\nexplicit = true\n'
    Path("pyproject.toml").write_text(
        PROJECT + own + TARGETS.replace("glibc", 'extra = "gpu"\nglibc')
    )
    chosen = [word for name in targets for word in ("--target", name)]
    assert locked(cli, *chosen) == locked(cli, *chosen)
    assert synced("train", "gpu", *targets[1:])["torch"] == "2.8.0+cu128"
    assert synced("train", "cpu")["torch"] == "2.16.0+cpu"
    assert cli("check", "uv.lock", *chosen).code == 0


def test_what_no_requirement_states_is_added(fleet, cli):
    add_torch(fleet, "2.8.0", 12)
    fleet.add("app", "2.0", {"app/_C.so": "extension_cu12.so"}, tag=TAG)
    assert locked(cli, "--target", "train") == locked(cli, "--target", "train")
    assert synced("train")["torch"] == "2.8.0"


def test_the_remake_line_gives_the_same_file(fleet, cli):
    text = locked(cli, "--resolution", "newest")
    words = shlex.split(re.search("# remake: cudaresolve (.*)", text)[1])
    assert "newest" in words and cli(*words).code == 0
    assert Path("pyproject.toml").read_text() == text


def test_leaving_out_a_target_is_reported(fleet, cli):
    locked(cli)
    result = cli("lock", "-o", "pyproject.toml", "--target", "train")
    assert "the target serve is removed" in result.err
    assert "2.16.0" not in Path("pyproject.toml").read_text()
    assert synced("train")["torch"] == "2.7.0"


def test_a_setting_that_uv_holds_once_must_be_shared(fleet, cli):
    Path("pyproject.toml").write_text(PROJECT + TARGETS + 'without = ["torch"]\n')
    result = cli("lock", "-o", "pyproject.toml")
    assert result.code == 2 and "the targets differ in --without" in result.err


def test_the_settings_for_every_target_can_be_printed(fleet, cli):
    result = cli("lock", "--format", "uv", "-o", "-")
    assert result.out.count("[tool.uv]") == 1 and "# target laptop: " in result.out
    assert Path("pyproject.toml").read_text() == PROJECT + TARGETS


def test_a_mac_gets_a_requirements_lock_beside_the_gpus(fleet, cli):
    assert cli("lock").code == 0
    assert "torch==2.16.0" in Path("requirements.laptop.lock").read_text()
    assert "nvidia" not in Path("requirements.laptop.lock").read_text()


def test_an_extra_leaves_out_what_its_other_pins_settle(fleet, cli):
    for version, torch in (("1.1", "2.7.0"), ("2.0", "2.16.0")):
        fleet.add("app", version, requires=[f"torch=={torch}"])
    own = f'[[tool.uv.index]]\nurl = "{fleet.url}"\ndefault = true\n'
    Path("pyproject.toml").write_text(PROJECT + own + TARGETS)
    locked(cli)
    assert "torch" not in str(read_toml("pyproject.toml")["project"]["optional-dependencies"])
    assert synced("train", "train")["torch"] == "2.7.0"
    assert synced("serve", "serve")["torch"] == "2.16.0"


@pytest.mark.parametrize(
    "own",
    [
        "train = []\nserve = []\ndocs = []\n",
        "# For the cluster.\ntrain = []  # Filled in later.\n",
        "train = [\n    # Nothing yet.\n]\n",
    ],
)
def test_removing_a_target_leaves_the_users_empty_extras_and_comments(fleet, cli, own):
    head = PROJECT + "[project.optional-dependencies]\n"
    Path("pyproject.toml").write_text(head + own + TARGETS)
    assert "torch==2.7.0" in str(read_toml_after(cli)["project"]["optional-dependencies"]["train"])
    assert locked(cli, "--target", "laptop").startswith(head + own + "\n")


def read_toml_after(cli):
    locked(cli)
    return read_toml("pyproject.toml")


def test_but_it_takes_away_the_extras_that_were_made_for_it(fleet, cli):
    add_torch(fleet, "2.8.0", 12)
    assert read_toml_after(cli)["project"]["optional-dependencies"] == {"train": [], "serve": []}
    locked(cli, "--target", "laptop")
    assert not read_toml("pyproject.toml")["project"].get("optional-dependencies")


@pytest.mark.parametrize(
    ("encoding", "line_end"),
    [("latin-1", "\n"), ("cp1252", "\r\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")],
)
def test_the_file_is_saved_as_the_user_saved_it(fleet, cli, encoding, line_end):
    own = ("# Café\n" + PROJECT.replace("version", 'description = "Zoë"\nversion')).replace(
        "\n", line_end
    )
    Path("pyproject.toml").write_bytes((own + TARGETS).encode(encoding))
    assert cli("lock", "-o", "pyproject.toml").code == 0
    assert Path("pyproject.toml").read_bytes().startswith(own.encode(encoding))
    assert cli("lock", "-o", "pyproject.toml", "--check").code == 0


def test_a_range_in_an_extra_that_is_not_locked_binds_the_pins(fleet, cli):
    add_torch(fleet, "2.8.0", 12)
    extra = 'optional-dependencies.docs = ["torch<2.8"]\n'
    Path("pyproject.toml").write_text(PROJECT + extra + TARGETS)
    locked(cli, "--target", "train")
    assert synced("train")["torch"] == "2.7.0"


def test_the_projects_own_environments_have_to_be_as_narrow(fleet, cli):
    own = "[tool.uv]\nenvironments = [\"sys_platform == 'linux'\", \"sys_platform == 'darwin'\"]\n"
    Path("pyproject.toml").write_text(PROJECT + own + TARGETS)
    result = cli("lock", "-o", "pyproject.toml")
    assert result.code == 2
    new, old = re.search('write "(.*)" in place of "(.*)"', result.err).groups()
    Path("pyproject.toml").write_text(PROJECT + own.replace(old, new) + TARGETS)
    locked(cli)
    assert synced("train", "train")["torch"] == "2.7.0"
