"""A folder of links that gives a fetched toolkit the layout of NVIDIA's own installer.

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
from collections.abc import Iterable, Iterator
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
SYSTEM_INCLUDES += "-isystem" "$(TOP)/include/cccl" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib64/stubs" "-L$(TOP)/lib64"
"""
_COMPILERS = ("gcc", "g++", "cc", "c++")


class Home(NamedTuple):
    """A fetched toolkit, as a build sees it."""

    path: Path
    has_compiler: bool

    @property
    def nvcc(self) -> Nvcc:
        """Its nvcc, for checking."""
        compilers = self.path / "host" if self.has_compiler else None
        return Nvcc(self.path / "bin" / "nvcc", "the cache", compilers)

    @property
    def programs(self) -> list[str]:
        """The folders that go at the start of PATH."""
        return [str(self.path / name) for name in ("bin", "host") if (self.path / name).is_dir()]

    @property
    def variables(self) -> dict[str, str]:
        """Those that lead torch's builder and CMake to it, apart from PATH."""
        found = {"CUDA_HOME": str(self.path), "CUDACXX": str(self.nvcc.path)}
        if self.nvcc.compilers:
            found |= {"CC": str(self.nvcc.cc), "CXX": self.nvcc.cxx, "CUDAHOSTCXX": self.nvcc.cxx}
        return found


def make_home(toolkit: Path, compiler: Path | None, sites: Iterable[Path], major: int) -> Home:
    """Link two conda prefixes, and the wheels in `sites`, into a folder that never changes."""
    links = dict(_of_wheels(sites, major)) | dict(_of_toolkit(toolkit))
    texts = {"bin/nvcc.profile": _PROFILE} | dict(_wrappers(compiler) if compiler else ())
    key = hashlib.sha256(ascii((sorted(links.items()), texts)).encode()).hexdigest()[:16]
    home = Home(toolkit.parent / "homes" / key, bool(compiler))
    try:
        if not home.path.is_dir():
            _write(home.path, links, texts)
    except OSError as error:
        if not home.path.is_dir():  # Otherwise another run has just made it.
            raise UnfinishedError(f"cannot write {home.path}: {error.strerror}") from error
    return home


def _write(path: Path, links: dict[str, Path], texts: dict[str, str]) -> None:
    path.parent.mkdir(exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=path.parent))
    try:
        draft.chmod(0o755)
        for name in {*links, *texts}:
            (draft / name).parent.mkdir(exist_ok=True)
            if name in texts:
                (draft / name).write_bytes(os.fsencode(texts[name]))
                (draft / name).chmod(0o755)
            else:
                (draft / name).symlink_to(links[name])
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _of_toolkit(prefix: Path) -> Iterator[tuple[str, Path]]:
    yield "nvvm", prefix / "nvvm"
    places = {"bin": "bin/*", "include": "targets/*/include/*", "lib64": "targets/*/lib/*"}
    for folder, pattern in places.items():
        yield from ((f"{folder}/{path.name}", path) for path in prefix.glob(pattern))


def _of_wheels(sites: Iterable[Path], major: int) -> Iterator[tuple[str, Path]]:
    """Later ones win. From CUDA 13 on, most of the wheels share a folder such as ``cu13``."""
    for site in reversed(list(sites)):
        own = [p for p in sorted(site.glob("nvidia/*")) if not re.fullmatch(r"cu\d+", p.name)]
        for folder in (*own, site / "nvidia" / f"cu{major}"):
            for path in folder.glob("include/*"):
                if not path.name.startswith("__"):
                    yield f"include/{path.name}", path
            for path in sorted(folder.glob("lib/lib*.so*")):
                yield f"lib64/{path.name}", path
                # The linker looks for a name with no version, which a wheel leaves out.
                yield f"lib64/{path.name.partition('.so')[0]}.so", path


def _wrappers(prefix: Path) -> Iterator[tuple[str, str]]:
    """conda's gcc ignores /usr/include, where Debian keeps a part of Python's headers."""
    for name in _COMPILERS:
        for path in prefix.glob(f"bin/*-linux-gnu-{name}"):
            command = f'exec {shlex.quote(str(path))} "$@" -idirafter /usr/include'
            yield f"host/{name}", f"#!/bin/sh\n{command}\n"
