"""As much of torch's builder as a setup.py uses before it compiles, where there is no toolkit.

This file becomes `torch.utils.cpp_extension` for one build of metadata, on Python 3.6 or later.
"""

from importlib import import_module

CUDA_HOME = None
ROCM_HOME = None
IS_HIP_EXTENSION = False


def _extension(name: str, *more: object, **options: object) -> object:
    return import_module("setuptools").Extension(name, [])


def _with_options(**options: object) -> type:
    return BuildExtension


_build_ext = import_module("setuptools.command.build_ext").build_ext
BuildExtension = type("BuildExtension", (_build_ext,), {"with_options": _with_options})
CppExtension = CUDAExtension = _extension
