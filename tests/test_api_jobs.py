"""Each exported job from Python, and each promise of the API's first manual."""

import sys
from pathlib import Path

import pytest

import cudaresolve
from cudaresolve import Status
from tests.audit.doctor_support import env  # noqa: F401
from tests.installing import TAG, Venv, add_kernels, on_linux, require
from tests.support import make_wheel, sha256

FIRST_EXAMPLE = """
import cudaresolve

target = cudaresolve.make_target("RTX 4090", "550", python_version="3.12")
try:
    lock = cudaresolve.lock(["torch", "xformers"], target)
except cudaresolve.IncompatibleError as refusal:
    print(refusal.message, refusal.details, refusal.hints)
else:
    print(lock["torch"].version, lock["torch"].kernels, lock["torch"].held_back)
    print(cudaresolve.dumps(lock))
"""


def target(gpu="A100", driver="580"):
    host = {"python_version": "3.11", "platform": "linux-x86_64", "glibc": "2.35"}
    return cudaresolve.make_target(gpu, driver, **host)


@pytest.fixture(autouse=True)
def prints_nothing(capfd):
    yield
    assert capfd.readouterr() == ("", "")


@pytest.fixture
def kerns(index):
    """1.0 runs from Ampere on, and 2.0 on Ampere alone."""
    index.add("kerns", "1.0", {"kerns/_C.so": "sm80_ptx.so"}, tag=TAG)
    add_kernels(index, "2.0")
    return index


@on_linux
@pytest.mark.parametrize(
    ("cuda", "words"), [(12, "\nxformers==0.0.35 \\\n"), (13, "needs driver 580 or newer")]
)
def test_the_example_of_the_first_manual(index, capfd, cuda, words):
    index.add_torch("2.10.0", cuda, tag=TAG)
    library = {"xformers/_C.so": f"extension_cu{cuda}.so"}
    index.add("xformers", "0.0.35", library, requires=["torch"], tag=TAG)
    exec(FIRST_EXAMPLE, {})
    assert words in capfd.readouterr().out


def test_every_keyword_of_the_first_manual(kerns, tmp_path, monkeypatch):
    class Listener(cudaresolve.Progress):
        def reading(self, name, size):
            heard.append(name)
            return super().reading(name, size)

    heard = []
    for name in ("extra", "grouped", "absent", "limited", "forced"):
        kerns.add(name, "1.0")
        kerns.add(name, "2.0")
    kerns.add("extra", "3.0", uploaded="2026-06-01T00:00:00Z")
    kerns.add("app", "1.0", requires=["absent", "limited", "forced>=2"])
    Path("pyproject.toml").write_text(
        '[project]\nname = "demo"\nversion = "1"\ndependencies = ["app"]\n'
        'optional-dependencies.more = ["extra"]\n[dependency-groups]\ndev = ["grouped"]\n'
    )
    monkeypatch.delenv("PIP_INDEX_URL")
    index = cudaresolve.IndexOptions(kerns.url, (), (), (), False, False)
    machine = cudaresolve.make_target(
        gpus=["A100", "T4"],
        driver="550",
        python_version="3.11",
        platform="linux-x86_64",
        glibc="2.28",
        driver_cuda="12.4",
        system_cuda="12",
    )
    lock = cudaresolve.lock(
        requirements=["kerns"],
        target=machine,
        files=[Path("pyproject.toml")],
        constraints=["limited<2"],
        overrides=["forced==1.0"],
        extras=["more"],
        groups=["dev"],
        exclude_newer="2026-03-01",
        strict=True,
        cpu_ok=["kerns"],
        without=["absent"],
        allow_build=["app"],
        settings=cudaresolve.Settings(index, False, tmp_path / "own", 10**6, False, (), ()),
        progress=Listener(),
    )
    majors = {pin.name: pin.version.major for pin in lock.pins}
    assert majors == {"app": 1, "limited": 1, "forced": 1, "extra": 2, "grouped": 2, "kerns": 2}
    pin, entry = lock["kerns"], kerns.projects["kerns"][-1]
    assert (lock.target, lock["limited"].via) == (machine, ("app",))
    assert (pin.evidence, pin.held_back, pin.verdict.lost) == ("measured", None, ())
    assert pin.kernels == "sm_80 and no PTX; CUDA 12.9"
    (file,) = pin.files
    assert (file.filename, file.sha256) == (entry["filename"], entry["hashes"]["sha256"])
    assert file.url.startswith(kerns.origin)
    assert file.filename in heard
    assert (tmp_path / "own").is_dir()
    text = cudaresolve.dumps(lock, command="make lock", filename="mine.lock")
    assert "make lock" in text
    assert "mine.lock" in text


