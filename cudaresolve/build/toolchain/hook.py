"""Packages that call nvcc when they run, and the small wheel that leads them to a fetched one."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cudaresolve.build.generated import GeneratedWheel, make_wheel, start_up_files
from cudaresolve.compat.package import Package
from cudaresolve.compat.rules import framework

NAME = "cudaresolve-toolkit"
_MODULE = "_cudaresolve_toolkit"
_SETUPTOOLS = "setuptools"
_TORCHS_BUILDER = "torch.utils.cpp_extension"


def calls_nvcc(package: Package) -> bool:
    """Whether a package compiles at run time, with neither a compiler nor kernels of its own."""
    rules, contents = package.rules, package.contents
    # A project with rules of its own would have that one too, if it needed it.
    is_equipped = (rules.curated and not rules.compiles) or package.is_managed
    is_prebuilt = contents and contents.has_kernels and not rules.unused
    return package.compiles and not (is_equipped or is_prebuilt or package.cpu_ok)


def depends_on_nvcc(package: Package) -> bool:
    """Whether it is known to be of no use without one. What contents suggest may be optional."""
    return calls_nvcc(package) and bool(package.rules.compiles) and not package.rules.feature


def lacking_tools(present: Collection[str]) -> list[str]:
    """What torch's builder imports and an environment lacks. torch may not require it."""
    return [_SETUPTOOLS] if framework() in present and _SETUPTOOLS not in present else []


def named_home() -> str | None:
    """The toolkit that this process's variables name."""
    return os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or None


class Hook(NamedTuple):
    """What the wheel tells an environment's Python."""

    variables: dict[str, str]
    programs: list[str]
    """The folders that go at the start of PATH."""
    archs: str
    unfit: str | None
    """The CUDA_HOME that was set during the install and would not do, and so is overruled."""
    checked: str
    """A digest of the toolkit and the target that it passed its checks for."""
    stubs: Sequence[str] = ()
    """The folders that go at the start of LIBRARY_PATH."""

    @property
    def nvcc(self) -> Path | None:
        """The nvcc that it leads to. It has none where it only lends a C compiler."""
        return Path(self.variables["CUDACXX"]) if "CUDACXX" in self.variables else None

    @property
    def lends_compiler(self) -> bool:
        """Whether it names a fetched gcc, and that is still there."""
        return os.path.exists(self.variables.get("CC", ""))

    @property
    def applies(self) -> bool:
        """Whether it would lead to its toolkit, under this process's variables."""
        return named_home() in (None, self.unfit) and bool(self.nvcc and self.nvcc.exists())

    def wheel(self, modules: Iterable[str]) -> GeneratedWheel:
        """The wheel that acts when torch's builder, or one of these modules, is imported."""
        tables = {"MODULES": tuple(sorted({_TORCHS_BUILDER, *modules}))}
        files = start_up_files(_MODULE, Path(__file__).with_name("hook_source.py"), tables)
        files[f"{_MODULE}.json"] = json.dumps(self._asdict(), indent=1).encode()
        return make_wheel(NAME, "Leads run-time compilation to fetched compilers", files)


def installed_hook(sites: Iterable[Path]) -> Hook | None:
    """The hook of the environment whose packages are in these folders."""
    for site in sites:
        with suppress(OSError, ValueError, TypeError):
            return Hook(**json.loads((site / f"{_MODULE}.json").read_bytes()))
    return None
