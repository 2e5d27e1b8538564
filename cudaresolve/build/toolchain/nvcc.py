"""Finding nvcc, and asking it which programs, headers and host compiler it would use.

The answers come from nvcc itself, because wrapper scripts, conda's layout, PATH and
NVCC_PREPEND_FLAGS all change them.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cudaresolve import process
from cudaresolve.binaries.fatbin import tool_release
from cudaresolve.errors import IncompatibleError, UnfinishedError
from cudaresolve.versions import MajorMinor

WINDOWS = os.name == "nt"
_NVCC = "nvcc.exe" if WINDOWS else "nvcc"
_INSTALLS = (
    (Path("C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA"), "v*.*")
    if WINDOWS
    else (Path("/usr/local"), "cuda*")
)
_PROGRAMS = ("cicc", "cudafe++", "ptxas", "fatbinary")
_HEADERS = {"cuda_runtime_api.h": "CUDART_VERSION", "cuda.h": "CUDA_VERSION"}
_TIMEOUT = 120
_SKIP_HOST_CHECK = "__NV_NO_HOST_COMPILER_CHECK"

_WHICH_COMPILER = """\
#if defined(__clang__)
cudaresolve_compiler "clang" __clang_major__ __clang_minor__
#elif defined(_MSC_VER)
cudaresolve_compiler "msvc" _MSC_VER
#elif defined(__GNUC__)
cudaresolve_compiler "gcc" __GNUC__ __GNUC_MINOR__
#endif
"""
_WHICH_HEADERS = "".join(
    f'#include <{header}>\ncudaresolve_header "{header}" {macro}\n'
    for header, macro in _HEADERS.items()
)


class ToolkitPart(NamedTuple):
    """A program or header of a toolkit, with its path and CUDA release where they are known."""

    name: str
    path: Path | None
    release: MajorMinor | None


class Compiler(NamedTuple):
    """The family and version of a host compiler."""

    family: str
    version: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.family} {'.'.join(map(str, self.version))}"


class Nvcc(NamedTuple):
    """An nvcc, with the host compilers that a build would pair it with."""

    path: Path
    origin: str
    """What led to it, such as ``CUDA_HOME``."""
    compilers: Path | None = None
    """The folder of a fetched gcc and g++, which take the place of CC and CXX."""

    @property
    def cc(self) -> str | None:
        """The compiler that nvcc is told to use, if any."""
        return str(self.compilers / "gcc") if self.compilers else os.environ.get("CC")

    @property
    def cxx(self) -> str:
        """The compiler of a build's C++ files."""
        return str(self.compilers / "g++") if self.compilers else os.environ.get("CXX") or "c++"

    @property
    def home(self) -> Path:
        """The folder above the one that holds this nvcc."""
        return self.path.parent.parent

    def command(self, *words: str) -> list[str]:
        """With the host compiler and the headers that torch's builder would pass."""
        compiler = ["-ccbin", self.cc] if self.cc and not WINDOWS else []
        include = self.home / "include"
        headers = [f"-I{include}"] if include != Path("/usr/include") else []
        return [str(self.path), *compiler, *headers, *words]


@dataclass(frozen=True)
class Toolkit:
    """The programs, headers and host compiler that an nvcc would use."""

    home: Path
    """The folder above the real nvcc, which differs from `Nvcc.home` behind a wrapper script."""
    parts: tuple[ToolkitPart, ...]
    compiler: Compiler | None
    allows_any_compiler: bool


def run(command: Sequence[str], folder: Path, source: str = "") -> tuple[bool, str]:
    """Whether a compiler succeeded, and all that it printed. `source` becomes probe.cu."""
    (folder / "probe.cu").write_text(source, "utf-8")
    done = process.run(command, timeout=_TIMEOUT)
    if done.code is None:
        raise UnfinishedError(done.errors)
    return done.ok, done.text


def complaints(output: str) -> list[str]:
    """The few lines of a failed compiler's output that say why."""
    lines = [line for line in output.splitlines() if line.strip() and not line.startswith("#")]
    errors = [line for line in lines if re.search(r"\b(error|fatal)\b|No such file", line)]
    return [line.strip()[:300] for line in errors[:4] or lines[-4:]]


