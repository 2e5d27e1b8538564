"""Inputs on which `lock`, `check` and `doctor` could part ways, each with its one right answer."""

import json
from pathlib import Path

import pytest

from cudaresolve.binaries import wheel
from cudaresolve.binaries.archive import LocalArchive
from cudaresolve.catalog.database import Database, updates_folder
from cudaresolve.catalog.records import Record
from cudaresolve.metadata import Metadata
from tests.audit.doctor_support import env  # noqa: F401
from tests.index.making import require_login
from tests.installing import add_kernels, add_sdist, require, uv
from tests.support import HOST, make_wheel

RUNTIME = "nvidia-cuda-runtime-cu12==12.0"


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    monkeypatch.setattr("cudaresolve.target.nvml.has_gpu", lambda: False)


@pytest.fixture
def check(cli):
    """Checks space-separated pins, or the lock at a path."""

    def run(pins, *flags, gpu="A100", driver="580"):
        if isinstance(pins, str):
            require(*pins.split(), name="pins.txt")
            pins = "pins.txt"
        return cli("check", pins, "--gpu", gpu, "--driver", driver, *HOST, *flags)

    return run


def fix(result):
    (checked,) = json.loads(result.out)["locks"]
    return {change["name"]: change["to"] for change in checked["fix"]}


@pytest.mark.parametrize(("built_for", "code"), [("2.8", 1), ("2.9", 0)])
def test_a_label_for_another_torch_fails_in_lock_and_check(index, lock, check, built_for, code):
    version = f"1.0+cu12torch{built_for}cxx11abitrue"
    index.add_torch("2.9.0+cu129", 12)
    index.add("ext", version, {"ext/_C.so": "extension_cu12.so"}, requires=["torch"])
    pins = f"ext=={version} torch==2.9.0+cu129 {RUNTIME}"
    locked, checked = lock(pins), check(pins)
    assert (locked.code, checked.code) == (code, code)
    for text in (locked.err, checked.out):
        assert ("is built for torch 2.8" in text) == bool(code)


def test_plain_jax_gets_one_answer(index, check, env):  # noqa: F811
    requires = ["plugin; extra == 'cuda12'"]
    index.add("jax", "0.8.0", requires=requires)
    add_kernels(index, name="plugin")
    env.add("jax", "0.8.0", requires=requires)
    for result in (check("jax==0.8.0"), env.doctor()):
        assert result.code == 1
        assert "jax 0.8.0 is here without a GPU build" in result.out
    waiver = ("--cpu-ok", "jax")
    assert check("jax==0.8.0", *waiver).code == env.doctor(*waiver).code == 0


def test_an_older_sdist_is_taken_where_the_wheel_conflicts(index, lock):
    index.add("aa", "2.0", requires=["bb>=2"])
    add_sdist(index, "aa", "1.0", requires=["bb"])
    index.add("bb", "1.0")
    index.add("bb", "2.0")
    assert lock("aa bb<2").pins == {"aa": "1.0", "bb": "1.0"}


def test_an_upgrade_takes_the_newest_in_range_though_other_pins_move(index, cli):
    index.add("models", "2.3.0", requires=["hub"])
    index.add("models", "4.57.6", requires=["hub<1"])
    index.add("models", "5.0.0", requires=["hub>=1"])
    for version in ("0.36", "1.2"):
        index.add("hub", version)
    require("models")
    command = ("lock", "--gpu", "A100", "--driver", "580", *HOST)
    assert cli(*command).code == 0
    assert "\nmodels==5.0.0" in Path("requirements.lock").read_text()
    assert cli(*command, "-P", "models<5").code == 0
    text = Path("requirements.lock").read_text()
    assert "\nmodels==4.57.6" in text
    assert "\nhub==0.36" in text


def test_each_gpu_keeps_the_driver_of_its_own_machine(index, cli):
    """The RTX 5090 has only PTX for CUDA 12.9, which its driver compiles and the A100's cannot."""
    index.add("kerns", "1.0", {"kerns/_C.so": "sm80_ptx.so"})
    require("kerns==1.0")
    Path("a.toml").write_text('gpus = ["A100"]\ndriver = "535"\n')
    both = ("--target", "a.toml", "--target", "b.toml", *HOST)
    for driver, code in (("580", 0), ("570", 1)):
        Path("b.toml").write_text(f'gpus = ["RTX 5090"]\ndriver = "{driver}"\n')
        checked, locked = cli("check", "requirements.txt", *both), cli("lock", "-o", "-", *both)
        assert (checked.code, locked.code) == (code, code)
    for text in (checked.out, locked.err):
        assert "the target has driver 570" in text


