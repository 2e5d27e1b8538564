"""Detection and the verdict against a driver.

`pytest -m gpu` runs them on this machine's own. Every other run takes a recorded H100's answers.
"""

import struct

import pytest
from packaging.version import Version

from cudaresolve import data, make_target
from cudaresolve.binaries import fatbin
from cudaresolve.binaries.contents import ContentsReader
from cudaresolve.binaries.stream import Cursor
from cudaresolve.compat.kernels import fit
from cudaresolve.compat.package import Package
from cudaresolve.compat.report import Status
from cudaresolve.compat.verdict import judge
from cudaresolve.target.cuda import function_floor
from tests.gpu.libcuda import DriverError, Libcuda
from tests.gpu.recorded import RecordedH100
from tests.support import binary

REFUSALS = {
    "CUDA_ERROR_NO_BINARY_FOR_GPU",
    "CUDA_ERROR_INVALID_PTX",
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
    "CUDA_ERROR_INVALID_IMAGE",
    "CUDA_ERROR_INVALID_SOURCE",
}
LIBRARIES = [
    *("sm80.so", "sm80_ptx.so", "sm80_zstd.so", "sm90.so", "extension_cu12.so"),
    *("extension_cu13.so", "torch_cu12.so", "torch_cu12_pascal.so", "torch_cu13.so"),
]
FILES = [
    *("kernel.fatbin", "wide.fatbin", "sm90.fatbin", "sm90a_ptx.fatbin"),
    *("sm90.cubin", "sm90a.cubin", "sm90.ptx"),
]
PTX_TARGETS = ["52", "75", "80", "89", "90", "90a", "100", "100a", "100f", "120", "120f", "121"]


def images():
    """Yield a name, an image and its kernel's name for each kind of module."""
    for name in LIBRARIES:
        whole = binary(name)
        for number, module in enumerate(fatbin.scan(Cursor([whole]))):
            image = whole[module.offset : module.offset + module.size]
            yield f"{name}-{number}.fatbin", image, f"scale{number}"
    for name in FILES:
        yield name, binary(name), "scale"
    misheaded = bytearray(binary("sm90a_ptx.fatbin"))
    (flags,) = struct.unpack_from("<Q", misheaded, 16 + 40)
    struct.pack_into("<Q", misheaded, 16 + 40, flags & ~0x100000)
    yield "sm90a-headed-sm90.fatbin", bytes(misheaded), "scale"
    versions = [(code, "8.8") for code in PTX_TARGETS]
    versions += [("70", isa) for isa in ("7.0", "8.0", "8.4", "8.7")]
    versions += [("75", isa) for isa in ("9.0", "9.1", "9.2", "9.3", "9.4", "9.5")]
    for code, isa in versions:
        text = binary("sm90.ptx").replace(b".target sm_90", f".target sm_{code}".encode())
        text = text.replace(b".version 9.0", f".version {isa}".encode())
        yield f"sm{code}-isa{isa}.ptx", text, "scale"


# The fixtures of this scope are made before CUDA_VISIBLE_DEVICES is cleared, and so obey it.
@pytest.fixture(scope="module", params=["recorded", pytest.param("real", marks=pytest.mark.gpu)])
def driver(request):
    if request.param == "recorded":
        yield RecordedH100({image: name for name, image, _ in images()})
        return
    try:
        found = Libcuda()
    except (OSError, DriverError) as error:
        pytest.skip(f"needs an NVIDIA GPU and its driver ({error})")
    devices = found.devices().values()
    for device in devices:  # A context takes long to make, so each is kept throughout.
        found.enter(device)
    yield found
    for device in devices:
        found.leave(device)


@pytest.fixture(scope="module")
def detected(driver):
    if not isinstance(driver, RecordedH100):
        return make_target(python_version="3.12")
    with pytest.MonkeyPatch.context() as patch:
        driver.stand_in_for_nvml(patch)
        return make_target(python_version="3.12", platform="linux-x86_64")


def test_nvml_and_the_driver_describe_one_machine(driver, detected):
    assert {gpu.arch for gpu in detected.gpus} == set(driver.devices())
    assert detected.driver.cuda == driver.cuda()


def test_the_driver_has_each_function_from_the_release_on_record(driver, detected):
    text = (data.ROOT / "driver-functions.txt").read_text("utf-8")
    names = [name for line in text.splitlines() if line[:1] != "#" for name in line.split()[1:]]
    promised = [name for name in names if function_floor(name).cuda <= detected.driver.cuda]
    assert "cuGetProcAddress" in promised
    assert [name for name in promised if not driver.has(name)] == []


@pytest.mark.parametrize(("name", "image", "kernel"), [pytest.param(*i, id=i[0]) for i in images()])
def test_a_kernel_runs_where_the_verdict_says_so(driver, detected, name, image, kernel):
    reader = ContentsReader()
    reader.add(name, iter([image]), lambda: iter([image]))
    package = Package("kerns", Version("1"), detected.host.platform, reader.finish())
    (module,) = package.required
    for gpu in detected.gpus:
        device = driver.devices()[gpu.arch]
        driver.enter(device)
        try:
            outcome = driver.triple(image, kernel)
        except DriverError as error:
            outcome = str(error)
        finally:
            driver.leave(device)
        if fit(package, module, gpu, detected).problem:
            assert str(outcome) in REFUSALS
        # A build for a newer CUDA major is refused for its runtime, which a bare module lacks.
        elif judge(package, detected.alone(gpu)).status is Status.RUNS:
            assert outcome == [3, 6, 9, 12]
        else:
            assert package.cuda[0] > driver.cuda()[0]
