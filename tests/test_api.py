import subprocess
import sys

import pytest

import cudaresolve
from tests.support import ROOT


def target(gpu="A100", driver="550"):
    host = {"python_version": "3.11", "platform": "linux-x86_64", "glibc": "2.35"}
    return cudaresolve.make_target(gpu, driver, **host)


def test_lock_and_refusal(index):
    index.add_torch("2.10.0", 12)
    index.add_torch("2.16.0", 13)
    lock = cudaresolve.lock(["torch"], target())
    assert (str(lock["torch"].version), lock["torch"].evidence) == ("2.10.0", "measured")
    assert "\ntorch==2.10.0 \\\n" in cudaresolve.dumps(lock)
    with pytest.raises(cudaresolve.IncompatibleError) as refusal:
        cudaresolve.lock("torch==2.16.0", target())
    assert (
        refusal.value.hints[0]
        == "torch 2.10.0 is the nearest release that runs here; --relax takes it"
    )


def test_every_public_name_exists():
    assert all(callable(getattr(cudaresolve, name)) for name in cudaresolve.__all__)


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "cudaresolve", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "cudaresolve.cli" in imported
    assert not imported & {"requests", "packaging", "rich", "resolvelib", "sqlite3"}


@pytest.mark.live
@pytest.mark.parametrize(
    ("gpu", "driver", "torch", "xformers"),
    [("RTX 4090", "550", "2.10.0", "0.0.35"), ("V100", "535", "2.7.0", "0.0.30")],
)
def test_the_example_locks_from_the_database_alone(gpu, driver, torch, xformers):
    lock = cudaresolve.lock(
        target=target(gpu, driver),
        files=[ROOT / "examples" / "requirements.txt"],
        exclude_newer="2027-01-01",
        settings=cudaresolve.Settings(max_download=0, vendor_indexes=False),
    )
    assert (str(lock["torch"].version), str(lock["xformers"].version)) == (torch, xformers)


def test_a_gpu_file_with_a_local_twin_goes_by_its_url(index):
    index.add("app", "1.0", {"app/_C.so": "sm80.so"})
    assert not cudaresolve.lock("app===1.0", target())["app"].by_url
    index.add("app", "1.0+cpu", {"app/_C.so": "plain.so"})
    assert cudaresolve.lock("app===1.0", target())["app"].by_url
