"""Folders of links that give a toolkit, and NVIDIA's wheels, the layout of NVIDIA's installer.

conda's layout is one that torch's builder does not know. The links also bring in the headers and
libraries of NVIDIA's wheels, so a build compiles against the very cuBLAS that it will run with.
"""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from cudaresolve.build.toolchain.nvcc import Nvcc
from cudaresolve.errors import UnfinishedError

# nvcc reads the profile beside the link that it was started by, and runs the first gcc on PATH.
_PROFILE = """\
TOP = $(_HERE_)/..
CICC_PATH = $(TOP)/nvvm/bin
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH += $(TOP)/host:$(CICC_PATH):$(_HERE_):
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib64/stubs" "-L$(TOP)/lib64"
"""
# CUDA 13 moved Thrust and CUB there. CMake stops where the profile names a folder that is missing.
_CCCL = 'SYSTEM_INCLUDES += "-isystem" "$(TOP)/include/cccl" $(_SPACE_)\n'
_COMPILERS = ("gcc", "g++", "cc", "c++")
_TOOLKIT_FOLDERS = {
    "bin": "bin/*",
    "include": "targets/*/include/*",
    "lib64": "targets/*/lib/lib*",
    "lib64/cmake": "targets/*/lib/cmake/*",
    "lib64/stubs": "targets/*/lib/stubs/*",
}


class Home(NamedTuple):
    """A fetched toolkit, a fetched compiler or both, as a build sees them."""

    path: Path
    has_compiler: bool
    has_toolkit: bool = True

    @property
    def nvcc(self) -> Nvcc:
        """Its nvcc, for checking."""
        compilers = self.path / "host" if self.has_compiler else None
        return Nvcc(self.path / "bin" / "nvcc", "the cache", compilers)

    @property
    def variables(self) -> dict[str, str]:
        """Those that name its programs, for torch's builder, Triton and CMake."""
        found = {}
        if self.has_toolkit:
            found["CUDA_HOME"] = str(self.path)
            found["CUDACXX"] = str(self.nvcc.path)
        if self.has_compiler:
            found["CC"] = str(self.nvcc.cc)
            found["CXX"] = self.nvcc.cxx
        if self.has_toolkit and self.has_compiler:
            found["CUDAHOSTCXX"] = self.nvcc.cxx
        return found

    @property
    def programs(self) -> list[str]:
        """The folders that go at the start of PATH."""
        folders = [self.path / "bin", self.path / "host"]
        return [str(folder) for folder in folders if folder.is_dir()]

    @property
    def stubs(self) -> list[str]:
        """The folders in which `-lcuda` is found where there is no driver, as in an image."""
        return [str(self.path / "lib64" / "stubs")] if self.has_toolkit else []


def search_variables(home: Path) -> dict[str, str]:
    """The variables that make the linker and CMake look in a folder of links."""
    folders = [str(home / "lib64" / "stubs"), str(home / "lib64")]
    return {
        "LIBRARY_PATH": os.pathsep.join(folders),
        # The linker also opens what a library links in turn. This is not written into the result.
        "LDFLAGS": shlex.quote(f"-Wl,-rpath-link,{os.pathsep.join(folders)}"),
        "CMAKE_PREFIX_PATH": str(home),
    }


def make_home(
    toolkit: Path,
    compiler: Path | None,
    sites: Iterable[Path],
    major: int,
    moves: Mapping[Path, Path] | None = None,
) -> Home:
    """Link two conda prefixes, and the wheels in `sites`, into a folder that never changes.

    `moves` gives, for any of `sites` that is only a stage, the folder that its files will go to.
    """
    links = _of_wheels(sites, major, moves or {}) | _of_toolkit(toolkit)
    texts = {"bin/nvcc.profile": _PROFILE + (_CCCL if "include/cccl" in links else "")}
    if compiler:
        texts |= _wrappers(compiler)
    return Home(_folder_of(links, texts, toolkit.parent / "homes"), has_compiler=bool(compiler))


