"""An extension's requirements are learnt where no torch is installed."""

import pytest

from cudaresolve.build import stand_in
from cudaresolve.metadata import Metadata
from tests.index.making import dynamic, write

SETUP = """
import torch
from setuptools import setup
from torch.utils.cpp_extension import CUDA_HOME, BuildExtension, CUDAExtension

assert [int(part) for part in torch.__version__.split(".")[:2]] >= [1, 8]
assert not (torch.cuda.is_available() or torch.version.hip or CUDA_HOME)
setup(
    name="fused",
    version=".".join("10"),
    install_requires=["einops"],
    ext_modules=[CUDAExtension("fused._C", ["k.cu"], extra_compile_args={"nvcc": []})],
    cmdclass={"build_ext": BuildExtension.with_options(use_ninja=False)},
)
"""
PINS_TORCH = "import importlib.metadata as m; assert m.version('torch') == '2.987.0'"


@pytest.mark.live
def test_a_setup_script_runs_beside_the_stand_in(lock):
    write("fused", {"setup.py": SETUP, "k.cu": ""})
    result = lock(["./fused"], "--allow-build", "fused", "--without", "torch")
    assert "einops" in result.pins, result.err


def test_a_folder_that_pins_the_torch_that_it_finds_takes_the_locked_one(index, lock):
    index.add_torch("2.7.0", 12)
    write("fused", dynamic("fused", "1.0", "torch==2.987.*", action=PINS_TORCH) | {"k.cu": ""})
    refused = lock(["./fused"])
    assert refused.code == 1
    assert "--allow-build fused" in refused.err
    result = lock(["./fused"], "--allow-build", "fused")
    assert result.pins["torch"] == "2.7.0", result.err


def test_a_source_that_will_be_built_in_isolation_gets_no_stand_in(index, lock):
    write("plain", dynamic("plain", action="import torch"))
    result = lock(["./plain"])
    assert result.code == 3
    assert "its build imports torch without declaring it" in result.err


def test_nothing_that_is_derived_from_the_stand_in_is_kept():
    requires = ('torch>=2.987; extra == "gpu"', "numpy<2")
    found = stand_in.for_any_torch(Metadata("fused", "1.0+torch2.987", None, requires, ()))
    assert (found.version, found.requires) == ("1.0", ('torch; extra == "gpu"', "numpy<2"))
