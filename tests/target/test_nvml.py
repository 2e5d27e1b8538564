"""Detection through the real pynvml module, with its calls into the driver's library replaced."""

import json

import pynvml
import pytest

from tests.support import HOST, assert_snapshot

T4 = ("Tesla T4", (7, 5), "GPU-aaaa-1")
H100 = ("NVIDIA H100 80GB HBM3", (9, 0), "GPU-bbbb-2")
BOTH = ["Tesla T4 (sm_75)", "H100 80GB HBM3 (sm_90)"]


def fail(code):
    raise pynvml.NVMLError(code)


@pytest.fixture
def machine(monkeypatch, cli):
    def detect(*devices, driver=("550.54.14", 12040), init=lambda: None):
        """A device that is a number is one that NVML refuses to open, with that error."""
        calls = {
            "nvmlInit": init,
            "nvmlShutdown": lambda: None,
            "nvmlSystemGetDriverVersion": lambda: driver[0],
            "nvmlSystemGetCudaDriverVersion": lambda: driver[1],
            "nvmlDeviceGetCount": lambda: len(devices),
            "nvmlDeviceGetHandleByIndex": lambda i: (
                fail(devices[i]) if isinstance(devices[i], int) else devices[i]
            ),
            "nvmlDeviceGetName": lambda device: device[0],
            "nvmlDeviceGetCudaComputeCapability": lambda device: device[1],
            "nvmlDeviceGetUUID": lambda device: device[2],
        }
        for name, call in calls.items():
            monkeypatch.setattr(pynvml, name, call)
        return cli("detect", "--json", *HOST)

    return detect


def test_every_gpu_and_the_driver_are_found(machine):
    found = json.loads(machine(T4, H100, H100).out)
    assert (found["gpus"], found["driver"], found["driver-cuda"]) == (BOTH, "550.54.14", "12.4")


def test_the_driver_is_asked_for_its_cuda_version(machine):
    assert json.loads(machine(T4, driver=("540.4.0", 12060)).out)["driver-cuda"] == "12.6"


@pytest.mark.parametrize(
    ("visible", "order", "gpus"),
    [
        ("GPU-bbbb", "", BOTH[1:]),
        ("1", "PCI_BUS_ID", BOTH[1:]),
        ("0,7,1", "PCI_BUS_ID", BOTH[:1]),
        ("1", "", BOTH),  # CUDA's own order is not known, so either could be meant.
        ("MIG-cccc", "", BOTH),
        ("MIG-GPU-bbbb-2/1/0", "", BOTH[1:]),
    ],
)
def test_cuda_visible_devices(machine, monkeypatch, visible, order, gpus):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setenv("CUDA_DEVICE_ORDER", order)
    assert json.loads(machine(T4, H100).out)["gpus"] == gpus


@pytest.mark.parametrize("visible", ["", "-1"])
def test_hiding_every_gpu_is_not_a_cpu_target(machine, monkeypatch, visible):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    result = machine(T4)
    assert (result.code, "hides every GPU" in result.err) == (2, True)


def test_gpus_of_other_jobs_are_passed_over_but_a_lost_one_is_not(machine):
    assert json.loads(machine(pynvml.NVML_ERROR_NO_PERMISSION, T4).out)["gpus"] == BOTH[:1]
    assert "fallen off the bus" in machine(pynvml.NVML_ERROR_GPU_IS_LOST, T4).err


def test_each_failure_has_its_own_message(machine):
    names = "NOT_SUPPORTED NO_PERMISSION DRIVER_NOT_LOADED LIBRARY_NOT_FOUND FUNCTION_NOT_FOUND"
    names += " GPU_IS_LOST OPERATING_SYSTEM LIB_RM_VERSION_MISMATCH UNKNOWN TIMEOUT"
    codes = [getattr(pynvml, f"NVML_ERROR_{name}") for name in names.split()]
    results = [machine(init=lambda code=code: fail(code)) for code in codes] + [machine()]
    assert {result.code for result in results} == {2}
    assert len({result.err.splitlines()[0] for result in results}) == len(results)
    assert_snapshot("nvml-failures", "\n".join(result.err for result in results))