def make_compiler_home(compiler: Path) -> Home:
    """The same for a compiler alone."""
    path = _folder_of({}, _wrappers(compiler), compiler.parent / "homes")
    return Home(path, has_compiler=True, has_toolkit=False)


def make_supplement(own: Path, sites: Iterable[Path], major: int, parent: Path) -> Path:
    """Link what the wheels in `sites` have, and the machine's toolkit at `own` lacks."""
    links = {}
    for name, path in _of_wheels(sites, major, {}).items():
        if not any((own / folder / path.name).exists() for folder in ("include", "lib64", "lib")):
            links[name] = path
    for stub in own.glob("lib*/stubs/libcuda.so"):
        links |= _driver_stub(stub)
    return _folder_of(links, {}, parent)


def _folder_of(links: dict[str, Path], texts: dict[str, str], parent: Path) -> Path:
    """The folder that holds just these, named by their digest and made if it is not there."""
    # On Debian, CMake looks for a prefix's libraries in lib and never in lib64.
    links = links | {"lib": Path("lib64")}
    key = hashlib.sha256(ascii((sorted(links.items()), texts)).encode()).hexdigest()[:16]
    path = parent / key
    try:
        if not path.is_dir():
            _write(path, links, texts)
    except OSError as error:
        if not path.is_dir():  # Otherwise another run has just made it.
            raise UnfinishedError(f"cannot write {path}: {error.strerror}") from error
    return path


def _write(path: Path, links: dict[str, Path], texts: dict[str, str]) -> None:
    path.parent.mkdir(exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=path.parent))
    try:
        draft.chmod(0o755)
        for name in {*links, *texts}:
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            if name in texts:
                (draft / name).write_bytes(os.fsencode(texts[name]))
                (draft / name).chmod(0o755)
            else:
                (draft / name).symlink_to(links[name])
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _of_toolkit(prefix: Path) -> dict[str, Path]:
    links = {"nvvm": prefix / "nvvm"}
    for folder, pattern in _TOOLKIT_FOLDERS.items():
        for path in prefix.glob(pattern):
            links[f"{folder}/{path.name}"] = path
    if stub := links.get("lib64/stubs/libcuda.so"):
        links |= _driver_stub(stub)
    return links


def _driver_stub(stub: Path) -> dict[str, Path]:
    """`-lcuda` finds the first name. What was linked that way then asks for the second."""
    return {"lib64/stubs/libcuda.so": stub, "lib64/stubs/libcuda.so.1": stub}


def _of_wheels(sites: Iterable[Path], major: int, moves: Mapping[Path, Path]) -> dict[str, Path]:
    """The first site wins, as it does for Python."""
    links = {}
    for site in reversed(list(sites)):
        for name, path in _in_site(site, major).items():
            links[name] = moves.get(site, site) / path.relative_to(site)
    return links


def _in_site(site: Path, major: int) -> dict[str, Path]:
    """From CUDA 13 on, most of the wheels share a folder such as ``cu13``."""
    own = [p for p in sorted(site.glob("nvidia/*")) if not re.fullmatch(r"cu\d+", p.name)]
    links = {}
    for folder in (*own, site / "nvidia" / f"cu{major}"):
        for path in folder.glob("include/*"):
            if not path.name.startswith("__"):
                links[f"include/{path.name}"] = path
        for path in sorted(folder.glob("lib/lib*.so*")):
            links[f"lib64/{path.name}"] = path
            # The linker looks for a name with no version, which a wheel leaves out.
            links[f"lib64/{path.name.partition('.so')[0]}.so"] = path
    return links


def _wrappers(prefix: Path) -> dict[str, str]:
    """conda's gcc ignores /usr/include, where Debian keeps a part of Python's headers."""
    scripts = {}
    for name in _COMPILERS:
        for path in prefix.glob(f"bin/*-linux-gnu-{name}"):
            command = f'exec {shlex.quote(str(path))} "$@" -idirafter /usr/include'
            scripts[f"host/{name}"] = f"#!/bin/sh\n{command}\n"
    return scripts
