"""A small real build, read back and judged as a wheel's library would be."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from packaging.version import Version

from cudaresolve.binaries.contents import ContentsReader
from cudaresolve.build.toolchain.nvcc import WINDOWS, Nvcc, complaints, run
from cudaresolve.compat.assess import PackageSet, assess
from cudaresolve.compat.package import Package
from cudaresolve.compat.summary import describe_kernels
from cudaresolve.errors import IncompatibleError
from cudaresolve.target.model import Target

# For an extended lambda, cicc writes a stub that uses templates which cudafe++ writes, and the
# host compiler joins the two. So all three must agree, as they must in torch's own kernels.
_SOURCE = """\
template <typename Step> __global__ void apply(Step step, float *values) {
  values[threadIdx.x] = step(values[threadIdx.x]);
}

void scale(float *values, float factor) {
  apply<<<1, 32>>>([=] __host__ __device__(float value) { return factor * value; }, values);
}
"""


def probe(nvcc: Nvcc, archs: Iterable[int], target: Target, folder: Path) -> str:
    """What the built library holds. Raises `IncompatibleError` unless it runs on the target."""
    library = folder / ("probe.dll" if WINDOWS else "probe.so")
    flags = [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in archs]
    flags += ["--expt-extended-lambda", "-shared", *([] if WINDOWS else ["-Xcompiler=-fPIC"])]
    command = nvcc.command(*flags, str(folder / "probe.cu"), "-o", str(library))
    built, output = run(command, folder, _SOURCE)
    if not built or not library.is_file():
        raise IncompatibleError("a small test kernel does not build", details=complaints(output))
    content = library.read_bytes()
    reader = ContentsReader()
    reader.add(library.name, iter([content]), lambda: iter([content]))
    contents = reader.finish()
    if not contents.has_kernels:
        raise IncompatibleError("a small test kernel builds, but the result holds no GPU code")
    package = Package("cudaresolve-probe", Version("0"), target.host.platform, contents)
    for problem in assess(PackageSet([package]), target).verdicts[package.name].problems:
        raise IncompatibleError(f"a small test build {problem.text}", details=problem.details)
    return describe_kernels(package)
