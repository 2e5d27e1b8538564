"""The few functions of NVIDIA's driver that it takes to load a module and launch its kernel."""

import ctypes
import sys
from ctypes import byref, c_float, c_int, c_size_t, c_uint64, c_void_p

_MAJOR, _MINOR = 75, 76  # Attributes of a device, from cuda.h.
_THREADS = 4


class DriverError(Exception):
    """A call that failed. Its argument is the name of the CUresult."""


class Libcuda:
    """Raises `OSError` where there is no driver, and `DriverError` where it has no GPU."""

    def __init__(self):
        self._library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        self._call("cuInit", 0)

    def _call(self, name, *arguments):
        if code := getattr(self._library, name)(*arguments):
            text = ctypes.c_char_p()
            self._library.cuGetErrorName(code, byref(text))
            raise DriverError((text.value or b"%d" % code).decode())

    def _get(self, kind, name, *arguments):
        value = kind()
        self._call(name, byref(value), *arguments)
        return value

    def cuda(self):
        """The newest CUDA that the driver supports."""
        number = self._get(c_int, "cuDriverGetVersion").value
        return number // 1000, number % 1000 // 10

    def devices(self):
        """One device of each architecture, by its architecture."""
        found = {}
        for ordinal in range(self._get(c_int, "cuDeviceGetCount").value):
            device = self._get(c_int, "cuDeviceGet", ordinal)
            major, minor = (
                self._get(c_int, "cuDeviceGetAttribute", part, device) for part in (_MAJOR, _MINOR)
            )
            found.setdefault(major.value * 10 + minor.value, device)
        return found

    def has(self, function):
        """Whether a library that imports this function would load."""
        return hasattr(self._library, function)

    def enter(self, device):
        """Make a device the one that later calls use."""
        self._call("cuCtxSetCurrent", self._get(c_void_p, "cuDevicePrimaryCtxRetain", device))

    def leave(self, device):
        """Undo `enter`."""
        self._call("cuDevicePrimaryCtxRelease_v2", device)

    def triple(self, image, kernel):
        """Load a fatbin, a cubin or PTX, and have the fixtures' kernel triple 1, 2, 3 and 4."""
        module = self._get(c_void_p, "cuModuleLoadData", ctypes.create_string_buffer(image))
        try:
            function = self._get(c_void_p, "cuModuleGetFunction", module, kernel.encode())
            return self._launch(function)
        finally:
            self._call("cuModuleUnload", module)

    def _launch(self, function):
        values, factor = (c_float * _THREADS)(1, 2, 3, 4), c_float(3)
        size = c_size_t(ctypes.sizeof(values))
        memory = self._get(c_uint64, "cuMemAlloc_v2", size)
        try:
            self._call("cuMemcpyHtoD_v2", memory, values, size)
            parameters = (c_void_p * 2)(ctypes.addressof(memory), ctypes.addressof(factor))
            grid, block = (1, 1, 1), (_THREADS, 1, 1)
            self._call("cuLaunchKernel", function, *grid, *block, 0, None, parameters, None)
            self._call("cuCtxSynchronize")
            self._call("cuMemcpyDtoH_v2", values, memory, size)
        finally:
            self._call("cuMemFree_v2", memory)
        return list(values)
