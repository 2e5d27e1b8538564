"""One release as the verdict sees it: its facts, with the curated rules laid over them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property

from packaging.version import Version

from cudaresolve.binaries.facts import Binary, Contents, Form, Native
from cudaresolve.binaries.linkage import TORCH_LIBRARY
from cudaresolve.compat.labels import Tag, read_tag
from cudaresolve.compat.reasons import Reason
from cudaresolve.compat.rules import Rules, cuda_in_name, other_hardware, rules_for
from cudaresolve.metadata import Metadata
from cudaresolve.target.cuda import isa_floor
from cudaresolve.versions import MajorMinor

_RUNTIME = re.compile(r"libcudart[-.\w]*?\.so\.(\d+)(?:\.(\d))?|cudart64_(1\d)(\d)?\.dll")
_BUNDLED = re.compile(r"(lib)?(cu(blas|dnn|fft|rand|solver|sparse)|nvjpeg|nccl|npp)")


def matching(binary: Binary | Native, patterns: Iterable[str]) -> str | None:
    """The first pattern that matches a binary's path or its bare name."""
    names = (binary.path, binary.name)
    return next((p for p in patterns if any(fnmatchcase(name, p) for name in names)), None)


def main_binary(binaries: Iterable[Binary]) -> Binary | None:
    """The one with the most kernels, with a package's own before the libraries that it bundles."""

    def size(binary: Binary) -> tuple[bool, int]:
        entries = sum(group.count * len(group.entries) for group in binary.kernels)
        return not _BUNDLED.match(binary.name), entries

    return max((binary for binary in binaries if binary.kernels), key=size, default=None)


def _signs_of_cuda(binary: Binary) -> list[MajorMinor]:
    """The releases that the runtime which it links, and its own GPU code, point to."""
    signs = []
    for name in binary.needs:
        if found := _RUNTIME.fullmatch(name):
            signs.append((int(found[1] or found[3]), int(found[2] or found[4] or 0)))
    isas = [code.isa for group in binary.kernels for code in group.entries if code.isa]
    if binary.kernels and binary.toolkit:
        signs.append(binary.toolkit)
    elif isas:
        signs.append((isa_floor(max(isas)).cuda[0], 0))
    return signs


