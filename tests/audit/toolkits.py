"""A stand-in CUDA toolkit, laid out and answering as nvcc 12.4 and 13.0 do."""

import shlex

from tests.support import BINARIES

PROGRAMS = {
    "cicc": "nvvm/bin/cicc",
    "cudafe++": "bin/cudafe++",
    "ptxas": "bin/ptxas",
    "fatbinary": "bin/fatbinary",
}

_NVCC = """\
#!/bin/sh
echo "$@" >> {home}/calls
case "$*" in
*--version*) echo "Cuda compilation tools, release {release}, V{release}.99" ;;
*--dryrun*)
  echo '#$ _HERE_={home}/bin'
  echo '#$ CICC_PATH={home}/nvvm/bin'
  echo '#$ PATH={home}/bin'
  echo "#\\$ gcc -E $NVCC_APPEND_FLAGS" | sed s/-allow.*/-D__NV_NO_HOST_COMPILER_CHECK=1/
  echo '#$ "$CICC_PATH/cicc" --c++17'
  echo '#$ ptxas -m64' ;;
*" -E "*)
  echo '# 1 "{home}/include/cuda_runtime_api.h" 1'
  echo '# 1 "{home}/include/cuda.h" 1'
  echo 'cudaresolve_compiler {compiler}'
  echo 'cudaresolve_header "cuda_runtime_api.h" {headers}'
  echo 'cudaresolve_header "cuda.h" {headers}' ;;
*) for last; do :; done; {build} ;;
esac
"""


def make_toolkit(
    home, release="12.4", *, odd=None, compiler='"gcc" 11 4', builds="sm80.so", error=None
):
    """`odd` gives parts, or "headers", another release. A build copies a fixture, or fails."""
    odd = odd or {}
    for folder in ("bin", "nvvm/bin", "include"):
        (home / folder).mkdir(parents=True)
    (home / "include/cuda_runtime_api.h").touch()
    major, minor = map(int, odd.get("headers", release).split("."))
    build = f"echo {shlex.quote(error)}; exit 1" if error else f'cp {BINARIES / builds} "$last"'
    files = {
        path: f"\0Cuda compilation tools, release {odd.get(name, release)}, V0\0"
        for name, path in PROGRAMS.items()
    }
    files["bin/nvcc"] = _NVCC.format(
        home=home,
        release=release,
        compiler=compiler,
        headers=major * 1000 + minor * 10,
        build=build,
    )
    for path, text in files.items():
        (home / path).write_text(text)
        (home / path).chmod(0o755)
    return home