def test_each_error_is_of_one_family(kerns):
    spent = cudaresolve.Settings(max_download=0)
    for error, call in (
        (cudaresolve.UnfinishedError, lambda: cudaresolve.lock("kerns", target(), settings=spent)),
        (cudaresolve.IncompatibleError, lambda: cudaresolve.lock("kerns", target("T4"))),
        (cudaresolve.InputError, lambda: cudaresolve.lock("kerns>>1", target())),
        (cudaresolve.InputError, lambda: cudaresolve.check("absent.lock", target())),
        (cudaresolve.InputError, lambda: cudaresolve.doctor("absent", target())),
    ):
        with pytest.raises(error) as raised:
            call()
        assert isinstance(raised.value, cudaresolve.CudaResolveError)


def test_a_lock_is_indexed_by_any_spelling(index):
    index.add("jinja2", "3.1")
    lock = cudaresolve.lock("Jinja2", target())
    assert lock["Jinja2"] is lock["jinja2"]
    assert "jinja2" in lock
    assert "flask" not in lock


def test_relocking_keeps_pins_until_an_upgrade(index):
    index.add("helper", "1.0")
    cudaresolve.lock("helper", target(), output=Path("my.lock"))
    index.add("helper", "2.0")
    for options, version in (({}, "1.0"), ({"upgrade_packages": ["helper"]}, "2.0")):
        lock = cudaresolve.lock("helper", target(), output="my.lock", **options)
        assert str(lock["helper"].version) == version
        assert f"\nhelper=={version}" in Path("my.lock").read_text()


def test_check_gives_a_failure_as_a_result_with_its_fix(kerns):
    require("kerns==2.0")
    assert cudaresolve.check("requirements.txt", target()).status is Status.RUNS
    result = cudaresolve.check(Path("requirements.txt"), target("H100"), write_fix="fixed.txt")
    assert result.status is result.report.verdicts["kerns"].status is Status.FAILS
    assert str(result.fix.lock["kerns"].version) == "1.0"
    assert cudaresolve.check("fixed.txt", target("H100")).status is Status.RUNS


def test_check_takes_the_target_from_a_lock_of_our_own(kerns, monkeypatch):
    monkeypatch.setattr("cudaresolve.target.nvml.has_gpu", lambda: False)
    cudaresolve.lock("kerns", target("H100"), output="my.lock")
    assert cudaresolve.check("my.lock").report.target == target("H100")


def test_why(kerns):
    answer = cudaresolve.why("Kerns", ["kerns"], target("H100"))
    ((version, reason),) = answer.newer
    assert (str(answer.package), version) == ("kerns 1.0", "2.0")
    assert "has no kernels for H100" in reason


def test_inspect_takes_a_path_a_url_or_a_requirement(kerns):
    filename, data, _ = make_wheel("kerns", "2.0", {"kerns/_C.so": "sm80.so"}, tag=TAG)
    Path(filename).write_bytes(data)
    host = cudaresolve.Host((3, 11), "linux-x86_64", (2, 35))
    for what in (Path(filename), f"{kerns.origin}/files/{filename}", "kerns"):
        found = cudaresolve.inspect(what, host, strict=True)
        assert (found.sha256, found.evidence) == (sha256(data), "measured")
        assert found.package.contents.has_kernels
        assert found.support


def test_doctor(kerns, env):  # noqa: F811
    env.add("kerns", "2.0", {"kerns/_C.so": "sm80.so"})
    assert cudaresolve.doctor(target=target(), prefix=env.prefix).status is Status.RUNS
    found = cudaresolve.doctor(env.python, target("H100"))
    assert found.status is Status.FAILS
    assert [(f.kind, f.project) for f in found.findings] == [("kernels", "kerns")]
    assert found.remedy.install == ["kerns==1.0"]
    assert found.commands[-1][:3] == ["cudaresolve", "install", "--repair"]


@on_linux
def test_install(index, capfd):
    index.add("helper", "1.0", {"helper.py": b""}, tag="py3-none-any")
    venv = Venv("uv")
    machine = cudaresolve.make_target("A100", "580", python_version=sys.version.split()[0])
    cudaresolve.install("helper", machine, python=venv.python, dry_run=True)
    assert not venv.installed()
    result = cudaresolve.install("helper", machine, python=venv.python, output="my.lock")
    assert venv.installed()["helper"].version == str(result.lock["helper"].version) == "1.0"
    assert "\nhelper==1.0" in Path("my.lock").read_text()
    assert capfd.readouterr().out == ""  # The installer's own messages go to stderr.


def test_read_log():
    error = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
    assert cudaresolve.read_log(error).status is Status.FAILS
    assert cudaresolve.read_log("All is well.").status is Status.UNCHECKED
