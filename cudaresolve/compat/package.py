"""One release as the verdict sees it: its facts, with the curated rules laid over them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from packaging.version import Version

from cudaresolve.binaries.facts import Binary, Contents, Release
from cudaresolve.compat.rules import Rules, cuda_in_name, rules_for
from cudaresolve.target.cuda import isa_floor

_RUNTIME = re.compile(r"libcudart[-.\w]*?\.so\.(\d+)(?:\.(\d))?|cudart64_(1\d)(\d)?\.dll")
_BUNDLED = re.compile(r"(lib)?(cu(blas|dnn|fft|rand|solver|sparse)|nvjpeg|nccl|npp)")


def matching(binary: Binary, patterns: Iterable[str]) -> str | None:
    """The first pattern that matches a binary's path or its bare name."""
    names = (binary.path, binary.name)
    return next((p for p in patterns if any(fnmatchcase(name, p) for name in names)), None)


def main_binary(binaries: Iterable[Binary]) -> Binary | None:
    """The one with the most kernels, with a package's own before the libraries that it bundles."""

    def size(binary: Binary) -> tuple[bool, int]:
        entries = sum(group.count * len(group.entries) for group in binary.kernels)
        return not _BUNDLED.match(binary.name), entries

    return max((binary for binary in binaries if binary.kernels), key=size, default=None)


@dataclass(frozen=True, eq=False)
class Package:
    name: str
    version: Version
    platform: str
    contents: Contents | None = None
    """None until the file has been read."""
    cpu_ok: bool = False
    """Whether the user accepts it without kernels for the target."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @cached_property
    def rules(self) -> Rules:
        return rules_for(self.name, self.version, self.platform)

    @cached_property
    def _used(self) -> list[Binary]:
        binaries = self.contents.binaries if self.contents else ()
        return [binary for binary in binaries if not matching(binary, self.rules.unused)]

    @cached_property
    def optional(self) -> dict[Binary, str]:
        """The binaries behind optional features, each with its feature's name."""
        found = ((binary, matching(binary, self.rules.optional)) for binary in self._used)
        return {binary: self.rules.optional[pattern] for binary, pattern in found if pattern}

    @cached_property
    def alternatives(self) -> dict[Release, Binary]:
        """The binaries of which it loads just one, by the CUDA release that each is for."""
        pattern = self.rules.alternatives
        found = ((re.fullmatch(pattern, b.name), b) for b in self._used) if pattern else ()
        return {(int(m[1]), int(m[2])): binary for m, binary in found if m}

    @cached_property
    def required(self) -> list[Binary]:
        """The binaries that it needs whatever it is used for."""
        others = {*self.optional, *self.alternatives.values()}
        return [binary for binary in self._used if binary not in others]

    @cached_property
    def paths(self) -> frozenset[str]:
        binaries = self.contents.binaries if self.contents else ()
        return frozenset(binary.path for binary in binaries if "*" not in binary.path)

    @cached_property
    def toolkit(self) -> Release | None:
        """The CUDA release that compiled its main binary."""
        main = main_binary(binary for binary in self.required if binary.toolkit)
        return main.toolkit if main else None

    @cached_property
    def cuda(self) -> Release | None:
        """The newest CUDA that any sign ties it to. Its minor may be 0 for "any of that major"."""
        stated = self.version.major if self.rules.cuda == "version" else self.rules.cuda
        named = cuda_in_name(self.name) or cuda_in_name(self.version.local or "")
        signs = [(int(major), 0) for major in (stated, named) if major]
        if signs and self.rules.promised:
            return max(signs)
        for binary in self.required:
            runtimes = filter(None, map(_RUNTIME.fullmatch, binary.needs))
            signs += [(int(m[1] or m[3]), int(m[2] or m[4] or 0)) for m in runtimes]
            if binary.kernels and binary.toolkit:
                signs.append(binary.toolkit)
            elif isas := [code.isa for g in binary.kernels for code in g.entries if code.isa]:
                signs.append((isa_floor(max(isas)).cuda[0], 0))
        return max(signs, default=None)

    @cached_property
    def uses_gpu(self) -> bool:
        """Whether it holds GPU code or a compiler for it, or is tied to a CUDA release."""
        holds = any(binary.kernels or binary.toolkit for binary in self._used)
        return holds or bool(self.cuda and (self._used or self.rules.loads or self.rules.compiler))