@pytest.mark.parametrize("name", ["requirements.lock", "pylock.toml"])
def test_check_uses_the_evidence_that_lock_used(index, cli, tmp_path, name):
    files = {"kerns/_C.so": "sm80.so"}
    index.add("kerns", "1.0", files)
    index.add("kerns", "1.0", files, tag="cp312-cp312-manylinux_2_28_x86_64")
    filename, data, metadata = make_wheel("kerns", "1.0", files)
    Path(filename).write_bytes(data)
    found = wheel.measure(LocalArchive(Path(filename)))
    database = Database(updates_folder(tmp_path / "cache") / "1")
    record = Record(filename, found.sha256, found.size, Metadata.parse(metadata), found.contents)
    database.add("kerns", [record])
    database.note_upload("9999")
    require("kerns")
    machine = ("--gpu", "A100", "--driver", "580", *HOST, "--python-version", "3.12")
    assert cli("lock", "-o", name, *machine).code == 0
    (pin,) = json.loads(cli("check", name, "--json").out)["locks"][0]["pins"]
    assert (pin["status"], pin["evidence"]) == ("runs", "sibling")
    assert index.downloads() == []


def test_the_fix_obeys_pips_constraints(index, check, monkeypatch):
    index.add_torch("2.5.0", 12, kernels="torch_cu12_pascal.so")
    index.add_torch("2.6.0", 12)
    index.add_torch("2.7.0", 12)
    pins = f"torch==2.5.0 {RUNTIME}"
    assert fix(check(pins, "--json", gpu="5090")) == {"torch": "2.6.0"}
    require("torch!=2.6.0", name="limits.txt")
    monkeypatch.setenv("PIP_CONSTRAINT", "limits.txt")
    assert fix(check(pins, "--json", gpu="5090")) == {"torch": "2.7.0"}


@pytest.mark.parametrize(("groups", "code"), [('["gpu"]', 1), ('"all"', 1), ("[]", 0)])
def test_uvs_default_groups_are_judged(index, check, groups, code):
    add_kernels(index)
    index.add("helper", "1.0")
    Path("pyproject.toml").write_text(
        '[project]\nname = "demo"\nversion = "1"\nrequires-python = ">=3.10"\n'
        'dependencies = ["helper"]\n[dependency-groups]\ngpu = ["kerns"]\n'
        f"[tool.uv]\ndefault-groups = {groups}\n"
    )
    assert uv("lock").returncode == 0
    assert check(Path("uv.lock"), gpu="T4").code == code


def poetry_1(index, roots, **dependencies):
    """Write a project that requires `roots`, and its lock as Poetry 1 has it, with no groups."""
    Path("pyproject.toml").write_text(
        '[tool.poetry]\nname = "demo"\nversion = "1"\n[tool.poetry.dependencies]\n'
        + "".join(f'{name} = "*"\n' for name in ("python", *roots))
    )
    text = ""
    for name, needs in dependencies.items():
        (file,) = index.projects[name]
        text += (
            f'[[package]]\nname = "{name}"\nversion = "1.0"\noptional = false\n'
            f'python-versions = "*"\nfiles = [{{file = "{file["filename"]}",'
            f' hash = "sha256:{file["hashes"]["sha256"]}"}}]\n[package.dependencies]\n{needs}\n'
        )
    tail = '[metadata]\nlock-version = "2.0"\npython-versions = "*"\ncontent-hash = "0"\n'
    Path("poetry.lock").write_text(text + tail)
    return Path("poetry.lock")


@pytest.mark.parametrize("with_project", [True, False])
def test_a_cycle_in_a_poetry_1_lock_is_judged(index, check, with_project):
    add_kernels(index, requires=["helper"])
    index.add("helper", "1.0", requires=["kerns"])
    path = poetry_1(index, ["helper"], kerns='helper = "*"', helper='kerns = "*"')
    if not with_project:
        Path("pyproject.toml").unlink()
    assert "kerns 1.0 has no kernels for T4" in check(path, gpu="T4").out


@pytest.mark.parametrize(("roots", "code"), [(["helper", "kerns"], 1), (["helper"], 0)])
def test_a_poetry_1_root_that_another_needs_only_on_macs(index, check, roots, code):
    add_kernels(index)
    index.add("helper", "1.0", requires=["kerns; sys_platform == 'darwin'"])
    on_macs = """kerns = {version = "*", markers = 'sys_platform == "darwin"'}"""
    assert check(poetry_1(index, roots, kerns="", helper=on_macs), gpu="T4").code == code


def test_a_release_that_does_not_exist_is_unchecked(index, check):
    index.add("numpy", "2.0")
    result = check("numpy==99.9")
    assert result.code == 3
    assert "numpy 99.9 is on none of the sources" in result.out


def test_an_index_that_wants_a_login_leaves_a_lock_unchecked(index, check):
    index.add("numpy", "2.0")
    require_login(index, "user", "secret")
    result = check("numpy==2.0")
    assert result.code == 3
    assert "401" in result.out


@pytest.mark.parametrize("lines", ["torch==2.9.0 bitsandbytes", "bitsandbytes torch==2.9.0"])
def test_a_refusal_names_the_torch_that_the_user_asked_for(index, lock, lines):
    index.add_torch("2.9.0", 12)
    index.add_torch("2.16.0", 13)
    library = {"bitsandbytes/libbitsandbytes_cuda118.so": "sm80.so"}
    index.add("bitsandbytes", "0.48.0", library, requires=["torch"])
    result = lock(lines)
    assert result.code == 1
    assert "has no library for torch 2.9.0" in result.err
    assert "2.16.0" not in result.err