@dataclass(frozen=True, eq=False)
class Package:
    """One release as it is, or would be, installed."""

    name: str
    version: Version
    platform: str
    contents: Contents | None = None
    """None until the file has been read."""
    cpu_ok: bool = False
    """Whether the user accepts it without kernels for the target."""
    metadata: Metadata | None = None
    variant: tuple[int, ...] = ()
    """The CUDA version of the folder that it was published in, where its version has no label."""
    built_for_gpu: bool = False
    """Whether it was just compiled from CUDA source, and so has to hold kernels."""
    fault: Reason | None = None
    """Why it cannot be installed, or is not whole, as the reader of its lock or files found."""
    doubt: tuple[str, ...] = ()
    """Why it has not been read: the rest of a sentence about it, and then any details."""
    has_version: bool = True
    """False for a line that pins none. `version` then means nothing."""
    preloads: frozenset[str] | None = None
    """For an installed loader: the paths of the libraries that it loads."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}" if self.has_version else self.name

    @cached_property
    def rules(self) -> Rules:
        """The curated rules for this release."""
        return rules_for(self.name, self.version if self.has_version else None, self.platform)

    @property
    def is_managed(self) -> bool:
        """Whether its own package manager sees to it that it finds the libraries that it links."""
        return False

    @property
    def spelling(self) -> tuple[str, str]:
        """Its version as its own package manager writes it, and any build string."""
        return str(self.version), ""

    @property
    def project(self) -> str:
        """The Python project that it is, or is a part of."""
        return self.name

    @property
    def labelled_for_cpu(self) -> bool:
        """Whether its publisher has marked it as a build without CUDA."""
        return other_hardware(self.version.local or "")

    @property
    def in_words(self) -> str | None:
        """What it holds, where that is not for its own binaries to say."""
        return None

    @property
    def label(self) -> Tag:
        """What its local version, or its folder, says that it was built for."""
        tag = read_tag(self.version.local)
        return tag._replace(cuda=tag.cuda or self.variant)

    @cached_property
    def _used(self) -> list[Binary]:
        binaries = self.contents.binaries if self.contents else ()
        used = [binary for binary in binaries if not matching(binary, self.rules.unused)]
        # Beside real kernels, bare PTX and objects are a compiler's templates or a linker's input.
        if self.rules.curated or any(b.kernels and b.form is Form.LOADED for b in used):
            kept = (b for b in used if b.form is Form.LOADED or b.needs or b.opens)
            return [
                b if b.form is Form.LOADED else replace(b, modules=(), toolkit=None) for b in kept
            ]
        return used

    @cached_property
    def optional(self) -> dict[Binary, str]:
        """The binaries behind optional features, each with its feature's name."""
        found = ((binary, matching(binary, self.rules.optional)) for binary in self._used)
        named = {binary: self.rules.optional[pattern] for binary, pattern in found if pattern}
        return named | dict.fromkeys(self._torch_add_ons(), "its operators for torch")

    def _torch_add_ons(self) -> list[Binary]:
        """Libraries for torch that lie deeper than an extension which works without torch."""
        if self.rules.curated:
            return []
        for_torch = [b for b in self._used if any(map(TORCH_LIBRARY.match, b.needs))]
        if not any(b.kernels and b not in for_torch for b in self._used):
            return []
        own = (b for b in self._used if b not in for_torch and ".cpython-" in b.name)
        folders = tuple(f"{binary.path.rpartition('/')[0]}/" for binary in own)
        return [b for b in for_torch if b.path.startswith(folders) and ".cpython-" not in b.name]

    @cached_property
    def alternatives(self) -> dict[MajorMinor, Binary]:
        """The binaries of which it loads just one, by the CUDA release that each is for."""
        pattern = self.rules.quirks.alternatives
        found = ((re.fullmatch(pattern, b.name), b) for b in self._used) if pattern else ()
        return {(int(m[1]), int(m[2])): binary for m, binary in found if m}

    @cached_property
    def required(self) -> list[Binary]:
        """The binaries that it needs whatever it is used for."""
        others = {*self.optional, *self.alternatives.values()}
        return [binary for binary in self._used if binary not in others]

    @cached_property
    def natives(self) -> list[Native]:
        """Its Linux libraries of every kind, less those that are not judged."""
        natives = self.contents.natives if self.contents else ()
        return [native for native in natives if not matching(native, self.rules.unused)]

    def feature_of(self, native: Native) -> str | None:
        """The optional feature that a library is known to serve."""
        if pattern := matching(native, self.rules.optional):
            return self.rules.optional[pattern]
        features = {binary.path: feature for binary, feature in self.optional.items()}
        return features.get(native.path)

    @cached_property
    def required_natives(self) -> list[Native]:
        """Its libraries that no rule makes optional, or one of several alternatives."""
        alternatives = {binary.path for binary in self.alternatives.values()}
        return [n for n in self.natives if n.path not in alternatives and not self.feature_of(n)]

    @cached_property
    def main_natives(self) -> list[Native]:
        """The libraries that any use of it loads, as far as their bytes show.

        Those are its largest extension module, and whatever holds its kernels. Others may be
        plug-ins. With no module, the largest library counts if it asks no more than the rest do.
        """
        natives = self.required_natives
        with_kernels = {binary.path for binary in self.required if binary.kernels}
        main = [native for native in natives if native.path in with_kernels]
        if natives and natives[0] not in main:
            first = natives[0]
            is_typical = all(set(first.needs) <= set(other.needs) for other in natives)
            if first.is_module or (is_typical and not self.uses_gpu):
                main.insert(0, first)
        return main

    @cached_property
    def paths(self) -> frozenset[str]:
        """Where its binaries are installed. Two packages that share one overwrite each other."""
        binaries = self.contents.binaries if self.contents else ()
        loaded = (binary.path for binary in binaries if binary.form is Form.LOADED)
        return frozenset(path for path in loaded if "*" not in path)

    @cached_property
    def toolkit(self) -> MajorMinor | None:
        """The CUDA release that compiled its main binary."""
        main = main_binary(binary for binary in self.required if binary.toolkit)
        return main.toolkit if main else None

    @cached_property
    def cuda(self) -> MajorMinor | None:
        """The newest CUDA that any sign ties it to. Its minor may be 0 for "any of that major"."""
        stated = self.version.major if self.rules.cuda == "version" else self.rules.cuda
        named = cuda_in_name(self.name) or cuda_in_name(self.version.local or "")
        signs = [(int(major), 0) for major in (stated, named) if major]
        if signs and self.rules.promised:
            return max(signs)
        for binary in self.required:
            signs += _signs_of_cuda(binary)
        return max(signs, default=None)

    @cached_property
    def uses_gpu(self) -> bool:
        """Whether it holds GPU code or a compiler for it, or is tied to a CUDA release."""
        holds = any(binary.kernels or binary.toolkit for binary in self._used)
        return holds or bool(self.cuda and (self._used or self.rules.loads or self.rules.compiler))

    @property
    def note(self) -> str | None:
        """What its rules say of it. Advice to build it for CUDA is moot once that is done."""
        is_built = self.rules.builds_without_cuda and (self.uses_gpu or not self.contents)
        return None if is_built else self.rules.note

    @property
    def compiles(self) -> bool:
        """Whether it builds its kernels with nvcc when it runs."""
        if self.rules.compiles is not None:
            return self.rules.compiles
        contents = None if self.rules.curated else self.contents
        return bool(contents and contents.compiles and not contents.has_kernels)
