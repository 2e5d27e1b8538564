"""This machine's GPUs and driver, from NVIDIA's management library."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from cudaresolve.errors import InputError
from cudaresolve.target.cuda import Driver
from cudaresolve.target.gpus import Gpu

DECLARE = (
    'declare the target, as in --gpu "RTX 4090" --driver 550, or save one on the GPU machine with'
    " `cudaresolve detect -o target.toml` and pass --target target.toml"
)
_NO_PERMISSION, _BLOCKED = 4, 17

# By nvmlReturn_t, from nvml.h: what went wrong, and what mends it.
_FAILURES = {
    3: ("this GPU or driver does not report its compute capability", None),
    _NO_PERMISSION: ("this user may not open the GPU", "check the permissions of /dev/nvidia*"),
    9: (
        "the NVIDIA driver is installed but not loaded",
        "load it with `modprobe nvidia`, or reboot",
    ),
    12: (
        "no NVIDIA driver was found on this machine",
        "a container needs --gpus all, and `utility` in NVIDIA_DRIVER_CAPABILITIES",
    ),
    13: ("the NVIDIA driver is too old to describe itself", "update the driver"),
    15: ("a GPU has fallen off the bus", "reset the GPU, or reboot"),
    _BLOCKED: ("the operating system blocks access to the GPU", "check the job's cgroup devices"),
    18: (
        "the NVIDIA kernel module and its libraries are of different versions",
        "reboot to finish the driver update",
    ),
    999: (
        "the NVIDIA driver gave an unknown error",
        "in a container, restart it: a systemd reload can take its GPUs away",
    ),
}


class _Device(NamedTuple):
    """One GPU as the management library lists it."""

    gpu: Gpu
    uuid: str
    fault: Exception | None = None
    """Why it cannot be asked anything, as when it has fallen off the bus."""


@contextmanager
def _nvml(what: str = "the GPU") -> Iterator[Any]:
    import pynvml

    try:
        pynvml.nvmlInit()
        try:
            yield pynvml
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        message, hint = _FAILURES.get(error.value, (f"NVML failed with error {error.value}", None))
        raise InputError(
            f"cannot detect {what}: {message}", hints=filter(None, [DECLARE, hint])
        ) from error


def detect_driver(what: str = "the GPU") -> Driver:
    """This machine's driver. `what` is how an error calls it."""
    with _nvml(what) as nvml:
        cuda = nvml.nvmlSystemGetCudaDriverVersion()
        return Driver(nvml.nvmlSystemGetDriverVersion(), (cuda // 1000, cuda % 1000 // 10))


def detect_gpus() -> list[Gpu]:
    """The GPUs that CUDA would see on this machine."""
    with _nvml() as nvml:
        devices, refusal = [], None
        for index in range(nvml.nvmlDeviceGetCount()):
            try:
                devices.append(_device(nvml, index))
            except nvml.NVMLError as error:
                # The count includes GPUs that belong to other jobs. CUDA does not see those.
                if error.value in (_NO_PERMISSION, _BLOCKED):
                    refusal = error
                else:
                    devices.append(_Device(Gpu(0), "", error))
        if refusal and not devices:
            raise refusal
        selection = os.environ.get("CUDA_VISIBLE_DEVICES")
        visible = devices if selection is None else _visible(devices, selection)
        for device in visible or devices:
            if device.fault:
                raise device.fault
    if not devices:
        raise InputError("cannot detect the GPU: the NVIDIA driver lists none", hints=[DECLARE])
    if not visible:
        raise InputError(f"CUDA_VISIBLE_DEVICES={selection!r} hides every GPU", hints=[DECLARE])
    return [device.gpu for device in visible]


def has_gpu() -> bool:
    """Whether this machine has a GPU that can be detected."""
    try:
        return bool(detect_gpus())
    except InputError:
        return False


def _device(nvml: Any, index: int) -> _Device:
    handle = nvml.nvmlDeviceGetHandleByIndex(index)
    major, minor = nvml.nvmlDeviceGetCudaComputeCapability(handle)
    try:
        name = re.sub(r"^(NVIDIA )?(GeForce )?|[^ -~]|@", "", nvml.nvmlDeviceGetName(handle))
    except UnicodeDecodeError:  # On WSL2, driver 555 gives bytes that are not text.
        name = ""
    return _Device(Gpu(major * 10 + minor, name), nvml.nvmlDeviceGetUUID(handle))


def _visible(devices: list[_Device], selection: str) -> list[_Device]:
    """The devices that CUDA may see. Like CUDA, this stops at the first entry that is invalid."""
    visible = []
    for entry in selection.split(","):
        meant = _meant_by(entry.strip(), devices)
        if meant is None:
            break
        visible += meant
    return visible


def _meant_by(entry: str, devices: list[_Device]) -> list[_Device] | None:
    """Every device that one entry of CUDA_VISIBLE_DEVICES might be. None if it is invalid."""
    working = [device for device in devices if not device.fault]
    if entry.isdecimal() and int(entry) < len(devices):
        # NVML counts in bus order. CUDA puts the fastest first, and does not say how it ranks.
        same_order = os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
        alike = len({device.gpu for device in working}) <= 1
        return [devices[int(entry)]] if same_order or alike else working
    if entry.startswith("MIG-"):
        return [device for device in working if device.uuid in entry] or working
    return _by_uuid(entry, devices)


def _by_uuid(start: str, devices: list[_Device]) -> list[_Device] | None:
    """CUDA takes the start of a UUID, so long as only one device has it."""
    found = [device for device in devices if device.uuid.startswith(start)]
    return found if start.startswith("GPU-") and len(found) == 1 else None
