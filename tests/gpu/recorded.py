"""What one H100 80GB HBM3 answered on driver 580.178.04, on 2027-01-04.

The machine's description and `LOADED` are that driver's own answers. `RUNS` and the driver's
functions are derived: the run recorded that the kernel tests passed, and not each outcome.
"""

import pynvml

from cudaresolve import data
from tests.gpu.libcuda import DriverError

NAME, ARCH, DRIVER, CUDA = "NVIDIA H100 80GB HBM3", 90, "580.178.04", (13, 0)

# Of the modules with kernels in each wheel: how many cuModuleLoadData took, and how many there are.
# One module of each distinct list of entries was tried, and stands for the others of its kind.
# Modules over 4 MB were not tried, so only wheels whose every kind was counted are listed.
LOADED = {
    ("faiss-gpu", "1.7.2"): (68, 107),
    ("faiss-gpu-cu12", "1.14.1.post1"): (0, 178),
    ("torchao", "0.10.0"): (0, 11),
}
ALL_LOADED = [("onnxruntime-gpu", "1.16.3"), ("torchvision", "0.13.1")]

# Derived from NVIDIA's rules: machine code for sm_90 or sm_90a, and PTX of ISA 9.0 or older that
# is for compute_90a, or for compute_90 or older.
RUNS = {
    *("sm80_ptx.so-0.fatbin", "sm90.so-0.fatbin"),
    *("extension_cu12.so-0.fatbin", "extension_cu13.so-0.fatbin", "torch_cu12_pascal.so-0.fatbin"),
    *(f"torch_cu{major}.so-{number}.fatbin" for major in (12, 13) for number in range(3)),
    *("kernel.fatbin", "wide.fatbin", "sm90.fatbin", "sm90a_ptx.fatbin"),
    *("sm90.cubin", "sm90a.cubin", "sm90.ptx", "sm90a-headed-sm90.fatbin"),
    *(f"sm{code}-isa8.8.ptx" for code in ("52", "75", "80", "89", "90", "90a")),
    *(f"sm70-isa{isa}.ptx" for isa in ("7.0", "8.0", "8.4", "8.7")),
    "sm75-isa9.0.ptx",
}


class RecordedH100:
    """Answers as `Libcuda` does. `names` gives the name of each image that it will be handed."""

    def __init__(self, names):
        self._names = names

    def stand_in_for_nvml(self, patch):
        patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        answers = {
            "nvmlInit": None,
            "nvmlShutdown": None,
            "nvmlSystemGetDriverVersion": DRIVER,
            "nvmlSystemGetCudaDriverVersion": 1000 * CUDA[0] + 10 * CUDA[1],
            "nvmlDeviceGetCount": 1,
            "nvmlDeviceGetHandleByIndex": "the device",
            "nvmlDeviceGetName": NAME,
            "nvmlDeviceGetCudaComputeCapability": divmod(ARCH, 10),
            "nvmlDeviceGetUUID": "GPU-0",
        }
        for function, answer in answers.items():
            patch.setattr(pynvml, function, lambda *arguments, answer=answer: answer)

    def cuda(self):
        return CUDA

    def devices(self):
        return {ARCH: 0}

    def has(self, function):
        """Derived: it has the functions that NVIDIA's headers declare up to its own release."""
        for line in (data.ROOT / "driver-functions.txt").read_text("utf-8").splitlines():
            release, *functions = line.split()
            if function in functions and release != "#":
                return tuple(map(int, release.split("."))) <= CUDA
        return False

    def enter(self, device):
        """It has no context to make."""

    leave = enter

    def triple(self, image, kernel):
        if self._names[image] not in RUNS:
            raise DriverError("CUDA_ERROR_NO_BINARY_FOR_GPU")
        return [3, 6, 9, 12]
