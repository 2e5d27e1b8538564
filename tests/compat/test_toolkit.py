"""The kernel rules against NVIDIA's own tools, which need no GPU.

nvlink picks among a fatbin's cubins much as the driver does, and ptxas is the driver's compiler.
"""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from cudaresolve.binaries.contents import read_folder
from cudaresolve.binaries.fatbin import tool_release
from cudaresolve.compat.kernels import targets
from cudaresolve.target import cuda
from cudaresolve.versions import dotted

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ["ptxas", "fatbinary", "nvlink"])), reason="needs a CUDA toolkit"
)
PTX = ".version {}\n.target sm_{}\n.address_size 64\n.visible .entry chosen_kernel()\n{{ ret; }}\n"


def run(*words):
    return subprocess.run(words, capture_output=True)


class Toolkit:
    """The toolkit on the PATH, with each code that it writes and each GPU that it knows."""

    def __init__(self):
        self.release = tool_release(run("ptxas", "--version").stdout)
        self.isa = next((r.isa for r in cuda.releases() if r.cuda == self.release), None)
        listed = set(re.findall(r"'sm_(\d+)([af]?)'", run("ptxas", "--help").stdout.decode()))
        known = sorted((int(n), suffix) for n, suffix in listed if int(n) in cuda.architectures())
        self.codes = [f"{number}{suffix}" for number, suffix in known]
        self.gpus = sorted({number for number, _ in known})

    def write_ptx(self, code, isa=None):
        Path("k.ptx").write_text(PTX.format(dotted(isa or self.isa), code))


@pytest.fixture(scope="module")
def toolkit():
    found = Toolkit()
    if not found.isa or found.release < (12, 0):
        pytest.skip("needs a release from CUDA 12 on that index_data/cuda.toml lists")
    assert {75, 80, 90} <= set(found.gpus)
    return found


def entry_of(name):
    """The one entry of a file, as the reader finds it."""
    (binary,) = read_folder(Path(), [name]).binaries
    ((code,),) = (group.entries for group in binary.kernels)
    return code


def names_for(gpu, toolkit):
    """A real GPU takes the code for its chip and family too, and the tools only when told so."""
    return [f"sm_{code}" for code in toolkit.codes if code.rstrip("af") == str(gpu)]


def test_machine_code_runs_where_nvlink_takes_it(toolkit):
    def is_taken(gpu):
        Path("out.cubin").unlink(missing_ok=True)
        done = run("nvlink", f"-arch=sm_{gpu}", "k.fatbin", "-o", "out.cubin")
        return not done.returncode and b"chosen_kernel" in Path("out.cubin").read_bytes()

    differences = []
    for code in toolkit.codes:
        toolkit.write_ptx(code)
        assert not run("ptxas", "-c", f"-arch=sm_{code}", "k.ptx", "-o", "k.cubin").returncode
        image = f"--image3=kind=elf,sm={code},file=k.cubin"
        assert not run("fatbinary", "--create=k.fatbin", "-64", "--device-c", image).returncode
        entry = entry_of("k.fatbin")
        assert str(entry) == f"sm_{code}"
        for gpu in toolkit.gpus:
            # From CUDA 13.2, nvlink mixes Jetsons' code with others' more freely than is promised.
            if toolkit.release >= (13, 2) and (cuda.is_tegra(gpu) or cuda.is_tegra(entry.arch)):
                continue
            if targets(entry, gpu, toolkit.release, toolkit.release) != is_taken(gpu):
                differences.append((code, gpu))
    assert differences == []


def test_ptx_runs_where_ptxas_compiles_it(toolkit):
    differences = []
    for code in toolkit.codes:
        toolkit.write_ptx(code)
        entry = entry_of("k.ptx")
        for gpu in toolkit.gpus:
            tries = (run("ptxas", f"-arch={name}", "k.ptx") for name in names_for(gpu, toolkit))
            is_compiled = any(not done.returncode for done in tries)
            if targets(entry, gpu, toolkit.release, toolkit.release) != is_compiled:
                differences.append((code, gpu))
    assert differences == []


def test_a_release_compiles_the_ptx_whose_floor_it_meets(toolkit):
    for isa in sorted({release.isa for release in cuda.releases() if release.isa >= (7, 0)}):
        toolkit.write_ptx("80", isa)
        is_compiled = not run("ptxas", "-arch=sm_80", "k.ptx").returncode
        assert is_compiled == (cuda.isa_floor(isa).cuda <= toolkit.release), isa