def installed_homes() -> list[Path]:
    """The toolkits in the folder that NVIDIA's installer uses."""
    folder, pattern = _INSTALLS
    return sorted(home for home in folder.glob(pattern) if (home / "bin" / _NVCC).is_file())


def find() -> Nvcc:
    """As torch's builder does: a variable that is set wins even if it leads to no nvcc."""
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if home := os.environ.get(variable):
            path = Path(home).absolute() / "bin" / _NVCC
            if not path.is_file():
                raise IncompatibleError(f"{variable} is set, but {path} does not exist")
            return Nvcc(path, variable)
    if found := shutil.which("nvcc"):
        return Nvcc(Path(found).absolute(), "PATH")
    for default in installed_homes():
        if WINDOWS or default.name == "cuda":
            return Nvcc(default / "bin" / _NVCC, "the default folder")
    raise IncompatibleError(
        "there is no nvcc in CUDA_HOME, CUDA_PATH, PATH or the default folder",
        details=["the nvidia-cuda-nvcc-cu11 and -cu12 wheels do not hold it"],
    )


def release_of(nvcc: Nvcc, folder: Path) -> MajorMinor:
    """Ask nvcc for its CUDA release, and raise `IncompatibleError` if it names none."""
    _, output = run([str(nvcc.path), "--version"], folder)
    if not (release := tool_release(output.encode())):
        raise IncompatibleError(
            f"{nvcc.path} does not report its version", details=complaints(output)
        )
    return release


def survey(nvcc: Nvcc, folder: Path) -> Toolkit:
    """Find what nvcc would build with, by a dry run and by preprocessing a probe in `folder`."""
    source = str(folder / "probe.cu")
    planned, steps = run(nvcc.command("--dryrun", "-c", source), folder)
    if not planned:
        raise IncompatibleError("nvcc cannot start a build", details=complaints(steps))
    # The compiler's version is wanted most where the headers would stop at it.
    command = nvcc.command(f"-D{_SKIP_HOST_CHECK}=1", "-E", source)
    read, text = run(command, folder, _WHICH_COMPILER + _WHICH_HEADERS)
    if not read:
        raise IncompatibleError("nvcc cannot read its own headers", details=complaints(text))
    settings = dict(re.findall(r"^#\$ (\w+)=(.*?)\s*$", steps, re.MULTILINE))
    programs = [_program(name, steps, settings) for name in _PROGRAMS]
    return Toolkit(
        Path(settings.get("_HERE_", nvcc.path.parent)).parent,
        (*programs, *(_header(name, text) for name in _HEADERS)),
        _compiler(text),
        _SKIP_HOST_CHECK in steps,
    )


def _program(name: str, steps: str, settings: dict[str, str]) -> ToolkitPart:
    """A step of the dry run starts with ``cicc``, or with ``"$CICC_PATH/cicc"``."""
    step = re.search(rf'^#\$ "?(?:[$%](\w+)%?[/\\])?{re.escape(name)}"? ', steps, re.MULTILINE)
    found = shutil.which(name, path=settings.get((step and step[1]) or "PATH"))
    if not found:
        return ToolkitPart(name, None, None)
    # cicc has no --version, but every one of these programs holds the banner.
    path = Path(found).resolve()
    return ToolkitPart(name, path, tool_release(path.read_bytes()))


def _header(name: str, text: str) -> ToolkitPart:
    number = re.search(rf'cudaresolve_header "{name}"\s+(?:#.*\s+)*(\d+)', text)
    marker = re.search(rf'^#(?:line)? \d+ "(.*[/\\]{re.escape(name)})"', text, re.MULTILINE)
    release = (int(number[1]) // 1000, int(number[1]) % 1000 // 10) if number else None
    return ToolkitPart(name, Path(marker[1]).resolve() if marker else None, release)


def _compiler(text: str) -> Compiler | None:
    found = re.search(r'cudaresolve_compiler "(\w+)"([ \d]+)', text)
    return Compiler(found[1], tuple(map(int, found[2].split()))) if found else None


def identify(program: str, folder: Path) -> Compiler | None:
    """Which compiler a command such as ``c++`` or ``ccache g++`` is."""
    command = [*program.split(), "-E", "-x", "c++", str(folder / "probe.cu")]
    return _compiler(run(command, folder, _WHICH_COMPILER)[1])
